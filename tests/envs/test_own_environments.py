import random
from functools import partial

import gymnasium
import mo_gymnasium  # noqa: F401
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten
from hypothesis import given
from hypothesis import strategies as st
from inline import SMALL, run_inline
from toys import Walk

import cgpi_ray
from cgpi_ray import Env, UsageError
from cgpi_ray.envs.adapters import action_table
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import Observations, encode
from cgpi_ray.envs.seeding import global_state

pytestmark = pytest.mark.usefixtures("few_resamples")

# What the errors tell a user to give, for the environments that lack finite limits on φ.
NEEDS = {"breakable-bottles-v0": (-100, 50), "mo-lunar-lander-v3": (-500, 500)}
MO_GYMNASIUM = [
    name
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith("mo_gymnasium")
    and not any(word in name for word in ("continuous", "rgb", "mario", "reservoir"))
    and ("mujoco" not in spec.entry_point or name == "mo-reacher-v5")
]


def play(env, **options):
    agent = cgpi_ray.train(env, steps=60, **SMALL)
    return cgpi_ray.evaluate(agent, env, **{"methods": ["CGPI-T"], "targets": "cube:1", "episodes": 1} | options)


@pytest.mark.parametrize("name", MO_GYMNASIUM)
def test_mo_gymnasium(name):
    for word, module in (("lunar", "Box2D"), ("highway", "highway_env")):
        if word in name:
            pytest.importorskip(module)
    env = name
    if name in NEEDS:
        with pytest.raises(UsageError, match=r"cgpi_ray.Env\(env, reward_bounds=\(low, high\)\)"):
            play(name)
        env = Env(name, reward_bounds=NEEDS[name])
    assert np.isfinite(play(env)["episode_return"]).all()


def test_a_packages_data_file_counts_by_name():
    assert EnvInfo(Env("minecart-deterministic-v0")).definition["arguments"] == {"config": "mine_config_det.json"}


LEAVES = st.one_of(
    st.builds(Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.builds(MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3)),
    st.builds(MultiBinary, st.integers(1, 3)),
    st.builds(Box, st.just(0), st.just(1), st.sampled_from([(1,), (2, 3)])),
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(lambda parts: Dict(sorted(parts.items())))
        | st.lists(inner, min_size=1, max_size=3).map(Tuple)
    ),
    max_leaves=5,
)


@given(SPACES, st.integers(0, 100))
def test_inputs_equal_gymnasiums_flattening(space, seed):
    space.seed(seed)
    obs, observations = space.sample(), Observations(space)
    np.testing.assert_array_equal(encode(observations.encoding, observations.array(obs)[None])[0], flatten(space, obs))


def test_bounded_observations_are_scaled_and_others_left():
    huge = np.finfo(np.float32).max
    space = Box(np.float32([0, -0.07, 1000, -np.inf, -huge, 3]), np.float32([255, 0.07, 1010, 5, huge, 3]))
    inputs = encode(Observations(space).encoding, np.float32([[51, -0.07, 1005, -7, 9, 3]]))
    np.testing.assert_allclose(inputs, [[0.2, -1, 0.5, -7, 9, 3]], rtol=1e-6)
    assert encode(Observations(Discrete(2)).encoding, np.float32([[2]])).tolist() == [[0, 0]], "outside its space"


def test_a_short_vector_of_small_integers_is_also_one_hot():
    space = Box(np.array([0, 0, 5]), np.array([1, 255, 7]), dtype=int)
    np.testing.assert_allclose(encode(Observations(space).encoding, np.float32([[1, 51, 6]])), [[1, 0.2, 0.5, 0, 1, 0]])
    assert Observations(Box(0, 3, (5, 5), int)).input_shape == (5, 5)


class Corridor(gymnasium.Env):
    """Three cells with an exit at each end. The left pays feature 0 and the right feature 1."""

    action_space, reward_space = Discrete(2, start=5), Box(0, 1, (2,))

    def __init__(self, kind="dict"):
        self.observation_space, self.see = {
            "dict": (
                Dict(cell=Discrete(5), lamp=Box(0, 9, (2,), np.uint8)),
                lambda cell: {"lamp": (9, 0), "cell": cell},
            ),
            "discrete": (Discrete(5, start=10), lambda cell: cell + 10),
            "multi": (MultiDiscrete([3, 2]), lambda cell: np.array(divmod(cell, 2))),
            "bytes": (Box(0, 200, (1, 1), np.uint8), lambda cell: np.uint8([[50 * cell]])),
        }[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(1, 4))
        return self.see(self.cell), {}

    def step(self, action):
        self.cell += {5: -1, 6: 1}[action]
        return self.see(self.cell), [self.cell == 0, self.cell == 4], self.cell in (0, 4), False, {}


@pytest.mark.parametrize(
    ("kind", "middle"),
    [
        ("dict", {"cell": torch.tensor([2]), "lamp": torch.tensor([[9, 0]])}),
        ("discrete", torch.tensor([12])),
        ("multi", torch.tensor([[1, 0]])),
        ("bytes", torch.tensor([[[100]]], dtype=torch.uint8)),
    ],
)
def test_an_agent_learns_from_any_space_and_takes_its_raw_observations(kind, middle):
    env = Env(Corridor, kind=kind, horizon=10)
    agent = cgpi_ray.train(env, steps=4000, lr=3e-3, epsilon=0.5, **SMALL | {"batch_size": 16, "hidden": 32})
    # Two steps left from the middle end the episode with feature 0: ψ = (γ, 0), and nothing after it.
    np.testing.assert_allclose(agent(middle, torch.tensor([[1.0, 0]]))[0, 0], [0.9, 0], atol=0.1)
    returns = cgpi_ray.evaluate(agent, env, ["CGPI-S"], targets="one-hot")
    assert (returns["episode_return"] == 1).all()
    assert cgpi_ray.evaluate(lambda obs, z: agent(obs, z), env, ["CGPI-S"], targets="one-hot").equals(returns)


def test_action_tables():
    assert action_table(Box(np.float32([-2, 0]), np.float32([2, 1])), 2).tolist() == [[-2, 0], [-2, 1], [2, 0], [2, 1]]
    assert action_table(Box(-2, 2, (1,)), 3).tolist() == [[-2], [0], [2]]
    assert action_table(Box(0, np.inf, (1,)), [0, 50]).tolist() == [[0], [50]]
    assert action_table(MultiDiscrete([2, 1], start=[3, 7]), None).tolist() == [[3, 7], [4, 7]]


def test_features_see_the_whole_transition_and_the_real_action():
    def features(obs, action, next_obs, reward):
        return [reward, action[0], next_obs[2] - obs[2]]

    ours, theirs = (
        EnvInfo(Env("Pendulum-v1", features=features, action_grid=3)).make(),
        gymnasium.make("Pendulum-v1"),
    )
    ours.reset(seed=4)
    obs = theirs.reset(seed=4)[0]
    for number, torque in ((0, -2), (2, 2), (1, 0)):
        following, reward, *_ = theirs.step(np.float32([torque]))
        np.testing.assert_allclose(ours.step(number)[1], [reward, torque, following[2] - obs[2]])
        obs = following


def test_horizon_replaces_a_time_limit_in_either_direction():
    for horizon in (3, 60):
        env = EnvInfo(Env("scavenger-2", horizon=horizon)).make()
        env.reset(seed=0)
        assert [env.step(0)[3] for _ in range(horizon)] == [False] * (horizon - 1) + [True]


def test_floors_from_the_user():
    sources = np.array([[1.0, 0], [1, -1]])
    assert EnvInfo(Env(Walk, reward_bounds=([-1, 0], [5, 3]))).lowest_rewards(sources).tolist() == [-1, -4]
    assert EnvInfo(Env(Walk, lowest_rewards=[2, -1])).lowest_rewards(sources).tolist() == [0, -1]


class Endless(Walk):
    def step(self, action):
        return *super().step(action)[:3], False, {}


class Blind(Walk):
    def __init__(self, after=0):
        self.after = after

    def step(self, action):
        self.after -= 1
        obs, *rest = super().step(action)
        return obs * [1, np.nan if self.after < 0 else 1], *rest


class Remembering(Walk):
    def reset(self, **options):
        self.pay *= 0.99
        return super().reset(**options)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("mo-mountaincarcontinuous-v0", r"continuous.*Env\(env, action_grid=3\)"),
        ("water-reservoir-v0", r"no limits.*action_grid=\[...\]"),
        (Env("Pendulum-v1", action_grid=[9]), "outside"),
        (Env(Walk, action_grid=3), "for continuous actions"),
        ("CartPole-v1", r"Env\(env, features="),
        (Env("CartPole-v1", features=lambda state: state), "unknown argument of features 'state'.*next_obs"),
        (Env("CartPole-v1", features=lambda info: info["speed"]), "KeyError: 'speed'"),
        (Env("CartPole-v1", features=lambda obs: obs), r"no reward_space.*reward_bounds=\(low, high\)"),
        ("fruit-tre-v0", "Did you mean: `fruit-tree`"),
        (Env("fruit-tree-v0", dept=5), "unknown env setting 'dept'; did you mean 'depth'"),
        (Env(Corridor, horizn=5), "did you mean 'horizon'"),
        (Env(Corridor, kind="other"), "env Corridor could not be made.*KeyError: 'other'.*test_own_environments.py"),
        (Endless, r"Env\(env, horizon="),
        (Env(Walk, horizon=0), "bad value 0 for horizon"),
        (Blind, "NaN or infinity in an observation, at index 1"),
        (Env(Walk, reward_bounds=(1, 0)), "reward_bounds must be"),
        (Env(Walk, reward_bounds=(-0.1, 1)), r"on the source \([01], [01]\), below its floor of -0.1.*reward_bounds="),
        (Env(Walk, lowest_rewards=[0, 0, 0]), "one for each of 2 sources"),
    ],
)
def test_mistakes_name_their_fix_in_python_and_before_a_sweep_writes_anything(env, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        play(env)
    with pytest.raises(UsageError, match=message):
        run_inline(env=env)
    assert not any(tmp_path.iterdir())


def test_state_that_outlives_a_reset_is_refused():
    with pytest.raises(UsageError, match="reset all of its state"):
        run_inline(env=Remembering)


def test_a_reward_below_its_floor_is_caught_in_evaluation_too():
    agent = cgpi_ray.train(Walk, steps=10, learning_starts=10)
    with pytest.raises(UsageError, match="below its floor"):
        cgpi_ray.evaluate(agent, Env(Walk, lowest_rewards=-0.1), ["GPI-S"])


def test_a_late_fault_of_the_environment_stops_the_sweep_and_blames_no_configuration():
    with pytest.raises(UsageError, match="NaN or infinity in an observation"):
        run_inline(env=partial(Blind, after=2100), steps=2200)


class GloballyRandom(Walk):
    def step(self, action):
        return super().step(np.random.randint(4) if random.random() < 0.5 else action)  # noqa: NPY002


def test_the_callers_global_generators_are_left_as_they_were():
    before = global_state()
    play(GloballyRandom)
    assert global_state() == before


class GloballySeeded(GloballyRandom):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        return super().reset(seed=seed)


@pytest.mark.parametrize(
    "env",
    [
        Env(GloballySeeded, horizon=17),
        Env(GloballyRandom, horizon=17),
        Env("breakable-bottles-v0", reward_bounds=(-100, 50), horizon=17),
        Env(
            "Pendulum-v1",
            action_grid=3,
            horizon=17,
            features=lambda obs, next_obs: (next_obs - obs)[:2],
            reward_bounds=(-2, 2),
        ),
    ],
)
def test_resuming_is_exact(env):
    fields = {"env": env, "space": {}, "seeds": 1, "targets": "cube:2"}
    straight = run_inline(**fields, steps=2100, out="straight")
    run_inline(**fields, steps=2005)
    resumed = run_inline(**fields, steps=2100)
    assert resumed.work[0] == 95
    assert resumed.files["scores.csv"] == straight.files["scores.csv"]
    assert resumed.files["curves.csv"] == straight.files["curves.csv"]


def test_episodes_that_share_a_global_generator_do_not_disturb_each_other():
    agent = cgpi_ray.train(GloballySeeded, steps=10, learning_starts=10)
    few, many = (cgpi_ray.evaluate(agent, GloballySeeded, ["GPI-S"], [1, 1], episodes) for episodes in (1, 3))
    assert few["episode_return"][0] == many["episode_return"][0]


def test_each_value_of_an_env_axis_is_its_own_problem():
    done = run_inline({"lr": [1e-3, 1e-2], "env.depth": [6, 5]}, env="fruit-tree-v0", seeds=1, targets="cube:2")
    assert done.results.envs == ["fruit-tree-v0 depth=5", "fruit-tree-v0 depth=6"]
    assert done.results.ranking["rank"].tolist() == [1, 2, 1, 2]
    alone = run_inline(env=Env("fruit-tree-v0", depth=5), seeds=1, targets="cube:2")
    assert alone.work == (0, 0)
    assert alone.results.envs == ["fruit-tree-v0 depth=5"]

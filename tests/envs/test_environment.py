from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward
from toys import RandomMdp, Walk

import cgpi_ray
from cgpi_ray import UsageError
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.tasks import is_harsh, source_tasks, target_tasks


def test_every_name_for_reacher_is_one_environment():
    names = [
        "reacher",
        " Reacher",
        "cgpi_ray/Reacher-v0",
        "cgpi_ray:cgpi_ray/Reacher-v0",
        lambda: gymnasium.make("cgpi_ray/Reacher-v0"),
    ]
    first, *others = [EnvInfo(name).definition for name in names]
    assert all(other == first for other in others)


def test_the_definition_follows_behaviour(monkeypatch):
    before = EnvInfo(Walk).definition
    monkeypatch.setattr(Walk, "__doc__", "another comment")
    assert EnvInfo(Walk).definition == before
    monkeypatch.setattr(Walk, "pay", 1.001)
    assert EnvInfo(Walk).definition != before


def test_arguments_and_horizon_count_even_where_a_rollout_misses_them():
    def make(prize):
        return Walk()

    assert EnvInfo(partial(make, prize=1)).definition != EnvInfo(partial(make, prize=2)).definition
    longer = partial(gymnasium.make, "cgpi_ray/Reacher-v0", max_episode_steps=600)
    assert EnvInfo(longer).definition != EnvInfo("reacher").definition


def test_a_wrapper_around_a_built_in_is_not_bypassed():
    def doubled():
        return TransformReward(gymnasium.make("cgpi_ray/Scavenger-v0", d=2), lambda phi: 2 * phi)

    agent = cgpi_ray.train("scavenger-2", steps=10, learning_starts=10)
    plain, wrapped = (cgpi_ray.evaluate(agent, env, ["GPI-S"])["episode_return"] for env in ("scavenger-2", doubled))
    assert plain.any()
    assert (wrapped == 2 * plain).all()


def test_floors():
    sources = np.array([[1, 0, 0, 0], [1, -1, 2, 0.0]])
    np.testing.assert_allclose(EnvInfo("reacher").lowest_rewards(sources), [-0.31, -0.93])
    positive = EnvInfo(RandomMdp(0, 2, low=1, high=2).env)
    assert positive.lowest_rewards(np.array([[1.0, 1], [1, -1]])).tolist() == [0, -1]


class Unseeded(Walk):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class Unbounded(Walk):
    reward_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: EnvInfo("reachr"), "not 'reacher'"),
        (lambda: EnvInfo("no_such_module:Thing-v0"), "no_such_module"),
        (lambda: EnvInfo("CartPole-v1"), "feature vector"),
        (lambda: EnvInfo("Pendulum-v1"), "action_grid=3"),
        (lambda: EnvInfo(Walk()), "function that makes one"),
        (lambda: EnvInfo(Unseeded).definition, "two different rollouts"),
        (lambda: EnvInfo(Unbounded).lowest_rewards(np.eye(2)), "reward_bounds="),
        (lambda: target_tasks("cube", 40), "limit is 4,096.*cube:100"),
        (lambda: target_tasks("cub", 2), "unknown targets.*did you mean 'cube'"),
        (lambda: target_tasks([[1, 2, 3]], 2), r"targets must have shape \(tasks, 2\)"),
        (lambda: target_tasks([], 2), "targets must have shape"),
        (lambda: source_tasks([[1, np.nan]], 2), "sources holds NaN"),
        (lambda: source_tasks([[1, 0], [0, 0]], 2), r"sources\[1\] is a zero vector"),
        (lambda: source_tasks([[1, 0], [1]], 2), "sources must be an array"),
    ],
)
def test_errors_name_the_cause(use, message):
    with pytest.raises(UsageError, match=message):
        use()


def test_task_sets():
    assert source_tasks("signed-one-hot", 2).tolist() == [[1, 0], [0, 1], [-1, 0], [0, -1]]
    assert target_tasks(None, 2).tolist() == [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    assert target_tasks([[1, 0], [0, 1], [1, -0.0]], 2).tolist() == [[1, 0], [0, 1]]
    assert is_harsh(target_tasks("cube", 4)).sum() == 11


def test_samples_of_the_cube_are_seeded_and_nested():
    small, large, other = (set(map(tuple, target_tasks(name, 70))) for name in ("cube:20", "cube:50", "cube:20:1"))
    assert (len(small), len(large)) == (20, 50)
    assert small < large
    assert not small & other
    assert set(np.ravel(list(large))) == {-1, 1}
    assert len(target_tasks("cube:100", 3)) == 8

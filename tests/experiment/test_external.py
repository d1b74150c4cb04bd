"""Agents from other libraries."""

import json
import random
import shutil
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from inline import PowerCut, run_inline
from scripts import ROOT, cgpi, run
from toys import Walk

from cgpi_ray import External, Study, UsageError, Variant
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import Observations

pytestmark = pytest.mark.usefixtures("few_resamples", "own_home")

NO_AXES = dict.fromkeys(["hidden", "replay_size", "batch_size", "target_period"])


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def greedy(env, seed, steps, turn=0):
    """It tries actions at random, and then takes the one that paid best on w."""
    totals, _ = np.zeros((env.action_space.n, env.reward_dim)), env.reset(seed=seed)
    for _ in range(steps):
        _, phi, *ends, _ = env.step(action := env.action_space.sample())
        totals[action] += phi * random.random()
        if any(ends):
            env.reset()
    return lambda obs, w: ((totals @ w).argmax() + turn) % len(totals)


def external(train=greedy, **fields):
    return run_inline(NO_AXES, **{"algorithms": {"theirs": External(train)}} | fields)


def test_its_returns_are_those_of_a_plain_loop_and_follow_from_the_seed():
    def policy(obs, w):
        return int(obs[0] * w[0] > 0) + 2 * int(w[1] > 0)

    scores = external(lambda env, seed, steps: policy, seeds=1).results.scores
    with EnvInfo(Walk).make() as env:
        for row in scores.itertuples():
            w, obs, total, ended = np.array([row.w0, row.w1]), env.reset(seed=row.episode)[0], 0, False
            while not ended:
                obs, phi, *ends, _ = env.step(policy(obs, w))
                total, ended = total + phi @ w, any(ends)
            assert (row.method, row.episode_return) == ("policy", pytest.approx(total))
    first, second = (external(out=out, order_seed=len(out)) for out in ("a", "bb"))
    assert first.files == second.files
    assert first.results.curves["env_steps"].tolist() == [300] * 3


def test_it_never_trains_on_the_evaluations_episodes():
    class Logged(Walk):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], {"seed": seed}

    def train(env, seed, steps):
        seeds = [env.reset(seed=0)[1]["seed"] for _ in range(20)]
        Path("seeds").write_text(repr(seeds))
        return lambda obs, w: 0

    external(train, env=Logged, seeds=1)
    seeds = json.loads(Path("seeds").read_text())
    assert (min(seeds) >= 2**20, len(set(seeds))) == (True, 20)


def test_a_finished_seed_is_never_trained_again():
    def cut(item, result):
        if result.returns:
            raise PowerCut
        return result

    with pytest.raises(PowerCut):
        external(alter=cut)
    assert external().work == (2 * 300, 3), "the seed that was cut in its evaluation is only played"
    assert external().work == (0, 0)
    assert external(seeds=4).work == (300, 1)
    changed = {
        "episodes": 3,
        "targets": "1,2; 0,-1",
        "references": ["random", "specialist"],
        "algorithms": ["usfa", External(greedy)],
    }
    run_inline(NO_AXES | {"replay_size": 32}, **changed | {"algorithms": "usfa"})
    again = run_inline(NO_AXES | {"replay_size": 32}, **changed)
    assert again.work == (0, 3 * 2)
    assert not any(b"cloudpickle" in path.read_bytes() for path in Path("study").rglob("*") if path.is_file())

    shutil.rmtree(".cache")
    assert external().work == (0, 0)
    fresh = run_inline(NO_AXES | {"replay_size": 32}, **changed, out="fresh")
    assert fresh.files["scores.csv"] == again.files["scores.csv"]


def test_a_policy_that_cannot_be_pickled_is_still_played():
    def train(env, seed, steps):
        lock = threading.Lock()
        return lambda obs, w: int(lock.locked())

    assert external(train).work == (900, 3)
    assert external(train).work == (0, 0)


@pytest.mark.parametrize("search", ["grid", "halving", "optuna"])
def test_its_keywords_are_tuned_on_the_sources(search):
    done = external(algorithms=Variant(External(greedy), {"turn": [0, 1, 2]}), search=search, tuning_steps=200)
    tuning = done.results.agents.query("role == 'tuning'")
    tuning = tuning[tuning["steps"] == 200].groupby("config")["source_return"].mean()
    assert done.results.finalists == [("greedy", tuning.idxmax())]
    with pytest.raises(UsageError, match="is an External"):
        Study("study").agent()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (None, r"must return policy\(obs, w\); it returned None"),
        (lambda obs: 0, r"policy\(obs, w\) raised TypeError"),
        (lambda obs, w: (0, None), "whole number from 0 to 3"),
        (lambda obs, w: -1, "whole number from 0 to 3; got -1"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(UsageError, match=message):
        external(lambda env, seed, steps: policy)


LEAVES = st.sampled_from([Discrete(3, start=2), MultiDiscrete([2, 5]), Box(-1, 1, (2, 3)), Box(0, 9, (2,), np.int32)])


@given(
    st.recursive(
        LEAVES,
        lambda inner: st.tuples(inner, inner).map(Tuple) | st.fixed_dictionaries({"b": inner, "a": inner}).map(Dict),
        max_leaves=4,
    )
)
def test_a_policy_gets_observations_in_the_environments_own_types(space):
    space.seed(0)
    observations, obs = Observations(space), space.sample()
    again = observations.original(observations.array(obs))
    assert space.contains(again)
    np.testing.assert_array_equal(*(gymnasium.spaces.flatten(space, each) for each in (obs, again)))


@pytest.mark.slow
@pytest.mark.usefixtures("own_ray", "ready_mlflow")
def test_the_script_that_compares_with_morl_baselines():
    pytest.importorskip("morl_baselines")
    shutil.copy(ROOT / "examples/compare_algorithms.py", "sweep.py")
    out = run("--steps=400", "--seeds=3", "--episodes=1", "--targets=cube:4", "--set=replay_size=64", "--out=study")
    pairs = Study("study").differences.query("algorithm == 'envelope' and metric == 'iqm' and targets == 'all'")
    assert pairs["versus_algorithm"].tolist() == ["usfa", "AbsoluteError"]
    for row in pairs.itertuples():
        assert f"{row.value:+z.2f} [{row.low:.2f}" in out
        assert f"{row.value:+z.2f} [{row.low:.2f}" in Path("study/report.html").read_text()
    assert ": 0 training steps" in cgpi("evaluate", "study", "--targets=cube:5")

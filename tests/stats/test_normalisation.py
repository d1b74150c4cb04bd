"""Constant targets are left out, rounding noise included, and every real spread is scored."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

from cgpi_ray.envs.tasks import target_tasks, task_columns
from cgpi_ray.evaluation.methods import DIAGNOSTICS, PAPER_METHODS
from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.report.headline import finding
from cgpi_ray.report.sections import transfer_section
from cgpi_ray.stats.normalisation import normalised, scale_of
from cgpi_ray.study.results import Results

CUBE = target_tasks("cube", 2)
EPISODES = 18


def episodes(features, targets):
    """The returns of three seeds under the six methods, from features (episodes, steps, d)."""
    returns = features.astype(float).sum(axis=1) @ targets.T
    episode, task = np.indices(returns.shape).reshape(2, -1)
    columns = {"method": np.array(PAPER_METHODS)[episode % 6], "seed": episode // 6, "task": task}
    columns |= dict(zip(task_columns(targets.shape[1]), targets[task].T, strict=True)) | dict.fromkeys(DIAGNOSTICS, 0.0)
    return pd.DataFrame(columns).assign(
        algorithm="usfa", config="c", role="reported", steps=1, episode=0, episode_return=returns.ravel()
    )


def left_out(features, targets):
    scale = scale_of(episodes(features, targets), targets)
    return targets[scale["lowest"] == scale["highest"]].tolist()


def shares(steps, dtype=float):
    return np.random.default_rng(0).random((EPISODES, steps)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("steps", [1, 10, 20_000])
@pytest.mark.parametrize(("unit", "weight"), [(1, 1), (1e-12, 1), (1e9, 1), (1, 1e6), (1, 1e-6)])
def test_rounding_noise_is_left_out(dtype, steps, unit, weight):
    p, targets = shares(steps, dtype), weight * CUBE
    split = unit * np.stack([p, 1 - p], axis=2)
    assert left_out(split, targets) == [w for w in targets.tolist() if w[0] == w[1]]
    cancelling = unit * np.stack([p, p / 3 + p / 7 + 11 * p / 21], axis=2)
    assert left_out(cancelling, targets) == [w for w in targets.tolist() if w[0] != w[1]]


def test_rounding_errors_that_repeat_at_every_step_are_left_out():
    p = np.repeat(shares(1, np.float32), 5000, axis=1) / 3
    assert left_out(np.stack([p, 1 - p], axis=2), np.array([[1.0, 1]])) == [[1, 1]]


def test_a_feature_that_cancels_over_the_episode_is_left_out():
    p = shares(50)
    round_trip = np.diff(0.1 * p, axis=1, prepend=0, append=0)[..., None] * 3
    features = np.concatenate([round_trip, np.abs(round_trip)], axis=2)
    assert left_out(features, np.eye(2)) == [[1, 0]]


@pytest.mark.parametrize(
    ("unit", "offset", "targets"),
    [(1e-20, 0, CUBE), (1, 1e5, CUBE), (1, [1e5, 0], np.eye(2)), ([1e6, 1e-3], 0, np.vstack([np.eye(2), CUBE]))],
    ids=["tiny rewards", "large offset", "one large offset", "one tiny feature"],
)
def test_a_real_spread_is_scored(unit, offset, targets):
    features = np.random.default_rng(0).random((EPISODES, 10, 2)) * unit + offset
    assert left_out(features, targets) == []


def test_a_goal_is_no_weight():
    goals = np.array([[1e-9, 1e-9], [1, 1]])
    returns = episodes(np.zeros((EPISODES, 1, 2)), goals).eval("episode_return = 1.0 * (seed > 0)")
    assert score_tables(goals, returns, harsh=False)["scores"]["score"].notna().all()


def test_all_tables_and_the_report_agree_on_what_is_left_out():
    p = shares(10, np.float32) / 3
    returns = episodes(np.stack([p, 1 - p], axis=2), CUBE)
    assert returns.query("w0 == w1 == 1")["episode_return"].nunique() > 1
    tables = score_tables(CUBE, returns)
    for name in ("scores", "agent_scores"):
        assert tables[name]["score"].isna().equals(tables[name].eval("w0 == w1"))
    agents = pd.DataFrame(
        {"algorithm": "usfa", "config": "c", "role": "reported", "seed": range(3), "source_return": 0.0}
    )
    results = Results.joined(
        {"e": {each.name: pd.DataFrame() for each in fields(Results)} | tables | {"agents": agents, "curves": agents}}
    )
    assert (
        transfer_section(results, *results.finalists).notes[-1]
        == "Left out, as all returns were equal: (-1, -1), (1, 1)"
    )
    assert "has the highest IQM" in finding(results)


def test_scores_outside_the_pool_are_unclipped_and_flat_targets_have_none():
    pool = pd.DataFrame({"task": [0, 0, 1, 1], "episode_return": [-4.0, 6, 3, 3]})
    others = pd.DataFrame({"task": [0, 0, 1], "episode_return": [1.0, 16, 4]})
    np.testing.assert_array_equal(normalised(others, scale_of(pool, np.eye(2))), [0.5, 2, np.nan])

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cgpi_ray import UsageError, aggregate
from cgpi_ray.stats.normalisation import normalised, scale_of


def table(matrix, method="m"):
    seed, task = np.indices(np.shape(matrix)).reshape(2, -1)
    return pd.DataFrame({"method": method, "seed": seed, "task": task, "score": np.ravel(matrix)})


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 1000))
def test_values_equal_scipys(seeds, tasks, seed):
    matrix = np.random.default_rng(seed).normal(0.7, 0.5, (seeds, tasks))
    result = aggregate(table(matrix).sample(frac=1, random_state=seed), resamples=100)
    assert list(result) == ["method", "metric", "value", "low", "high"]
    assert dict(zip(result["metric"], result["value"], strict=True)) == pytest.approx(
        {
            "iqm": stats.trim_mean(matrix, 0.25, axis=None),
            "median": np.median(matrix.mean(axis=0)),
            "mean": matrix.mean(),
            "optimality_gap": np.maximum(1 - matrix, 0).mean(),
        }
    )
    assert result["low"].isna().all() == (seeds < 3)


def test_the_default_interval_of_the_mean_is_students():
    matrix = np.random.default_rng(0).random((5, 7))
    mean = aggregate(table(matrix), resamples=100_000).set_index("metric").loc["mean"]
    expected = stats.ttest_1samp(matrix.mean(axis=1), 0).confidence_interval()
    assert (mean["low"], mean["high"]) == pytest.approx(expected, abs=0.002)


def test_the_stratified_interval_equals_scipys_bootstrap():
    matrix = np.random.default_rng(0).random((8, 4))
    iqm = aggregate(table(matrix), "stratified").iloc[0]
    expected = stats.bootstrap(
        list(matrix.T),
        lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis),
        method="percentile",
        rng=0,
    )
    assert (iqm["low"], iqm["high"]) == pytest.approx(expected.confidence_interval, abs=0.01)


@pytest.mark.parametrize("correlation", [0, 0.3])
@pytest.mark.parametrize("seeds", [3, 4, 16])
def test_the_default_interval_holds_the_truth(seeds, correlation):
    rng = np.random.default_rng(0)
    studies = correlation**0.5 * rng.normal(size=(500, seeds, 1)) + (1 - correlation) ** 0.5 * rng.normal(
        size=(500, seeds, 16)
    )
    iqm = aggregate(pd.concat(table(matrix, index) for index, matrix in enumerate(studies)), resamples=300).query(
        "metric == 'iqm'"
    )
    assert 0.9 <= ((iqm["low"] <= 0) & (iqm["high"] >= 0)).mean() <= 0.99


def test_intervals_depend_on_neither_row_order_nor_other_methods():
    first, second = (table(np.random.default_rng(seed).random((4, 5)), name) for seed, name in enumerate("ab"))
    together = aggregate(pd.concat([second, first[::-1]]))
    pd.testing.assert_frame_equal(together[4:].reset_index(drop=True), aggregate(first))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda scores: scores.drop(index=4), "no row for method m, seed 1, task 1"),
        (
            lambda scores: scores.assign(score=scores["score"].mask(scores.index == 2)),
            "not a finite number at method m, seed 0, task 2",
        ),
        (lambda scores: pd.concat([scores, scores]), "more than one row"),
        (lambda scores: scores.drop(columns="task"), "no column 'task'"),
        (lambda scores: scores[:0], "no rows"),
    ],
)
def test_holes_are_named(damage, message):
    with pytest.raises(UsageError, match=message):
        aggregate(damage(table(np.ones((3, 3)))))


def test_scores_outside_the_pool_are_unclipped_and_flat_targets_have_none():
    pool = pd.DataFrame({"task": [0, 0, 1, 1], "episode_return": [-4.0, 6, 3, 3]})
    others = pd.DataFrame({"task": [0, 0, 1], "episode_return": [1.0, 16, 4]})
    np.testing.assert_array_equal(normalised(others, scale_of(pool)), [0.5, 2, np.nan])

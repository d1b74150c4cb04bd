import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from synthetic import table

from cgpi_ray import UsageError, aggregate, differences, performance_profiles
from cgpi_ray.experiment.search.ranking import Ranking
from cgpi_ray.stats.intervals import mean_interval
from cgpi_ray.stats.ties import could_be_best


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


def widened(interval, seeds):
    """For skewness."""
    return np.mean(interval) + (1 + 1.5 / seeds) * (np.array(interval) - np.mean(interval))


def test_the_default_interval_of_the_mean_is_students_widened():
    matrix = np.random.default_rng(0).random((5, 7))
    mean = aggregate(table(matrix), resamples=100_000).set_index("metric").loc["mean"]
    expected = widened(stats.ttest_1samp(matrix.mean(axis=1), 0).confidence_interval(), 5)
    assert (mean["low"], mean["high"]) == pytest.approx(expected, abs=0.002)
    assert mean_interval(matrix.mean(axis=1))[1:] == pytest.approx(expected)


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


def simulated(rng, studies, seeds, correlation):
    """Skewed scores on 16 tasks of different difficulty, with this correlation between an agent's tasks."""
    shared, own = rng.normal(size=(studies, seeds, 1)), rng.normal(size=(studies, seeds, 16))
    return stats.norm.cdf(np.linspace(-0.5, 1.5, 16) + correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)


@pytest.mark.parametrize("correlation", [0, 0.3])
@pytest.mark.parametrize("seeds", [3, 4, 8, 16])
def test_the_default_interval_holds_the_truth_and_is_not_wasteful(seeds, correlation):
    rng = np.random.default_rng(0)
    truth = stats.trim_mean(simulated(rng, 1, 200_000, correlation), 0.25, axis=None)
    studies = pd.concat(table(matrix, index) for index, matrix in enumerate(simulated(rng, 600, seeds, correlation)))
    iqm = aggregate(studies, resamples=300).query("metric == 'iqm'")
    assert ((iqm["low"] <= truth) & (truth <= iqm["high"])).mean() >= 0.9
    if seeds == 16:
        estimates = stats.trim_mean(simulated(rng, 5000, seeds, correlation).reshape(5000, -1), 0.25, axis=1)
        assert (iqm["high"] - iqm["low"]).mean() <= 1.3 * np.ptp(np.quantile(estimates, [0.025, 0.975]))


def test_differences_are_paired():
    base, noise = np.random.default_rng(0).normal(size=(2, 6, 5))
    better = base + 0.1 + 0.01 * noise
    scores = pd.concat([table(base, "base"), table(better, "better")])
    mean = differences(scores, resamples=100_000).set_index("metric").loc["mean"]
    expected = widened(stats.ttest_rel(better.mean(axis=1), base.mean(axis=1)).confidence_interval(), 6)
    assert (mean["method"], mean["versus"]) == ("better", "base")
    assert (mean["low"], mean["high"]) == pytest.approx(expected, abs=1e-4)
    strangers = scores.assign(seed=scores["seed"] + 10 * (scores["method"] == "better"))
    assert differences(strangers).set_index("metric").loc["mean", "low"] < 0


@pytest.mark.parametrize("interval", ["agents", "stratified"])
def test_the_probability_of_improvement_is_mann_whitneys(interval):
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(1, 6, (9, 3)), rng.integers(5, size=(12, 3))

    def chance(*columns):
        return np.mean(
            [
                stats.mannwhitneyu(x, y, method="asymptotic").statistic
                for x, y in zip(columns[:3], columns[3:], strict=True)
            ]
        ) / (9 * 12)

    row = differences(pd.concat([table(ours, "a"), table(theirs, "b")]), [("a", "b")], interval).iloc[-1]
    assert row["value"] == pytest.approx(chance(*ours.T, *theirs.T))
    assert row["low"] < row["value"] < row["high"]
    if interval == "stratified":
        expected = stats.bootstrap([*ours.T, *theirs.T], chance, method="percentile", n_resamples=600, rng=0)
        assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval, abs=0.02)


@pytest.mark.parametrize("interval", ["agents", "stratified"])
def test_a_profile_is_the_mean_of_being_above_each_threshold(interval):
    matrix = np.random.default_rng(0).random((10, 12))
    profile = performance_profiles(table(matrix), [0.3, 0.6], interval, resamples=10_000)
    for row in profile.itertuples():
        mean = aggregate(table(matrix > row.threshold), interval).set_index("metric").loc["mean"]
        expected = mean["low"], mean["high"]
        if interval == "agents":
            expected = stats.ttest_1samp((matrix > row.threshold).mean(axis=1), 0).confidence_interval()
        assert (row.value, row.low, row.high) == pytest.approx((mean["value"], *expected), abs=0.005)


@pytest.mark.parametrize("shape", [(2, 3), (4, 2), (54, 3)])
def test_the_tied_configurations_include_the_best_and_not_the_hopeless(shape):
    rng = np.random.default_rng(0)
    studies = rng.normal(size=(2000, *shape)) + rng.normal(0, 100, (2000, 1, shape[1]))
    assert np.mean([could_be_best(scores)[0] for scores in studies]) >= 0.94, "all are equally good"
    studies[:, -1] -= 20
    assert np.mean([could_be_best(scores)[-1] for scores in studies]) <= 0.01


def test_for_two_configurations_a_tie_is_a_paired_t_test():
    for worse, better in np.random.default_rng(0).normal(size=(50, 2, 4)) + np.array([[0], [1.5]]):
        ranking = Ranking(["worse", "better"])
        ranking.score("worse", 100, worse)
        ranking.score("better", 100, better)
        assert ranking.table()["tied_with_best"].tolist() == [True, stats.ttest_rel(worse, better).pvalue > 0.1]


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

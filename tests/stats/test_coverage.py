"""The default intervals hold the truth where seeds often tie, and say why where there is none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic import real_scores, synthetic_results, table, two_valued

from cgpi_ray import aggregate, differences, performance_profiles
from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.experiment.search.ranking import Ranking
from cgpi_ray.report.feature_sections import _success
from cgpi_ray.report.sections import differences_section, ranking_section
from cgpi_ray.stats.intervals import mean_interval
from cgpi_ray.stats.ties import could_be_best

STUDIES, THRESHOLDS = 100, [0.1, 0.5, 0.9]


def true_metrics(agents):
    iqm = stats.trim_mean(np.tile(agents.ravel(), 4), 0.25)
    return np.array([iqm, np.median(agents.mean(axis=0)), agents.mean(), np.maximum(1 - agents, 0).mean()])


def true_improvement(ours, theirs):
    return stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic.mean() / (len(ours) * len(theirs))


def studies(scores, first=0):
    """Scores (studies, seeds, tasks), with each study as a method."""
    method, seed, task = np.indices(scores.shape).reshape(3, -1)
    return pd.DataFrame({"method": first + method, "seed": seed, "task": task, "score": scores.ravel()})


def coverage(estimates, truth):
    """That of the worst statistic. A missing interval is a miss."""
    low, high = (estimates[end].to_numpy().reshape(-1, len(truth)) for end in ("low", "high"))
    return ((low <= truth + 1e-9) & (truth <= high + 1e-9)).mean(axis=0).min()


def assert_covered(ours, theirs, seeds, paired=True):
    """Draws studies from the scores (agents, tasks) of two methods."""
    picks, others = np.random.default_rng(0).integers(len(ours), size=(2, STUDIES, seeds))
    first, second = studies(ours[picks]), studies(theirs[picks if paired else others], STUDIES)
    second["seed"] += 0 if paired else seeds
    assert coverage(aggregate(first, resamples=100), true_metrics(ours)) >= 0.9
    assert coverage(performance_profiles(first, THRESHOLDS), (ours[..., None] > THRESHOLDS).mean(axis=(0, 1))) >= 0.9
    gains = differences(pd.concat([first, second]), [(k, STUDIES + k) for k in range(STUDIES)], resamples=100)
    assert coverage(gains, np.append(true_metrics(ours) - true_metrics(theirs), true_improvement(ours, theirs))) >= 0.9


@pytest.mark.parametrize(
    ("ours", "theirs", "seeds"),
    [
        (("one-hot", "GPI-S"), ("four", "GPI-S"), 3),
        (("four", "GPI-T"), ("four", "CGPI-T"), 4),
        (("one-hot", "CGPI-T"), ("one-hot", "GPI-S"), 8),
    ],
)
def test_intervals_hold_on_real_agents(ours, theirs, seeds):
    scores = real_scores()
    assert_covered(scores[ours], scores[theirs], seeds, paired=ours[0] == theirs[0])


@pytest.mark.parametrize(
    ("seeds", "tasks", "chance", "correlation"),
    [(3, 1, 0.5, 0), (4, 16, 0.7, 0.9), (5, 4, 0.3, 0.3), (8, 4, 0.85, 0.9), (16, 16, 0.03, 0.6)],
)
def test_intervals_hold_on_two_values(seeds, tasks, chance, correlation):
    rng = np.random.default_rng(0)
    ours, theirs = (two_valued(rng, (2000, tasks), each, correlation) for each in (chance, 1 - chance))
    assert_covered(ours, theirs, seeds)


@pytest.mark.parametrize("seeds", [3, 8])
def test_shares_hold_where_continuous_scores_mostly_fall_on_one_side(seeds):
    ours, theirs = np.random.default_rng(0).normal([[[0.7]], [[0.4]]], 0.13, (2, 2000, 1))
    assert_covered(ours, theirs, seeds)


@pytest.mark.parametrize("seeds", [3, 4, 8, 30])
def test_the_interval_of_a_mean_holds_at_every_chance_of_success(seeds):
    successes, chances = np.arange(seeds + 1), np.linspace(0, 1, 201)[:, None]
    _, low, high = mean_interval((np.arange(seeds)[:, None] < successes) * 10.0 - 3, (-3, 7))
    holds = (low <= 10 * chances - 3) & (10 * chances - 3 <= high)
    assert (stats.binom.pmf(successes, seeds, chances) * holds).sum(axis=1).min() >= 0.95


def test_seeds_that_all_succeed_get_clopper_and_pearsons_interval():
    mean = aggregate(table(np.ones((5, 3)))).set_index("metric").loc["mean"]
    assert (mean["low"], mean["high"]) == pytest.approx(stats.binomtest(5, 5).proportion_ci())
    results = synthetic_results(1, 2, seeds=5, episodes=1)[1]
    results = replace(results, agent_scores=results.agent_scores.assign(episode_return=1.0))
    assert set(_success(results, results.finalists[0]).table["success rate"]) == {"1.00 [0.48, 1.00]"}


def test_a_metric_that_no_resample_moves_still_has_an_interval():
    rows = aggregate(table(1.1 + np.random.default_rng(0).random((8, 3)))).set_index("metric")
    assert rows.loc["optimality_gap", "value"] == 0 < rows.loc["optimality_gap", "high"]


def test_many_seeds_can_pin_down_an_iqm():
    scores = pd.concat([table(np.zeros((30, 2)), "a"), table(np.ones((30, 2)), "b")])
    assert aggregate(scores).loc[0, ["low", "high"]].tolist() == [0, 0]
    assert differences(scores).loc[0, ["low", "high"]].tolist() == pytest.approx([1, 1])


def test_only_methods_that_always_act_alike_are_known_not_to_differ():
    def same_returns(targets, reported, others, **options):
        returns = reported.groupby(["seed", "task"])["episode_return"].transform("first")
        return score_tables(targets, reported.assign(episode_return=returns), others, **options)

    results = synthetic_results(1, 2, seeds=4, episodes=1, score=same_returns)[1]
    for gains in (results.differences, differences(results.agent_scores)):
        exact = gains.dropna(subset="low")
        assert set(zip(exact["method"], exact["versus"], strict=True)) == {("CGPI-ST", "CGPI-T")}
        assert exact["low"].tolist() == exact["high"].tolist() == exact["value"].tolist()
    assert "No interval where the seeds agree" in differences_section(results).notes[-1]


def ranked(scores):
    ranking = Ranking(scores)
    for config, seeds in scores.items():
        ranking.score(config, 100, seeds)
    return ranking.table()


def test_tuning_seeds_that_agree_do_not_settle_the_ranking():
    ranking = ranked({"lucky": [5, 5, 5], "unlucky": [1, 1, 1]})
    assert ranking["tied_with_best"].all()
    assert ranking["low"][0] < 3 < ranking["high"][1]
    assert not ranked({"good": [5] * 10, "bad": [1] * 10})["tied_with_best"].all()


def test_a_ranking_without_any_spread_has_no_intervals_and_says_why():
    ranking = ranked({"a": [0.1] * 3, "b": [0.1] * 3})
    assert ranking["low"].isna().all()
    results = replace(synthetic_results(2, 2, seeds=1, episodes=1)[1], ranking=ranking)
    assert "every tuning agent had the same score" in ranking_section(results).notes[-1]


@pytest.mark.parametrize(("configs", "seeds"), [(2, 3), (3, 2), (4, 5)])
def test_the_tied_configurations_include_the_best_on_two_values(configs, seeds):
    scores = np.random.default_rng(0).random((500, configs, seeds)) < 0.5
    assert np.mean([could_be_best(each.astype(float))[0] for each in scores]) >= 0.95

"""The finding names what is clearly there, and rarely anything else."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scripts import ROOT
from synthetic import real_scores, synthetic_results, two_valued

from cgpi_ray.report.headline import Entrant, algorithms_headline, finding, headline
from cgpi_ray.stats.intervals import Bootstrap
from cgpi_ray.stats.matrices import Matrix
from cgpi_ray.study.results import Results

BOOTSTRAP = Bootstrap(interval="agents", resamples=100, seed=0)
CLAIM = re.compile("is better|is the best")
REAL = real_scores()["one-hot", "GPI-T"]
KINDS = {
    "continuous": lambda rng, shape: rng.normal(0.5, 0.1, (*shape, 1)) + rng.normal(0, 0.05, (*shape, 4)),
    "two values": lambda rng, shape: two_valued(rng, (*shape, 2), 0.5, 0.9),
    "nearly two values": lambda rng, shape: two_valued(rng, (*shape, 1), 0.5, 0) + rng.normal(0, 0.01, (*shape, 1)),
    "real": lambda rng, shape: REAL[rng.integers(len(REAL), size=shape)],
}


def said(scores):
    """The headline for paired scores (seeds, tasks) by configuration and method."""
    table = {Entrant(*key): Matrix(list(range(len(each))), each) for key, each in scores.items()}
    return headline("e", table, BOOTSTRAP)


def around(*means, seeds=8):
    return np.random.default_rng(0).normal(np.reshape(means, (-1, 1, 1)), 0.03, (len(means), seeds, 4))


@pytest.mark.parametrize(
    ("kind", "configs", "methods", "seeds", "paired"),
    [
        ("continuous", 1, 6, 8, True),
        ("continuous", 3, 2, 3, False),
        ("two values", 1, 4, 3, True),
        ("two values", 2, 2, 5, False),
        ("nearly two values", 3, 3, 3, True),
        ("real", 2, 2, 3, True),
    ],
)
def test_without_a_true_difference_a_winner_is_rarely_named(kind, configs, methods, seeds, paired):
    claims = []
    for study in KINDS[kind](np.random.default_rng(0), (100, configs, methods, seeds)):
        table = {
            Entrant(f"c{config}", f"m{method}"): Matrix(
                [seed + (0 if paired else config * seeds) for seed in range(seeds)], study[config, method]
            )
            for config, method in np.ndindex(configs, methods)
        }
        claims.append(bool(CLAIM.search(headline("e", table, BOOTSTRAP))))
    assert np.mean(claims) <= 0.05


@pytest.mark.parametrize(("kind", "algorithms", "seeds"), [("continuous", 2, 8), ("continuous", 5, 3), ("real", 3, 5)])
def test_among_equal_algorithms_a_winner_is_rarely_named(kind, algorithms, seeds):
    claims = []
    for study in KINDS[kind](np.random.default_rng(0), (100, algorithms, seeds)):
        table = {Entrant(f"a{i}", f"m{i % 2}"): Matrix(list(range(seeds)), each) for i, each in enumerate(study)}
        claims.append(bool(CLAIM.search(algorithms_headline("e", table, BOOTSTRAP))))
    assert np.mean(claims) <= 0.05


def test_three_seeds_that_agree_prove_nothing_and_many_do():
    def verdict(seeds):
        return said({("A", "m"): np.tile([1.0, 1], (seeds, 1)), ("B", "m"): np.tile([0.0, 1], (seeds, 1))})

    assert re.search(r"\+0.50 \[-.*over 3 seeds.*neither is shown", verdict(3))
    assert verdict(30).endswith("so A is better.")


def test_three_seeds_can_show_a_clear_lead():
    best, second, third = around(0.8, 0.4, 0.3, seeds=3)
    assert said({("c", "x"): second, ("c", "y"): best, ("c", "z"): third}).endswith("so y is the best method.")


def test_added_methods_enter_and_references_do_not():
    results = synthetic_results(1, 2, seeds=8, episodes=1)[1]
    base = results.agent_scores.query("method == 'CGPI-T'")
    noise = np.random.default_rng(0).normal(0, 0.01, len(base))
    more = [
        base.assign(method=name, score=base["score"] + gain + noise)
        for name, gain in (("mine", 0.5), ("specialist", 1), ("random", 2))
    ]
    text = finding(replace(results, agent_scores=pd.concat([results.agent_scores, *more])))
    assert text.endswith("so mine is the best method.")
    assert "specialist" not in text and "random" not in text


def test_methods_with_the_same_scores_win_together():
    best, worse = around(0.8, 0.4)
    text = said({("c", "GPI-S"): worse, ("c", "CGPI-T"): best, ("c", "CGPI-ST"): best})
    assert text.endswith("so CGPI-T is the best method. CGPI-ST scored the same as CGPI-T throughout.")
    assert "every method scored the same" in said({("c", "GPI-S"): best, ("c", "GPI-T"): best})


def test_a_winner_must_beat_more_than_the_runner_up():
    best, second = around(0.6, 0.5)
    erratic = np.linspace(0, 0.9, 8)[:, None] + second - 0.5
    text = said({("c", "x"): best, ("c", "y"): second, ("c", "z"): erratic})
    assert text.endswith("not shown to beat all the rest. x is better than y.")


def test_configurations_are_compared_under_each_method():
    first, second, helped, unhelped = around(0.8, 0.8, 0.6, 0.3)
    text = said({("A", "x"): first, ("B", "x"): second, ("A", "y"): unhelped, ("B", "y"): helped})
    assert text.startswith("On e under x,")
    assert text.endswith("neither is shown to be better. Under y, B is better than A.")


def test_a_method_of_only_one_study_meets_all_of_the_others():
    first, second, added = around(0.5, 0.5, 0.9)
    text = said({("A", "x"): first, ("B", "x"): second[:5], ("A", "mine"): added})
    assert re.search(
        r"under mine, A has an IQM of 0.9\d against 0.\d+ for B under x: .* 5 and 8 seeds.*A is better", text
    )


def test_equal_studies_have_no_interval_and_the_reason():
    (scores,) = around(0.5)
    assert "no interval: the seeds agree" in said({("A", "x"): scores, ("B", "x"): scores})


def test_a_study_of_an_earlier_release_has_a_finding():
    stored = Results.read(ROOT / "tests/data/study-v1")
    assert "every return on a target was the same" in finding(stored)
    scores = stored.agent_scores.assign(score=np.linspace(0, 1, len(stored.agent_scores)))
    assert "too few seeds to judge it" in finding(replace(stored, agent_scores=scores))

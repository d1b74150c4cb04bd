"""Several algorithms, and those that give no ψ, in the terminal and the report."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inline import PowerCut, run_inline
from legible import assert_legible
from scipy.stats import trim_mean
from scripts import ROOT
from synthetic import STEPS, synthetic_results

from cgpi_ray import USFA, External, Variant
from cgpi_ray.cli.commands.compare import compare
from cgpi_ray.cli.commands.report import report
from cgpi_ray.cli.commands.status import status
from cgpi_ray.cli.terminal import Terminal
from cgpi_ray.report.algorithm_sections import algorithm_differences_section, algorithms_section
from cgpi_ray.report.figures.style import Drawing, figure_style
from cgpi_ray.report.headline import finding
from cgpi_ray.report.page import contents

pytestmark = pytest.mark.usefixtures("few_resamples")

HOSTILE = "_<script>alert(1)</script> $x$ 100% and then a name that is as long as it may be"


class Unbounded(USFA):
    method = "GPI-T"


def fixed(env, seed, steps, action=0):
    env.reset()
    return lambda obs, w: (action + seed + int(w[0] > 0)) % 4


@pytest.fixture
def no_pictures(monkeypatch):
    """The figures are made but not rendered, which takes most of a report's time."""
    monkeypatch.setattr(Drawing, "files", lambda self: {"png": b"picture"})


def made_up(algorithms, configs=1, seeds=8):
    return synthetic_results(configs, 2, seeds=seeds, episodes=1, advantage=0, algorithms=algorithms)


def test_the_printed_numbers_are_those_of_the_scores(capsys, no_pictures):
    algorithms = {"base": "usfa", "mine": Variant(Unbounded, space={"lr": 1e-2}), HOSTILE: External(fixed)}
    scores = run_inline(algorithms=algorithms).results.scores
    report(Path("study"), None)
    printed, page = capsys.readouterr().out, Path("study/report.html").read_text()

    def iqm(algorithm, method):
        own = scores[(scores["algorithm"] == algorithm) & (scores["method"] == method)]
        return trim_mean(own.groupby(["seed", "w0", "w1"])["score"].mean(), 0.25)

    assert re.search(rf"\n mine +GPI-T +{iqm('mine', 'GPI-T'):.2f} \[", printed)
    for ours, theirs in (("GPI-T", "CGPI-T"), ("GPI-T", "GPI-T"), ("CGPI-T", "CGPI-T")):
        under, gain = " / ".join(dict.fromkeys([ours, theirs])), f"{iqm('mine', ours) - iqm('base', theirs):+z.2f}"
        assert re.search(rf"\n mine over base +{under} +{re.escape(gain)} ", printed)
        assert f"<td>mine over base</td><td>{under}</td><td>{gain}" in page
    gain = iqm(HOSTILE, "policy") - iqm("base", "CGPI-T")
    assert f"over base,policy / CGPI-T,'{gain:+z.2f}" in Path(
        "study/tables/algorithm-differences.csv"
    ).read_text().replace('"', "")
    for text in (printed, page):
        assert "different numbers of configurations to try: 2 for base, 1 for mine and 1 for _" in text
        assert "took 0 environment steps a seed, against a budget of 300" in text
        assert "Their own methods differ" in text
    assert printed.index("base: IQM") < printed.index("Algorithms") < printed.index("paired") < printed.index("On Walk")
    assert "<script>" not in page
    assert {"algorithms.tex", "base-ranking.tex", "mine-transfer.tex"} <= {
        path.name for path in Path("study/tables").iterdir()
    }
    status(Path("study"))
    printed = capsys.readouterr().out
    assert "Winner of mine on Walk: hidden=16 lr=0.01" in printed
    assert "Walk, base: 2 configurations" in printed and "1 method × 4 targets" in printed


def test_the_finding_compares_the_algorithms_under_their_own_methods():
    text = finding(made_up({"a": "usfa", "b": "constrained-usfa"})[1])
    assert text.startswith("On scavenger-2, under CGPI-T, b has the highest IQM") and text.endswith("so b is better.")
    text = finding(made_up({"a": External(fixed), "b": "usfa", "c": External(fixed)}, seeds=16)[1])
    assert "each under its own method" in text and text.endswith("so c is the best algorithm.")
    assert "(CGPI-T for a; GPI-T for b)" in finding(made_up({"a": "usfa", "b": Unbounded})[1])


@pytest.mark.parametrize(("share", "is_noted"), [(0.94, True), (0.96, False), (1.04, False), (1.06, True)])
def test_only_a_real_miss_of_the_budget_is_noted(share, is_noted):
    results = made_up({"a": "usfa", "b": External(fixed)}, seeds=3)[1]
    # An algorithm may log a number of that name too.
    steps = np.where(results.curves["algorithm"] == "b", share * STEPS, 1)
    notes = algorithms_section(replace(results, curves=results.curves.assign(env_steps=steps))).notes
    assert [note[:6] for note in notes if "budget" in note or "different" in note] == ["b took"] * is_noted


def test_the_terminal_keeps_every_pair_with_the_first_algorithm(capsys):
    results = made_up({"a": "usfa"} | {name: External(fixed) for name in "bcdef"}, seeds=3)[1]
    Terminal().results(results)
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) < 45 and "f over a" in printed and "The report has 5 more pairs." in printed
    assert len(algorithm_differences_section(results).table) == 15


def test_long_names_are_legible_in_every_figure():
    tuned = Variant(External(fixed), space={"action": ["a/long/path/" * 5 + end for end in "xy"]})
    algorithms = {HOSTILE: Unbounded} | {f"{index} {HOSTILE[:78]}": External(fixed) for index in range(3)}
    request, results = made_up(algorithms | {"tuned": tuned}, seeds=3)
    results = replace(results, curves=results.curves.assign(**{"a_long_name_" * 8: 1.0, "lambda": np.inf}))
    with figure_style():
        drawings = [(name, item) for name, item in contents(results, request) if isinstance(item, Drawing)]
        names = [item.name for name, item in drawings if name == "tuned"]
        assert names == ["profiles", "ranking", "effects", "source-against-transfer"]
        shared = [item.name for name, item in drawings if not name]
        assert shared == ["aggregates", "learning-curves", "logged-numbers"]
        for name, drawing in drawings:
            if name in ("", "tuned"):
                assert_legible(drawing)


def test_a_study_of_one_external_has_a_report(capsys, no_pictures):
    run_inline(dict.fromkeys(["hidden", "replay_size", "batch_size", "target_period"]), algorithms=[External(fixed)])
    report(Path("study"), None)
    printed = capsys.readouterr().out
    assert "own policy has an IQM of" in printed and "took 0 environment steps" in printed and "Shares" not in printed


def test_constrained_training_is_compared_with_its_twin(capsys):
    Terminal().results(run_inline({"constraint": 0.1}, steps=100).results)
    printed = capsys.readouterr().out
    assert "constrained-usfa over usfa" in printed and "usfa was not tuned on its own" in printed


def test_a_study_of_format_1_whose_returns_are_all_equal(capsys, no_pictures):
    shutil.copytree(ROOT / "tests/data/study-v1", "study")
    report(Path("study"), None)
    assert "nothing separates the algorithms" in capsys.readouterr().out


def test_a_provisional_report_names_the_algorithms_that_it_lacks(capsys, no_pictures):
    def cut(item, result):
        if result.step == 100 and any(Path("study").rglob("returns-*")):
            raise PowerCut
        return result

    with pytest.raises(PowerCut):
        run_inline({}, algorithms={"a": "usfa", "b": Unbounded}, steps=100, order_seed=None, alter=cut)
    report(Path("study"), None)
    assert re.search("No agent of [ab] is complete yet, so this covers only [ab]", capsys.readouterr().out)


def test_studies_that_share_an_algorithm_are_told_apart(capsys, no_pictures):
    run_inline({}, steps=100, out="one")
    run_inline({}, steps=100, algorithms={"usfa": "usfa", "mine": Unbounded}, out="two")
    compare(["one", "two"], "both")
    printed = capsys.readouterr().out
    assert "usfa (two) over usfa (one)" in printed and "mine (two) over usfa (one)" in printed

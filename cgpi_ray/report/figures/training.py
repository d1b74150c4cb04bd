"""Figures of learning and tuning. Each takes one environment's results, and gives None if it has nothing to show.

The figures of tuning take one algorithm's part of them.
"""

import math
import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from cgpi_ray.report.figures.style import (
    FAINT,
    INK,
    LINES,
    Drawing,
    algorithm_look,
    errors,
    legend_below,
    look,
    panels,
    steps_axis,
    wrapped,
)
from cgpi_ray.report.names import finalist_names, has_several_algorithms, is_external
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.ranges import Range
from cgpi_ray.settings.space import Axis, landmarks
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Finalist, Results
from cgpi_ray.study.runs.run import PAPER

_MOST_RANKS, _MOST_TICKS, _MOST_LOGGED, _LONGEST_TICK = 120, 8, 24, 24
_NOT_LOGGED = ["env", "algorithm", "config", "role", "seed", "steps", "source_return"]
_FEATURE_DIAGNOSTICS = re.compile(r"singular_value\d+|reward_loss|below_floor")


def learning_curves(results: Results) -> Drawing:
    several, looks = has_several_algorithms(results), _looks(results)
    tuning = results.curves[results.curves["role"] == "tuning"]
    figure, (axes,) = panels(1, 1 + bool(len(tuning)), 3.6, sharey=True)
    for finalist, style in looks.items():
        faint = {"color": style["color"], "alpha": 0.25} if several else {"color": FAINT}
        if len(own := tuning[tuning["algorithm"] == finalist.algorithm]):
            means = own.groupby(["config", "steps"])["source_return"].mean()
            _faint_lines(axes[0], means, faint)
            if finalist.config in means:
                axes[0].plot(means[finalist.config], **style, markevery=_marks(means[finalist.config], several))
        rows = results.of_finalist("curves", finalist)
        _faint_lines(axes[-1], rows.set_index(["seed", "steps"])["source_return"], faint)
        mean = rows.groupby("steps")["source_return"].mean()
        axes[-1].plot(mean, **style, markevery=_marks(mean, several))
    strong = "bold" if several else "black"
    axes[0].set_title(f"tuning: each configuration's mean, the best in {strong}")
    axes[-1].set_title(f"reported: each seed, and their mean in {strong}")
    axes[0].set_ylabel("source return")
    for panel in axes:
        steps_axis(panel)
    _legend_of_finalists(figure, results, looks)
    caption = "The greedy policy's mean return on the source tasks."
    caption += " An External is measured only at the end." * any(is_external(results, each) for each in looks)
    return Drawing("learning-curves", "Learning curves", caption, figure)


def _looks(results: Results) -> dict[Finalist, dict[str, Any]]:
    if has_several_algorithms(results):
        return {finalist: algorithm_look(place) for place, finalist in enumerate(results.finalists)}
    return {
        finalist: {"color": INK, "linestyle": LINES[place % len(LINES)], "marker": ".sx^"[place // len(LINES) % 4]}
        for place, finalist in enumerate(results.finalists)
    }


def _marks(line: pd.Series, sparse: bool) -> slice | None:
    """The points that get a marker. The last always does, as it may be the only one."""
    return slice(None, None, -max(1, len(line) // 8)) if sparse else None


def _faint_lines(panel: Axes, lines: pd.Series, style: dict[str, Any]) -> None:
    """`lines` is indexed by line and step."""
    paths = [line.reset_index()[["steps", "source_return"]].to_numpy() for _, line in lines.groupby(level=0)]
    panel.add_collection(LineCollection(paths, linewidth=0.7, **style))
    panel.plot(*np.array([path[-1] for path in paths]).T, ".", **style)


def _legend_of_finalists(figure: Figure, results: Results, looks: dict[Finalist, dict[str, Any]]) -> None:
    names = finalist_names(results)
    labels = [" " + wrapped(names[finalist], 60) for finalist in looks]  # a leading _ would hide the entry
    columns = 2 if max(map(len, labels)) > 20 else 5
    lines = math.ceil(len(labels) / columns) * (1 + max(label.count("\n") for label in labels))
    figure.set_figheight(figure.get_figheight() + 0.19 * max(0, lines - 2))
    handles = [Line2D([], [], **style) for style in looks.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def logged_numbers(results: Results) -> Drawing | None:
    """A panel for each number that the reported agents' algorithms log."""
    means = {}
    for finalist in results.finalists:
        if not is_external(results, finalist):
            own = results.of_finalist("curves", finalist).replace([-np.inf, np.inf], np.nan)
            means[finalist] = own.drop(columns=_NOT_LOGGED).groupby(own["steps"]).mean().dropna(axis=1, how="all")
    names = list(dict.fromkeys(name for table in means.values() for name in table))
    if "singular_value0" in names:  # these have a table of their own
        names = [name for name in names if not _FEATURE_DIAGNOSTICS.fullmatch(name)]
    # The paper's algorithm logs only its loss, which says little unless another's is beside it.
    if not names or (names == ["loss"] and {each.algorithm for each in means} <= {PAPER, f"constrained-{PAPER}"}):
        return None
    shown, looks = names[:_MOST_LOGGED], _looks(results)
    columns = min(len(shown), 3)
    figure, axes = panels(rows := math.ceil(len(shown) / columns), columns, 0.6 + 2.4 * rows)
    for panel, name in zip(axes.flat, shown, strict=False):
        for finalist, table in means.items():
            if name in table:
                line = table[name].dropna()
                panel.plot(line, **looks[finalist], markevery=_marks(line, sparse=True))
        panel.set_title(wrapped(name, 28, 4))
        steps_axis(panel)
        panel.xaxis.set_major_locator(MaxNLocator(4))
    for panel in axes.flat[len(shown) :]:
        panel.remove()
    drawn = {finalist: looks[finalist] for finalist, table in means.items() if table.columns.isin(shown).any()}
    _legend_of_finalists(figure, results, drawn)
    caption = "Means over the reported seeds. Two algorithms may mean different things by the same name."
    caption += f" {len(names) - len(shown)} more are in curves.csv." * (len(names) > len(shown))
    return Drawing("logged-numbers", "What the algorithms logged", caption, figure)


def ranking(results: Results) -> Drawing | None:
    table = results.ranking.dropna(subset="source_score").head(_MOST_RANKS).reset_index(drop=True)
    if len(table) < 2:
        return None
    names = [wrapped(name, 75) for name in table["config"]]
    figure, ((panel,),) = panels(1, 1, 1.2 + 0.19 * len(table) * (1 + max(name.count("\n") for name in names)))
    tied, stopped = table["tied_with_best"], table["steps"] < table["steps"].max()
    for chosen, label, colour in (
        (tied.fillna(False), "tied with the best", INK),
        (~tied.fillna(True), "worse than the best", FAINT),
        (tied.isna(), "too few seeds to tell ties", INK),
    ):
        for early in (False, True):
            if len(rows := table[chosen & (stopped == early)]):
                style = {
                    "fmt": "o",
                    "color": colour,
                    "markerfacecolor": "white" if early else colour,
                    "label": label + ", stopped early" * early,
                }
                panel.errorbar(rows["source_score"], rows.index, xerr=errors(rows, "source_score"), **style)
    panel.set_yticks(table.index, names)
    panel.set(ylim=(len(table) - 0.4, -0.6), xlabel="source score")
    legend_below(figure, panel, 4)
    caption = (
        "Means over the tuning seeds, with 95% intervals. The tied ones include the truly best with 95% confidence."
    )
    return Drawing(
        "ranking",
        "Ranking of configurations",
        caption + f" The best {len(table)} are shown." * (len(table) == _MOST_RANKS),
        figure,
    )


def effects(results: Results, request: Request) -> Drawing | None:
    agents = results.agents[results.agents["role"] != "specialist"].drop_duplicates("config")
    values = {row.config: request.trial_of(row).config.values for row in agents.itertuples()}
    arm = request.arm_of(results.envs[0], results.ranking["algorithm"].iloc[0])
    varied = [name for name, axis in landmarks(arm.space).items() if len(axis) > 1]
    sound = results.ranking.dropna(subset="source_score").set_index("config")
    if not varied or sound.empty:
        return None
    # Halving stops the losers early, so all are compared at the last step that all have reached.
    step = sound["steps"].min()
    scores = sound["source_score"]
    if sound["steps"].nunique() > 1:
        curves = results.curves[results.curves["config"].isin(sound.index) & (results.curves["role"] == "tuning")]
        shared = curves.groupby("steps")["config"].nunique().eq(len(sound))
        if not shared.any():
            return None
        step = shared.index[shared].max()
        scores = curves[curves["steps"] == step].groupby("config")["source_return"].mean()
    columns = min(len(varied), 4)
    figure, axes = panels(rows := math.ceil(len(varied) / columns), columns, 3 * rows, sharey=True)
    for panel, name in zip(axes.flat, varied, strict=False):
        _effect(panel, arm.space[name], [values[config][name] for config in scores.index], scores, columns)
        panel.set_xlabel(wrapped(name, 28))
    for panel in axes.flat[len(varied) :]:
        panel.remove()
    for panel in axes[:, 0]:
        panel.set_ylabel("source score" if sound["steps"].nunique() == 1 else "source return")
    return Drawing(
        "effects",
        "Effect of each hyperparameter",
        f"A dot for each configuration at {step:,} steps. On a listed axis, the line joins their means.",
        figure,
    )


def _effect(panel: Axes, axis: Axis, values: list[Any], scores: pd.Series, columns: int) -> None:
    if isinstance(axis, Range):
        panel.plot(values, scores, "o", color=INK, markersize=3.5)
        if axis.log:
            panel.set_xscale("log")
            panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if axis.high < 100 * axis.low else (1,)))
        panel.plot(axis.ends, [scores.mean()] * 2, linestyle="")  # so that the axis spans the whole range
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        return
    names = list(map(format_value, axis))
    x = np.array([names.index(format_value(value)) for value in values])
    panel.plot(x + np.random.default_rng(0).uniform(-0.12, 0.12, len(x)), scores, "o", color=FAINT, markersize=3.5)
    panel.plot(scores.groupby(x).mean(), "o-", color=INK)
    ticks = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    labels = [_shortened(names[tick]) for tick in ticks]
    panel.set_xticks(ticks, labels, rotation=90 * (sum(len(label) + 2 for label in labels) * columns > 110))
    panel.set_xlim(-0.5, len(names) - 0.5)


def _shortened(value: str) -> str:
    """Both ends are kept, as values such as paths differ only at one."""
    return value if len(value) <= _LONGEST_TICK else f"{value[: _LONGEST_TICK // 2]}…{value[-_LONGEST_TICK // 2 :]}"


def source_against_transfer(results: Results) -> Drawing | None:
    iqm = results.summary.query("role == 'tuning' and targets == 'all' and metric == 'iqm'")
    table = iqm.merge(results.ranking[["config", "rank", "source_score"]], on="config")
    if table["config"].nunique() < 2:
        return None
    methods = table["method"].unique()  # the paper's six, or the one policy
    shape = (2, 3, 4.6) if len(methods) > 1 else (1, 1, 3.0)
    figure, axes = panels(*shape, sharex=True, sharey=True)
    for panel, method in zip(axes.flat, methods, strict=True):
        rows = table[table["method"] == method]
        panel.plot(rows["source_score"], rows["value"], **look(method) | {"linestyle": ""})
        best = rows[rows["rank"] == 1]
        panel.plot(best["source_score"], best["value"], "o", color=INK, markersize=11, markerfacecolor="none")
        panel.set_title(method)
        panel.margins(0.1)
        panel.xaxis.set_major_locator(MaxNLocator(4))
    figure.supxlabel("source score", fontsize=9)
    figure.supylabel("IQM on all targets", fontsize=9)
    caption = (
        "A point for each configuration's tuning agents, with the winner ringed. Selection never sees the "
        "vertical axis."
    )
    return Drawing("source-against-transfer", "Source score against transfer score", caption, figure)

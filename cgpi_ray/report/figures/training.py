"""Figures of learning and tuning. Each takes one environment's results, and gives None if it has nothing to show."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from cgpi_ray.evaluation.methods import PAPER_METHODS
from cgpi_ray.report.figures.style import FAINT, INK, Drawing, errors, legend_below, look, panels, steps_axis, wrapped
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.ranges import Range
from cgpi_ray.settings.space import Axis, landmarks
from cgpi_ray.study.request import Arm
from cgpi_ray.study.results import Results

_MOST_RANKS, _MOST_TICKS = 120, 8
_FINALIST_LINES = ("-", "--", ":", "-.")


def learning_curves(results: Results) -> Drawing:
    curves = results.curves
    tuning, reported = (curves[curves["role"] == role] for role in ("tuning", "reported"))
    figure, (axes,) = panels(1, 1 + bool(len(tuning)), 3.6, sharey=True)

    def faint_lines(panel_index: int, lines: pd.Series) -> None:
        paths = [
            line.reset_index()[["steps", "source_return"]].to_numpy()
            for _, line in lines.groupby(lines.index.names[:-1])
        ]
        axes[panel_index].add_collection(LineCollection(paths, color=FAINT, linewidth=0.7))
        axes[panel_index].plot(*np.array([path[-1] for path in paths]).T, ".", color=FAINT)

    if len(tuning):
        means = tuning.groupby(["config", "steps"])["source_return"].mean()
        faint_lines(0, means)
        if (winner := results.ranking["config"].iloc[0]) in means:
            axes[0].plot(means[winner], color=INK, marker=".")
        axes[0].set_title("tuning: each configuration's mean, the best in black")
    faint_lines(-1, reported.set_index(["config", "seed", "steps"])["source_return"])
    for index, (finalist, rows) in enumerate(reported.groupby("config", sort=False)):
        style = {
            "color": INK,
            "linestyle": _FINALIST_LINES[index % len(_FINALIST_LINES)],
            "marker": ".sx^"[index // len(_FINALIST_LINES) % 4],
        }
        axes[-1].plot(rows.groupby("steps")["source_return"].mean(), label=" " + wrapped(finalist, 60), **style)
    axes[-1].set_title("reported: each seed, and their mean in black")
    axes[0].set_ylabel("source return")
    for panel in axes:
        steps_axis(panel)
    legend_below(figure, axes[-1], 2)
    return Drawing("learning-curves", "Learning curves", "The greedy policy's mean return on the source tasks.", figure)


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


def effects(results: Results, arm: Arm) -> Drawing | None:
    varied = [name for name, values in landmarks(arm.space).items() if len(values) > 1]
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
        _effect(panel, arm.space[name], [arm.values(config)[name] for config in scores.index], scores, columns)
        panel.set_xlabel(name)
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
    labels = [names[tick] for tick in ticks]
    panel.set_xticks(ticks, labels, rotation=90 * (sum(len(label) + 2 for label in labels) * columns > 110))
    panel.set_xlim(-0.5, len(names) - 0.5)


def source_against_transfer(results: Results) -> Drawing | None:
    iqm = results.summary.query("role == 'tuning' and targets == 'all' and metric == 'iqm'")
    table = iqm.merge(results.ranking[["config", "rank", "source_score"]], on="config")
    if table["config"].nunique() < 2:
        return None
    figure, axes = panels(2, 3, 4.6, sharex=True, sharey=True)
    for panel, method in zip(axes.flat, PAPER_METHODS, strict=True):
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

"""Figures of the reported agents on the targets. Each takes one environment's results."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cgpi_ray.evaluation.methods import METHODS, RANDOM, REFERENCES
from cgpi_ray.experiment.scoring.scores import target_sets
from cgpi_ray.report.estimates import NO_SPREAD
from cgpi_ray.report.figures.style import INK, Drawing, band, errors, legend_below, look, panels, steps_axis, wrapped
from cgpi_ray.report.names import finalist_names
from cgpi_ray.report.sections import METRIC_NAMES
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.stats.aggregates import performance_profiles
from cgpi_ray.stats.differences import differences
from cgpi_ray.stats.intervals import MIN_SEEDS
from cgpi_ray.study.results import Finalist, Results

_REFERENCE = "GPI-ST"
_MOST_TARGETS, _MOST_GROUPS, _LONGEST_NAME, _TALLEST_NAME = 32, 16, 24, 6
_HARSH_SHADE = "#f3f3f3"


def aggregates(results: Results) -> Drawing:
    summary = results.summary.query("role == 'reported'")
    sets, methods = summary["targets"].unique(), results.methods
    names = {finalist: wrapped(name, 18, 7) for finalist, name in finalist_names(results).items()}
    rows: dict[tuple[Finalist, str], float] = {}
    ends = [-0.5]
    for finalist, name in names.items():
        own = results.methods_of(finalist)
        # One with few methods still needs the room for its name.
        height = max(len(own), name.count("\n") + 1 if len(names) > 1 else 0)
        rows |= {(finalist, method): ends[-1] + (height - len(own) + 1) / 2 + y for y, method in enumerate(own)}
        ends.append(ends[-1] + height)
    figure, axes = panels(len(sets), len(METRIC_NAMES), len(sets) * (0.65 + 0.22 * (ends[-1] + 0.5)), sharey=True)
    by_key = summary.set_index(["targets", "metric", "algorithm", "config", "method"])
    for line, targets in zip(axes, sets, strict=True):
        for panel, (metric, name) in zip(line, METRIC_NAMES.items(), strict=True):
            for (finalist, method), y in rows.items():
                point = by_key.loc[[(targets, metric, *finalist, method)]]
                style = look(method, methods) | {"linestyle": ""}
                panel.errorbar(point["value"], y, xerr=errors(point), elinewidth=2.5, **style)
            for end in ends[1:-1]:
                panel.axhline(end, color=INK, linewidth=0.5)
            panel.set_title(f"{name}, {targets} targets")
            panel.xaxis.set_major_locator(MaxNLocator(3))
        if len(names) > 1:
            side = line[-1].secondary_yaxis("right")
            side.set_ticks([(start + end) / 2 for start, end in pairwise(ends)], list(names.values()))
    axes[0, 0].set_yticks(list(rows.values()), [method for _, method in rows])
    axes[0, 0].set_ylim(ends[-1] + 0.1, -0.6)
    figure.supxlabel("normalised score", fontsize=9)
    return Drawing(
        "aggregates", "Aggregates", "With 95% intervals, as in the paper's Figure 6. A lower gap is better.", figure
    )


def profiles(results: Results, finalist: Finalist) -> Drawing:
    sets = dict(target_sets(results.of_finalist("agent_scores", finalist)))
    figure, (axes,) = panels(1, len(sets), 3.4, sharey=True)
    for panel, (targets, scores) in zip(axes, sets.items(), strict=True):
        for method, curve in performance_profiles(scores).groupby("method", sort=False):
            band(panel, curve["threshold"], curve, method, **look(method, results.methods) | {"marker": ""})
        panel.set(title=f"{targets} targets", xlabel="normalised score τ", xlim=(0, 1), ylim=(0, 1.02))
    axes[0].set_ylabel("share of scores above τ")
    legend_below(figure, axes[0])
    return Drawing(
        "profiles", "Performance profiles", "Over agents and targets, with pointwise 95% bands, as in Figure 9.", figure
    )


def _target_groups(results: Results, finalist: Finalist) -> tuple[str, dict[str, pd.DataFrame]]:
    """The axis's name, and the scores at each tick: one target a tick, or groups of them if there are too many."""
    scores = results.of_finalist("agent_scores", finalist).dropna(subset="score")
    targets = scores.drop_duplicates("task").set_index("task")[results.task_columns]
    negatives = (targets < 0).sum(axis=1).sort_values(kind="stable")
    if len(targets) > _MOST_TARGETS:
        bins = np.array_split(negatives.unique(), min(negatives.nunique(), _MOST_GROUPS))
        label = {count: f"{part[0]}–{part[-1]}" if len(part) > 1 else str(count) for part in bins for count in part}
        axis, names = "negative entries in the target", negatives.map(label)
    else:
        signs = targets.isin([-1, 1]).all(axis=None)
        rows = targets.loc[negatives.index].to_numpy().tolist()
        spelled = [
            "".join("+" if value > 0 else "−" for value in row) if signs else ", ".join(map(format_value, row))
            for row in rows
        ]
        fits = max(map(len, spelled)) <= _LONGEST_NAME
        axis, names = (
            "target" if fits else "target (task in scale.csv)",
            pd.Series(spelled if fits else negatives.index.astype(str), negatives.index),
        )
    groups = dict(iter(scores.groupby(scores["task"].map(names))))
    return axis, {name: groups[name] for name in names.unique()}


def _target_axis(panel: Axes, axis: str, groups: dict[str, pd.DataFrame]) -> None:
    upright = len(groups) * (max(map(len, groups)) + 1) > 85
    labels = list(groups)
    if all(set(label) <= set("+−") and len(label) <= _TALLEST_NAME for label in labels):
        labels, upright = ["\n".join(label) for label in labels], False  # side by side, signs run together
    panel.set_xticks(range(len(groups)), labels, rotation=90 * upright, linespacing=0.8)
    panel.set_xlabel(axis + "; harsh ones are shaded" * any(scores["harsh"].all() for scores in groups.values()))


def _shade_harsh(panel: Axes, groups: dict[str, pd.DataFrame]) -> None:
    panel.set_xlim(-0.5, len(groups) - 0.5)
    panel.grid(False, axis="x")
    for x, scores in enumerate(groups.values()):
        if scores["harsh"].all():
            panel.axvspan(x - 0.48, x + 0.48, color=_HARSH_SHADE, zorder=0, linewidth=0)


def _side_by_side(methods: list[str], ticks: int) -> Iterator[tuple[str, np.ndarray]]:
    for index, method in enumerate(methods):
        yield method, np.arange(ticks) + 0.8 * ((index + 0.5) / len(methods) - 0.5)


def gains(results: Results, finalist: Finalist) -> Drawing | None:
    if _REFERENCE not in results.methods_of(finalist):
        return None
    (axis, groups), methods = (
        _target_groups(results, finalist),
        [name for name in results.methods_of(finalist) if name not in (_REFERENCE, RANDOM)],
    )
    pairs = [(method, _REFERENCE) for method in methods]
    table = pd.concat(differences(scores, pairs, resamples=1000) for scores in groups.values()).query("metric == 'iqm'")
    figure, ((panel,),) = panels(1, 1, 3.8)
    for method, x in _side_by_side(methods, len(groups)):
        rows = table[table["method"] == method]
        panel.errorbar(
            x,
            rows["value"],
            errors(rows),
            elinewidth=1,
            label=method,
            **look(method, results.methods) | {"linestyle": ""},
        )
    panel.axhline(0, color=look(_REFERENCE)["color"], linewidth=1)
    panel.set_ylabel(f"IQM gain over {_REFERENCE}")
    _shade_harsh(panel, groups)
    _target_axis(panel, axis, groups)
    legend_below(figure, panel)
    caption = "Paired differences with 95% intervals, as in Figure 10a."
    if table["low"].isna().any() and results.of_finalist("agent_scores", finalist)["seed"].nunique() >= MIN_SEEDS:
        caption += f" There is no interval where {NO_SPREAD}."
    return Drawing("gains", f"Gain over {_REFERENCE} by target", caption, figure)


def bounding(results: Results, finalist: Finalist) -> Drawing | None:
    methods = [name for name in results.methods_of(finalist) if name in METHODS and METHODS[name].constrained]
    if not methods:
        return None
    axis, groups = _target_groups(results, finalist)
    shares = {
        "action_change": "actions changed",
        "lower_bounded": "values raised by L",
        "upper_bounded": "values lowered by U",
    }
    means = [scores.groupby("method")[list(shares)].mean() for scores in groups.values()]
    figure, axes = panels(len(shares), 1, 5.2, sharex=True, sharey=True)
    for (panel,), (share, name) in zip(axes, shares.items(), strict=True):
        for method, x in _side_by_side(methods, len(groups)):
            panel.bar(
                x,
                [mean.loc[method, share] for mean in means],
                0.75 / len(methods),
                color=look(method, results.methods)["color"],
                label=method,
            )
        panel.set_title(name)
        panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        _shade_harsh(panel, groups)
    axes[0, 0].set_ylim(0, max(0.1, axes[0, 0].get_ylim()[1]))
    _target_axis(axes[-1, 0], axis, groups)
    legend_below(figure, axes[0, 0])
    return Drawing(
        "bounding", "What the bounds did", "Mean shares over the evaluation episodes, as in Figure 10b.", figure
    )


def over_training(results: Results, finalist: Finalist) -> Drawing | None:
    table = results.transfer.query("metric == 'iqm'")
    table = table[(table["algorithm"] == finalist.algorithm) & (table["config"] == finalist.config)]
    if table["steps"].nunique() < 2:
        return None
    figure, (axes,) = panels(1, table["targets"].nunique(), 3.4, sharey=True)
    for panel, (targets, rows) in zip(axes, table.groupby("targets", sort=False), strict=True):
        for method, curve in rows.groupby("method", sort=False):
            if method in REFERENCES:
                panel.axhline(curve["value"].iloc[0], label=method, **look(method) | {"marker": ""})
                continue
            size = 7 if method in ("GPI-S", "CGPI-T") else 4  # these two often lie under another
            band(panel, curve["steps"], curve, method, markersize=size, **look(method, results.methods))
        panel.set_title(f"{targets} targets")
        steps_axis(panel)
    axes[0].set_ylabel("IQM of normalised scores")
    legend_below(figure, axes[0])
    caption = (
        "One checkpoint can mislead. Earlier ones are scored on the final scale, unclipped; bands are 95% intervals."
    )
    return Drawing("transfer-over-training", "Transfer over the course of training", caption, figure)

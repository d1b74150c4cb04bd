"""What a report adds where features are learned, and the bounds are therefore heuristic."""

import pandas as pd

from cgpi_ray.evaluation.methods import METHODS, REFERENCES
from cgpi_ray.report.estimates import estimate_text
from cgpi_ray.report.names import title_of
from cgpi_ray.report.sections import Section
from cgpi_ray.stats.aggregates import aggregate
from cgpi_ray.stats.intervals import MIN_SEEDS
from cgpi_ray.study.results import Finalist, Results


def feature_sections(results: Results, finalist: Finalist) -> list[Section]:
    curves = results.of_finalist("curves", finalist).dropna(axis="columns", how="all")
    return [_success(results, finalist), _diagnostics(results, finalist, curves)] if "singular_value0" in curves else []


def _success(results: Results, finalist: Finalist) -> Section:
    agent_scores = results.of_finalist("agent_scores", finalist)
    rows = [
        (
            method,
            estimate_text(*_success_rate(scores)),
            "" if method in REFERENCES else f"{scores['tied'].mean():.1%}",
            f"{scores['no_upper_bound'].mean():.1%}" if method in METHODS and METHODS[method].upper else "",
        )
        for method, scores in agent_scores.groupby("method", sort=False)
    ]
    table = pd.DataFrame(rows, columns=["method", "success rate", "tied choices", "no upper bound"])
    notes = [
        "The mean return on the target goals. U is 0 for every action if the sources' task vectors span positively, "
        "and infinite where the learned values contradict each other."
    ]
    if agent_scores["seed"].nunique() < MIN_SEEDS:
        notes.append(f"No intervals: they need at least {MIN_SEEDS} seeds.")
    return Section("success", f"{title_of(results, finalist)}: target goals reached [95% interval]", table, notes)


def _success_rate(scores: pd.DataFrame) -> tuple[float, float, float]:
    """Value, low and high. Ties between seeds show on single goals, so the goals are not averaged first."""
    returns = scores["episode_return"]
    mean = aggregate(scores.assign(score=returns)).set_index("metric").loc["mean", ["value", "low", "high"]]
    return tuple(mean.astype(float).clip(0, 1) if returns.between(0, 1).all() else mean)


def _diagnostics(results: Results, finalist: Finalist, curves: pd.DataFrame) -> Section:
    last = curves.loc[curves.groupby("seed")["steps"].idxmax()].reindex(
        columns=[*curves.columns.union(["reward_loss", "below_floor"])]
    )
    singular = curves.filter(regex=r"^singular_value\d+$").loc[last.index]
    table = pd.DataFrame(
        {
            "seed": last["seed"].astype(str),
            "source success": last["source_return"].map("{:.2f}".format),
            "singular values": singular.apply(lambda values: ", ".join(map("{:.3g}".format, values.dropna())), axis=1),
            "reward error": last["reward_loss"].map("{:.2g}".format, na_action="ignore"),
            "below the floor": last["below_floor"].map("{:.1%}".format, na_action="ignore"),
        }
    ).fillna("–")
    notes = [
        "Singular values are those of the sources' learned task vectors; with only one far from 0, all goals are one "
        "task. The mean squared error of the learned reward, and the share of it below the floor of 0, are over the "
        "minibatches since the last measurement."
    ]
    return Section("features", f"{title_of(results, finalist)}: learned features", table, notes)

"""The result tables, worded once for the terminal, the page and the papers."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.evaluation.methods import METHODS, PAPER_METHODS, REFERENCES
from cgpi_ray.report.estimates import NO_SPREAD, estimate_text
from cgpi_ray.report.names import finalist_names, is_external, title_of
from cgpi_ray.settings.numbers import counted, format_value
from cgpi_ray.stats.differences import IMPROVEMENT
from cgpi_ray.stats.intervals import MIN_SEEDS
from cgpi_ray.study.results import Finalist, Results

METRIC_NAMES = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}
_SHARES = {"changed": "action_change", "raised": "lower_bounded", "lowered": "upper_bounded", "tied": "tied"}
_TARGETS_NAMED = 8
_STEP_TOLERANCE = 0.05


class Section(NamedTuple):
    name: str
    title: str
    table: pd.DataFrame
    """Text only."""
    notes: list[str]


def _estimates(table: pd.DataFrame, keys: list[str], sign: str = "") -> dict[Any, str]:
    return {
        tuple(key): estimate_text(value, low, high, sign)
        for *key, value, low, high in table[[*keys, "value", "low", "high"]].itertuples(index=False)
    }


def searches(results: Results) -> list[tuple[str, Results]]:
    """Each tuned algorithm's part of one environment's results, with its name if others were ranked too."""
    sizes = results.ranking.groupby("algorithm", sort=False).size()

    def part(algorithm: str) -> Results:
        tables = {name: table for name, table in vars(results).items() if "algorithm" in table}
        return replace(results, **{name: table[table["algorithm"] == algorithm] for name, table in tables.items()})

    return [(algorithm * (len(sizes) > 1), part(algorithm)) for algorithm, size in sizes.items() if size > 1]


def ranking_section(results: Results, ranks: int | None = None, algorithm: str = "") -> Section:
    """For one of `searches`."""
    shown = results.ranking.iloc[:ranks]
    table = pd.DataFrame(
        {
            "configuration": shown["config"],
            "steps": shown["steps"].map("{:,}".format),
            "source score": [
                "failed" if row.failure else estimate_text(row.source_score, row.low, row.high)
                for row in shown.itertuples()
            ],
        }
    )
    notes = [f"{len(results.ranking) - len(shown)} more are in ranking.csv."] * (len(results.ranking) > len(shown))
    if shown["tied_with_best"].notna().any():
        table["tied with best"] = ["" if pd.isna(tied) else "yes" if tied else "no" for tied in shown["tied_with_best"]]
    else:
        notes.append("There are too few tuning seeds to say which are tied.")
    if shown.loc[shown["source_score"].notna(), "low"].isna().any():
        tuning_seeds = results.agents.loc[results.agents["role"] == "tuning", "seed"].nunique()
        notes.append(
            f"No intervals: they need at least {MIN_SEEDS} tuning seeds."
            if tuning_seeds < MIN_SEEDS
            else "No intervals: every tuning agent had the same score, so nothing shows how far another could differ."
        )
    subject = results.envs[0] + f", {algorithm}" * bool(algorithm)
    return Section("ranking", f"{subject}: configurations by source score, best first", table, notes)


def failures(results: Results) -> list[str]:
    failed = results.agents[results.agents["failure"] != ""]
    several = results.agents["algorithm"].nunique() > 1
    return [
        f"Failed: {f'{row.algorithm} ' * several}{row.config}, {row.role} seed {row.seed}: {row.failure}"
        for row in failed.itertuples()
    ]


def source_return(results: Results, finalist: Finalist) -> float:
    """The mean over the agents that are scored."""
    agents, scores = (results.of_finalist(name, finalist) for name in ("agents", "agent_scores"))
    return agents.loc[agents["seed"].isin(scores["seed"]), "source_return"].mean()


def missed_budget(results: Results, finalist: Finalist) -> list[str]:
    """A note, if it is an External that took too many or too few steps. Its loop is its own, so nothing stops that."""
    if not is_external(results, finalist):
        return []
    points = results.of_finalist("curves", finalist)
    taken, budget = points["env_steps"], points["steps"].iloc[0]
    span = " to ".join(f"{steps:,.0f}" for steps in sorted({taken.min(), taken.max()}))
    name = finalist_names(results)[finalist] if len(results.finalists) > 1 else finalist.algorithm
    note = f"{name} took {span} environment steps a seed, against a budget of {budget:,}."
    return [note] if (taken - budget).abs().max() > _STEP_TOLERANCE * budget else []


def transfer_section(results: Results, finalist: Finalist, *, brief: bool = False) -> Section:
    """With `brief`, it leaves out the notes that the table of algorithms gives."""
    scores, methods = results.of_finalist("agent_scores", finalist), results.methods_of(finalist)
    iqm, shares = (
        _estimates(results.of_finalist("summary", finalist), ["metric", "targets", "method"]),
        scores.groupby("method")[[*_SHARES.values(), "no_upper_bound"]].mean(),
    )
    columns, notes, seeds = {"method": methods}, [], scores["seed"].nunique()
    for targets in ("all", "harsh")[: 1 + bool(scores["harsh"].any())]:
        columns[f"{targets} targets"] = [iqm.get(("iqm", targets, name), "–") for name in methods]
    if POLICY not in methods:
        for heading, share in _SHARES.items():
            columns[heading] = [f"{shares.loc[name, share]:.1%}" if _has_share(name, share) else "" for name in methods]
        notes.append("Shares of: actions changed by the bounds, values raised by L and lowered by U, tied choices.")
        if set(methods) - METHODS.keys() - REFERENCES.keys():
            notes[0] += " For your own methods, the actions changed are GPI-T's."
    if not brief:
        notes.append(f"Mean source return of these agents: {source_return(results, finalist):.2f}")
        notes += [f"No intervals: they need at least {MIN_SEEDS} seeds."] * (seeds < MIN_SEEDS)
        notes += missed_budget(results, finalist)
    if unbounded := shares["no_upper_bound"].get("CGPI-T"):
        notes.append(f"{unbounded:.2%} of CGPI-T's action-values had no upper bound.")
    title = f"{title_of(results, finalist)}: IQM of normalised scores [95% interval], {counted(seeds, 'seed')}"
    return Section("transfer", title, pd.DataFrame(columns), notes + ([] if brief else left_out(results)))


def _has_share(method: str, share: str) -> bool:
    if method in METHODS:
        return METHODS[method].constrained
    return method not in REFERENCES and share in ("action_change", "tied")


def left_out(results: Results) -> list[str]:
    flat = (
        results.scale.loc[results.scale["lowest"] == results.scale["highest"], results.task_columns].to_numpy().tolist()
    )
    names = [f"({', '.join(map(format_value, target))})" for target in flat[:_TARGETS_NAMED]]
    more = f" and {len(flat) - len(names)} more (see scale.csv)" * (len(flat) > len(names))
    return [f"Left out, as all returns were equal: {', '.join(names)}{more}"] if flat else []


def aggregates_section(results: Results, finalist: Finalist) -> Section:
    summary = results.of_finalist("summary", finalist)
    text = _estimates(summary, ["targets", "method", "metric"])
    keys = summary[["targets", "method"]].drop_duplicates().itertuples(index=False)
    rows = [(method, targets, *(text[targets, method, metric] for metric in METRIC_NAMES)) for targets, method in keys]
    table = pd.DataFrame(rows, columns=["method", "targets", *METRIC_NAMES.values()])
    notes = ["A lower optimality gap is better.", *too_few_seeds(summary)]
    return Section("aggregates", f"{title_of(results, finalist)}: all aggregates", table, notes)


def too_few_seeds(summary: pd.DataFrame) -> list[str]:
    return [f"No intervals: they need at least {MIN_SEEDS} seeds."] if (summary["seeds"] < MIN_SEEDS).any() else []


def differences_section(results: Results) -> Section:
    """Constrained methods against plain ones and added ones against the six, or else the finalists by method."""
    table, names = results.differences, finalist_names(results)
    if len(names) > 1:
        table = table[table["method"] == table["versus"]]
        keys = ["method", "algorithm", "config", "versus_algorithm", "versus_config"]
        comparisons = [
            f"{method}: {names[Finalist(*key[:2])]} over {names[Finalist(*key[2:])]}"
            for method, *key in table[keys].drop_duplicates().itertuples(index=False)
        ]
    else:
        constrained = table["method"].isin(PAPER_METHODS[3:]) & table["versus"].isin(PAPER_METHODS[:3])
        added = ~table["method"].isin([*PAPER_METHODS, *REFERENCES]) & table["versus"].isin(PAPER_METHODS)
        table, keys = table[constrained | added], ["method", "versus"]
        comparisons = [" over ".join(key) for key in table[keys].drop_duplicates().itertuples(index=False)]
    return Section(
        "differences",
        f"{results.envs[0]}: differences and probability of improvement",
        pd.DataFrame({"comparison": comparisons} | gain_columns(table, keys)),
        gain_notes(results, table),
    )


def gain_columns(differences: pd.DataFrame, keys: list[str]) -> dict[str, list[str]]:
    """Columns of text, with a row for each combination of `keys` in order of appearance."""
    return {
        f"{heading}, {targets}": list(_estimates(rows[rows["metric"] == metric], keys, sign).values())
        for metric, heading, sign in (("iqm", "IQM gain", "+"), (IMPROVEMENT, "P(better)", ""))
        for targets, rows in differences.groupby("targets", sort=False)
    }


def gain_notes(results: Results, differences: pd.DataFrame) -> list[str]:
    notes = [
        "Agents with the same seeds are paired. Each interval holds on its own, with no correction for their number.",
        *(too_few := too_few_seeds(results.summary.query("role == 'reported'"))),
    ]
    if not too_few and differences.loc[differences["metric"].isin(["iqm", IMPROVEMENT]), "low"].isna().any():
        notes.append(f"No interval where {NO_SPREAD}.")
    return notes

"""The result tables, worded once for the terminal, the page and the papers."""

from typing import Any, NamedTuple

import pandas as pd

from cgpi_ray.evaluation.methods import METHODS, PAPER_METHODS, REFERENCES
from cgpi_ray.report.estimates import NO_SPREAD, estimate_text
from cgpi_ray.report.headline import finding as finding
from cgpi_ray.settings.numbers import counted, format_value
from cgpi_ray.stats.differences import IMPROVEMENT
from cgpi_ray.stats.intervals import MIN_SEEDS
from cgpi_ray.study.results import Results

METRIC_NAMES = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}
_SHARES = {"changed": "action_change", "raised": "lower_bounded", "lowered": "upper_bounded", "tied": "tied"}
_TARGETS_NAMED = 8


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


def ranking_section(results: Results, ranks: int | None = None) -> Section:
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
    return Section("ranking", f"{results.envs[0]}: configurations by source score, best first", table, notes)


def failures(results: Results) -> list[str]:
    failed = results.agents[results.agents["failure"] != ""]
    return [f"Failed: {row.config}, {row.role} seed {row.seed}: {row.failure}" for row in failed.itertuples()]


def transfer_section(results: Results, finalist: str) -> Section:
    scores, methods = results.of_finalist("agent_scores", finalist), results.methods_of(finalist)
    iqm, shares = (
        _estimates(results.of_finalist("summary", finalist), ["metric", "targets", "method"]),
        scores.groupby("method")[[*_SHARES.values(), "no_upper_bound"]].mean(),
    )
    columns = {"method": methods}
    for targets in ("all", "harsh")[: 1 + bool(scores["harsh"].any())]:
        columns[f"{targets} targets"] = [iqm.get(("iqm", targets, name), "–") for name in methods]
    for heading, share in _SHARES.items():
        columns[heading] = [f"{shares.loc[name, share]:.1%}" if _has_share(name, share) else "" for name in methods]

    agents, seeds = results.of_finalist("agents", finalist), scores["seed"].unique()
    notes = [
        "Shares of: actions changed by the bounds, values raised by L and lowered by U, tied choices.",
        f"Mean source return of these agents: {agents.loc[agents['seed'].isin(seeds), 'source_return'].mean():.2f}",
    ]
    if set(methods) - METHODS.keys() - REFERENCES.keys():
        notes[0] += " For your own methods, the actions changed are GPI-T's."
    if len(seeds) < MIN_SEEDS:
        notes.append(f"No intervals: they need at least {MIN_SEEDS} seeds.")
    if unbounded := shares.loc["CGPI-T", "no_upper_bound"]:
        notes.append(f"{unbounded:.2%} of CGPI-T's action-values had no upper bound.")
    title = f"{results.envs[0]}, {finalist}: IQM of normalised scores [95% interval], {counted(len(seeds), 'seed')}"
    return Section("transfer", title, pd.DataFrame(columns), notes + _left_out(results))


def _has_share(method: str, share: str) -> bool:
    if method in METHODS:
        return METHODS[method].constrained
    return method not in REFERENCES and share in ("action_change", "tied")


def _left_out(results: Results) -> list[str]:
    flat = (
        results.scale.loc[results.scale["lowest"] == results.scale["highest"], results.task_columns].to_numpy().tolist()
    )
    names = [f"({', '.join(map(format_value, target))})" for target in flat[:_TARGETS_NAMED]]
    more = f" and {len(flat) - len(names)} more (see scale.csv)" * (len(flat) > len(names))
    return [f"Left out, as all returns were equal: {', '.join(names)}{more}"] if flat else []


def aggregates_section(results: Results, finalist: str) -> Section:
    summary = results.of_finalist("summary", finalist)
    text = _estimates(summary, ["targets", "method", "metric"])
    keys = summary[["targets", "method"]].drop_duplicates().itertuples(index=False)
    rows = [(method, targets, *(text[targets, method, metric] for metric in METRIC_NAMES)) for targets, method in keys]
    table = pd.DataFrame(rows, columns=["method", "targets", *METRIC_NAMES.values()])
    notes = ["A lower optimality gap is better.", *_too_few_seeds(summary)]
    return Section("aggregates", f"{results.envs[0]}, {finalist}: all aggregates", table, notes)


def _too_few_seeds(summary: pd.DataFrame) -> list[str]:
    return [f"No intervals: they need at least {MIN_SEEDS} seeds."] if (summary["seeds"] < MIN_SEEDS).any() else []


def differences_section(results: Results) -> Section:
    """Constrained methods against plain ones and added ones against the six, or else the configurations."""
    table, by_finalist = results.differences, len(results.finalists) > 1
    if by_finalist:
        table, keys = table[table["config"] != table["versus_config"]], ["method", "config", "versus_config"]
    else:
        constrained = table["method"].isin(PAPER_METHODS[3:]) & table["versus"].isin(PAPER_METHODS[:3])
        added = ~table["method"].isin([*PAPER_METHODS, *REFERENCES]) & table["versus"].isin(PAPER_METHODS)
        table, keys = table[constrained | added], ["method", "versus"]
    columns = {
        "comparison": [
            f"{key[0]}: {key[1]} over {key[2]}" if by_finalist else " over ".join(key)
            for key in table[keys].drop_duplicates().itertuples(index=False)
        ]
    }
    for metric, heading, sign in (("iqm", "IQM gain", "+"), (IMPROVEMENT, "P(better)", "")):
        for targets in table["targets"].unique():
            columns[f"{heading}, {targets}"] = list(
                _estimates(table[(table["metric"] == metric) & (table["targets"] == targets)], keys, sign).values()
            )
    notes = [
        "Agents with the same seeds are paired. Each interval holds on its own, with no correction for their number.",
        *(too_few := _too_few_seeds(results.summary.query("role == 'reported'"))),
    ]
    if not too_few and table.loc[table["metric"].isin(["iqm", IMPROVEMENT]), "low"].isna().any():
        notes.append(f"No interval where {NO_SPREAD}.")
    return Section(
        "differences", f"{results.envs[0]}: differences and probability of improvement", pd.DataFrame(columns), notes
    )

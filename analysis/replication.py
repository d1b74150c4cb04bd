"""Redraws the figures of docs/replication.md from analysis/data, and prints its tables."""

import sys
from dataclasses import fields
from pathlib import Path

import pandas as pd
from claims import Agents, verdict

from cgpi_ray import differences
from cgpi_ray.envs.tasks import target_tasks, task_columns
from cgpi_ray.evaluation.methods import PAPER_METHODS
from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.report.estimates import estimate_text
from cgpi_ray.report.figures import training as training_figures
from cgpi_ray.report.figures import transfer as transfer_figures
from cgpi_ray.report.figures.style import figure_style
from cgpi_ray.report.headline import finding
from cgpi_ray.study.results import Results

HERE = Path(__file__).parent
FIGURES = Path(sys.argv[1]) if sys.argv[1:] else HERE.parent / "docs/images/replication"
ENVS = {"reacher": 4, "scavenger-2": 2, "scavenger-4": 4}
# As two configurations of one algorithm, plain and constrained training are compared under every method.
RETURNS, CURVES = (
    pd.read_parquet(HERE / f"data/{name}.parquet").assign(role="reported", algorithm="usfa")
    for name in ("returns", "curves")
)


def scored(env, configs):
    """As a sweep scores them: the final returns of these configurations set the scale."""
    returns, curves = (table[(table["env"] == env) & table["config"].isin(configs)] for table in (RETURNS, CURVES))
    returns = returns[returns["seed"].isin(returns.loc[returns["config"] == configs[-1], "seed"])]
    targets = target_tasks("cube", ENVS[env])
    returns = returns.join(pd.DataFrame(targets, columns=task_columns(ENVS[env])), on="task").astype(
        {"episode_return": float}
    )
    returns = returns.sort_values("config", key=lambda names: names.map(configs.index), kind="stable")
    final = returns["steps"] == returns["steps"].max()
    in_order = returns[final].sort_values("method", key=lambda names: ~names.isin(PAPER_METHODS), kind="stable")
    tables = score_tables(targets, in_order, [returns[~final]]) | {"curves": curves}
    return Results.joined({env: {field.name: pd.DataFrame() for field in fields(Results)} | tables})


def draw(name, *drawings):
    FIGURES.mkdir(parents=True, exist_ok=True)
    for drawing in drawings:
        drawing.figure.savefig(FIGURES / f"{name}-{drawing.name}.png", dpi=100)


def print_table(heading, columns):
    table = pd.DataFrame(columns).reset_index(names=heading)
    print(
        "",
        *(f"| {' | '.join(row)} |" for row in [table.columns, ["---"] * table.shape[1], *table.to_numpy()]),
        sep="\n",
    )


def texts(table, key, sign=""):
    return {row[key]: estimate_text(row["value"], row["low"], row["high"], sign) for _, row in table.iterrows()}


plain, both = {env: scored(env, ["plain"]) for env in ENVS}, scored("scavenger-4", ["plain", "constrained"])
with figure_style():
    for env, results in plain.items():
        by_finalist = (
            transfer_figures.profiles,
            transfer_figures.gains,
            transfer_figures.bounding,
            transfer_figures.over_training,
        )
        draw(env, transfer_figures.aggregates(results), training_figures.learning_curves(results))
        draw(env, *(figure(results, *results.finalists) for figure in by_finalist))
    draw("constrained", transfer_figures.aggregates(both))

IQM = "targets == 'all' and metric == 'iqm'"
agents = {env: Agents(results.agent_scores) for env, results in plain.items()}
print("Seeds:", {env: each.seeds for env, each in agents.items()}, "constrained:", both.summary["seeds"].iloc[0])
print("", *(finding(results) for results in [*plain.values(), both]), sep="\n")
print_table("IQM, all targets", {env: texts(results.summary.query(IQM), "method") for env, results in plain.items()})
estimates = {env: {claim: each.estimate(test) for claim, test in each.claims().items()} for env, each in agents.items()}
print_table(
    "Claim",
    {
        env: {claim: f"{verdict(*each)}, {estimate_text(*each, '+')}" for claim, each in own.items()}
        for env, own in estimates.items()
    },
)
print_table(
    "IQM gain of CGPI-blend",
    {
        env: {
            "the best of the six": (best := each.best_of_six()),
            "gain over it": estimate_text(*each.estimate(each.gain("CGPI-blend", best)), "+"),
        }
        for env, each in agents.items()
    },
)
stratified = {
    env: differences(results.agent_scores.dropna(subset="score"), [("CGPI-T", "GPI-S")], "stratified").query(
        "metric == 'iqm'"
    )
    for env, results in plain.items()
}
print_table("CGPI-T's gain, stratified, over", {env: texts(table, "versus", "+") for env, table in stratified.items()})
gains = both.differences.query(f"{IQM} and config != versus_config")
print_table("Method", {"IQM gain from constrained training": texts(gains, "method", "+")})
print(
    "\nMean final source return:",
    CURVES[CURVES["steps"] == CURVES["steps"].max()]
    .groupby(["env", "config"])["source_return"]
    .mean()
    .round(1)
    .to_dict(),
)

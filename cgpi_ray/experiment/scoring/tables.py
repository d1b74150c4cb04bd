"""A request's tables, computed from the runs that it asked for and from nothing else."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import read_provenance
from cgpi_ray.study.request import Evaluation, Trial
from cgpi_ray.study.results import Outcome, Results, curve_rows, source_score
from cgpi_ray.study.runs import Curve, RunFiles

_WHO = ["config", "role", "seed"]


def tabulate(folder: Folder, outcomes: Sequence[Outcome]) -> Results:
    return Results.joined({outcome.arm.name: _tables(folder, outcome) for outcome in outcomes})


def _tables(folder: Folder, outcome: Outcome) -> dict[str, pd.DataFrame]:
    targets, origins = np.array(outcome.arm.targets), []

    def returns_of(trial: Trial, evaluation: Evaluation) -> pd.DataFrame:
        episodes = len(evaluation.methods) * (len(targets) if trial.task is None else 1) * evaluation.episodes
        returns = RunFiles(folder, trial.run).returns(evaluation.step, evaluation.key, episodes)
        origins.append(
            (trial.config, trial.role, trial.run.seed, "evaluation", evaluation.step, returns.attrs.pop("origin"))
        )
        task = np.arange(len(returns)) // evaluation.episodes % len(targets) if trial.task is None else trial.task
        return returns.assign(
            config=trial.config, role=trial.role, seed=trial.run.seed, steps=evaluation.step, task=task
        )

    def is_final(trial: Trial, evaluation: Evaluation) -> bool:
        return trial.role != "tuning" and evaluation.step == trial.steps

    final = pd.concat([returns_of(*pair) for pair in outcome.evaluated if is_final(*pair)], ignore_index=True)
    others = _in_blocks(returns_of(*pair) for pair in outcome.evaluated if not is_final(*pair))
    tables = score_tables(targets, _with_specialists(final), others, harsh=not outcome.arm.learns_features)

    agents, points, learned = [], [], list[dict[str, float]]()
    for trial in outcome.trials:
        curve, who = RunFiles(folder, trial.run).curve(trial.steps), (trial.config, trial.role, trial.run.seed)
        rows = list(curve_rows(curve))
        points += [(*who, *row) for row in rows]
        learned += _feature_rows(curve)
        final, score = (rows[-1][1], source_score(curve)) if trial.steps in curve else (np.nan, np.nan)
        agents.append((*who, trial.steps, trial.run.key, final, score, outcome.failures.get(trial.place, "")))
        stretches = groupby(curve.items(), key=lambda item: item[1]["origin"])
        origins += [(*who, "training", max(dict(stretch)), origin) for origin, stretch in stretches]
    provenance = pd.DataFrame(origins, columns=[*_WHO, "work", "steps", "origin"])
    known = pd.DataFrame.from_dict(
        {key: read_provenance(folder, key) for key in provenance["origin"].unique()}, orient="index"
    )
    return tables | {
        "ranking": outcome.ranking,
        "agents": pd.DataFrame(agents, columns=[*_WHO, "steps", "run", "source_return", "source_score", "failure"]),
        "curves": pd.DataFrame(points, columns=[*_WHO, "steps", "source_return", "loss"]).join(pd.DataFrame(learned)),
        "provenance": provenance.join(known, on="origin").drop(columns="origin"),
    }


def _with_specialists(final: pd.DataFrame) -> pd.DataFrame:
    """Together, one seed's specialists count as one more method of each reported configuration."""
    reported, specialists = (final[final["role"] == role] for role in ("reported", "specialist"))
    finalists = [specialists.assign(config=config, role="reported") for config in reported["config"].unique()]
    return pd.concat([reported, *finalists], ignore_index=True)


def _feature_rows(curve: Curve) -> Iterator[dict[str, float]]:
    """The diagnostics of learned features. Those of the reward cover the minibatches since the point before."""
    before = np.zeros(3)
    for point in curve.values():
        if "reward_totals" in point:
            count, *totals = np.array(point["reward_totals"]) - before
            before = np.array(point["reward_totals"])
            shares = dict(zip(("reward_loss", "below_floor"), np.divide(totals, count or np.nan), strict=True))
            yield shares | {f"singular_value{index}": value for index, value in enumerate(point["singular_values"])}


def _in_blocks(tables: Iterator[pd.DataFrame], rows: int = 200_000) -> Iterator[pd.DataFrame]:
    """Large enough that pandas' cost per call vanishes, and small enough that memory ignores the sweep's size."""
    block, size = [], 0
    for table in tables:
        block.append(table)
        size += len(table)
        if size >= rows:
            yield pd.concat(block, ignore_index=True)
            block, size = [], 0
    if block:
        yield pd.concat(block, ignore_index=True)

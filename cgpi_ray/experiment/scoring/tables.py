"""A request's tables, computed from the runs that it asked for and from nothing else."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import read_provenance
from cgpi_ray.study.request import Evaluation, Trial
from cgpi_ray.study.results import Outcome, Results
from cgpi_ray.study.runs.curves import curve_rows, source_score
from cgpi_ray.study.runs.files import RunFiles


def tabulate(folder: Folder, outcomes: Sequence[Outcome]) -> Results:
    envs = dict.fromkeys(outcome.arm.name for outcome in outcomes)
    return Results.joined({env: _tables(folder, [each for each in outcomes if each.arm.name == env]) for env in envs})


def _who(trial: Trial) -> dict[str, Any]:
    return {"algorithm": trial.algorithm, "config": trial.config.label, "role": trial.role, "seed": trial.run.seed}


def _tables(folder: Folder, outcomes: list[Outcome]) -> dict[str, pd.DataFrame]:
    """For the algorithms on one environment, which share its scale."""
    suite, origins = outcomes[0].arm, []

    def returns_of(trial: Trial, evaluation: Evaluation) -> pd.DataFrame:
        episodes = len(evaluation.methods) * len(trial.targets) * evaluation.episodes
        returns = RunFiles(folder, trial.run).returns(evaluation.step, evaluation.key, episodes)
        origin = returns.attrs.pop("origin")
        origins.append(_who(trial) | {"work": "evaluation", "steps": evaluation.step, "origin": origin})
        task = trial.config.task
        tasks = np.arange(len(returns)) // evaluation.episodes % len(suite.targets) if task is None else task
        return returns.assign(**_who(trial), steps=evaluation.step, task=tasks)

    def is_final(trial: Trial, evaluation: Evaluation) -> bool:
        return trial.role != "tuning" and evaluation.step == trial.steps

    final = pd.concat(
        [_with_specialists([returns_of(*pair) for pair in each.evaluated if is_final(*pair)]) for each in outcomes],
        ignore_index=True,
    )
    others = _in_blocks(returns_of(*pair) for each in outcomes for pair in each.evaluated if not is_final(*pair))
    own_methods = {trial.place[1:3]: each.arm.algorithm.method for each in outcomes for trial in each.trials}
    tables = score_tables(
        np.array(suite.targets), final, others, harsh=not suite.learns_features, own_methods=own_methods
    )

    agents, points = [], []
    for outcome, trial in ((each, trial) for each in outcomes for trial in each.trials):
        curve, who = RunFiles(folder, trial.run).curve(trial.steps), _who(trial)
        points += [who | row for row in curve_rows(curve)]
        is_trained = trial.steps in curve
        agents.append(
            who
            | {
                "steps": trial.steps,
                "run": trial.run.key,
                "source_return": points[-1]["source_return"] if is_trained else np.nan,
                "source_score": source_score(curve) if is_trained else np.nan,
                "failure": outcome.failures.get(trial.place, ""),
                "own_method": outcome.arm.algorithm.method,
                "config_values": trial.config_values,
            }
        )
        stretches = groupby(curve.items(), key=lambda item: item[1]["origin"])
        origins += [
            who | {"work": "training", "steps": max(dict(part)), "origin": origin} for origin, part in stretches
        ]
    provenance = pd.DataFrame(origins)
    known = {key: read_provenance(folder, key) for key in provenance["origin"].unique()}
    return tables | {
        "ranking": pd.concat([each.ranking for each in outcomes], ignore_index=True),
        "agents": pd.DataFrame(agents),
        "curves": pd.DataFrame(points),
        "provenance": provenance.join(pd.DataFrame.from_dict(known, orient="index"), on="origin").drop(
            columns="origin"
        ),
    }


def _with_specialists(returns: list[pd.DataFrame]) -> pd.DataFrame:
    """Together, one seed's specialists count as one more method of each reported configuration of their arm."""
    final = pd.concat(returns, ignore_index=True)
    reported, specialists = (final[final["role"] == role] for role in ("reported", "specialist"))
    finalists = reported[["algorithm", "config", "role"]].drop_duplicates().to_dict("records")
    return pd.concat([reported, *(specialists.assign(**finalist) for finalist in finalists)], ignore_index=True)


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

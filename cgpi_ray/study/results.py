"""A request's tables, computed from the runs that it asked for and from nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from cgpi_ray.envs.tasks import is_harsh, task_columns
from cgpi_ray.stats.aggregates import aggregate
from cgpi_ray.stats.normalisation import normalised, scale_of
from cgpi_ray.study.files import csv_bytes
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Entry, Problem
from cgpi_ray.study.runs import Curve, RunFiles
from cgpi_ray.transfer.methods import SHARES

_LAST_EVALUATIONS = 5
_SUMMARY_COLUMNS = ["env", "config", "role", "seeds", "targets", "method", "metric", "value", "low", "high"]


def source_score(curve: Curve) -> float:
    """The mean source return over the last five evaluations, of those in the run's second half."""
    late = [point["source_returns"] for step, point in curve.items() if 2 * step > max(curve)]
    return float(np.mean(late[-_LAST_EVALUATIONS:]))


def curve_rows(curve: Curve) -> Iterator[tuple[int, float, float]]:
    """Step, mean source return, and mean loss since the point before (NaN until learning starts)."""
    updates, total = 0, 0.0
    for step, point in curve.items():
        loss = (point["total_loss"] - total) / (point["updates"] - updates) if point["updates"] > updates else np.nan
        yield step, float(np.mean(point["source_returns"])), loss
        updates, total = point["updates"], point["total_loss"]


@dataclass(frozen=True)
class Outcome:
    """What the search on one problem came to."""

    problem: Problem
    ranking: pd.DataFrame
    """Best first: rank, config, steps, source_score, failure."""
    entries: Sequence[Entry]
    """Each agent at the furthest step that the request took it to."""
    failures: Mapping[tuple[str, str, int], str]
    """By `Entry.place`."""
    evaluated: Sequence[Entry]


@dataclass(frozen=True)
class Results:
    """Each table is stored as NAME.csv; docs/study.md lists the columns."""

    scores: pd.DataFrame
    summary: pd.DataFrame
    ranking: pd.DataFrame
    agents: pd.DataFrame
    agent_scores: pd.DataFrame
    scale: pd.DataFrame
    curves: pd.DataFrame

    @classmethod
    def of(cls, folder: Folder, outcomes: Sequence[Outcome], episodes: int) -> "Results":
        parts = [_tables(folder, outcome, episodes) for outcome in outcomes]
        # The widest environment's tables have every w column, in the right place.
        widest = parts[int(np.argmax([len(outcome.problem.sources[0]) for outcome in outcomes]))]
        return cls(
            **{
                name: pd.concat([part[name] for part in parts], ignore_index=True)[table.columns]
                for name, table in widest.items()
            }
        )

    def files(self) -> dict[str, bytes]:
        return {f"{field.name}.csv": csv_bytes(getattr(self, field.name)) for field in fields(self)}


def _tables(folder: Folder, outcome: Outcome, episodes: int) -> dict[str, pd.DataFrame]:
    problem = outcome.problem
    targets = np.array(problem.targets)
    tasks = pd.DataFrame(targets, columns=task_columns(targets.shape[1])).assign(harsh=is_harsh(targets))
    evaluation = problem.evaluation_key(episodes)

    def returns_of(entry: Entry) -> pd.DataFrame:
        returns = RunFiles(folder, entry.run).returns(entry.steps, evaluation)
        task = np.arange(len(returns)) // episodes % len(targets)
        return returns.assign(config=entry.config, role=entry.role, seed=entry.run.seed, steps=entry.steps, task=task)

    def per_target(returns: pd.DataFrame) -> pd.DataFrame:
        groups = returns.assign(score=normalised(returns, scale)).groupby(
            ["config", "role", "seed", "method", "task"], sort=False
        )
        return groups[["episode_return", "score", *SHARES]].mean().reset_index()

    pool = pd.concat([returns_of(entry) for entry in outcome.evaluated if entry.role == "reported"], ignore_index=True)
    scale = scale_of(pool)
    tuning = [per_target(returns_of(entry)) for entry in outcome.evaluated if entry.role == "tuning"]
    agent_scores = pd.concat([per_target(pool), *tuning], ignore_index=True).join(tasks, on="task")
    w = task_columns(targets.shape[1])
    tables = {
        "scores": pool.assign(score=normalised(pool, scale))[
            ["config", "seed", "steps", "method", *w, "episode", "episode_return", "score", *SHARES]
        ],
        "summary": _summary(agent_scores),
        "ranking": outcome.ranking,
        "agent_scores": agent_scores[
            ["config", "role", "seed", "method", "task", *w, "harsh", "episode_return", "score", *SHARES]
        ],
        "scale": tasks.join(scale).reset_index(names="task"),
        **_training_tables(folder, outcome),
    }
    return {
        name: table.assign(env=problem.name)[["env", *table.columns.drop("env", errors="ignore")]]
        for name, table in tables.items()
    }


def _summary(agent_scores: pd.DataFrame) -> pd.DataFrame:
    parts = []
    for (config, role), scores in agent_scores.dropna(subset="score").groupby(["config", "role"], sort=False):
        for targets, chosen in (("all", scores), ("harsh", scores[scores["harsh"]])):
            if len(chosen):
                parts.append(
                    aggregate(chosen).assign(config=config, role=role, seeds=scores["seed"].nunique(), targets=targets)
                )
    return (pd.concat(parts) if parts else pd.DataFrame()).reindex(columns=_SUMMARY_COLUMNS)


def _training_tables(folder: Folder, outcome: Outcome) -> dict[str, pd.DataFrame]:
    agents, points = [], []
    for entry in outcome.entries:
        curve, failure = RunFiles(folder, entry.run).curve(entry.steps), outcome.failures.get(entry.place, "")
        rows, who = list(curve_rows(curve)), (entry.config, entry.role, entry.run.seed)
        points += [(*who, *row) for row in rows]
        final, score = (rows[-1][1], source_score(curve)) if entry.steps in curve else (np.nan, np.nan)
        agents.append((*who, entry.steps, entry.run.key, final, score, failure))
    who_columns = ["config", "role", "seed"]
    return {
        "agents": pd.DataFrame(
            agents, columns=[*who_columns, "steps", "run", "source_return", "source_score", "failure"]
        ),
        "curves": pd.DataFrame(points, columns=[*who_columns, "steps", "source_return", "loss"]),
    }

"""A request's tables, computed from the runs that it asked for and from nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from cgpi_ray.study.files import csv_bytes, parse_csv
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.origin import read_origin
from cgpi_ray.study.request import Entry, Evaluation, Place, Problem
from cgpi_ray.study.runs import Curve, RunFiles
from cgpi_ray.study.scoring import score_tables

_LAST_EVALUATIONS = 5
_WHO = ["config", "role", "seed"]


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
    entries: Sequence[Entry]
    """Each agent at the furthest step that the request took it to."""
    failures: Mapping[Place, str]
    evaluated: Sequence[tuple[Entry, Evaluation]]


@dataclass(frozen=True)
class Results:
    """Each table is stored as NAME.csv; docs/study.md lists the columns."""

    scores: pd.DataFrame
    agent_scores: pd.DataFrame
    summary: pd.DataFrame
    differences: pd.DataFrame
    transfer: pd.DataFrame
    scale: pd.DataFrame
    ranking: pd.DataFrame
    agents: pd.DataFrame
    curves: pd.DataFrame
    provenance: pd.DataFrame

    @classmethod
    def of(cls, folder: Folder, outcomes: Sequence[Outcome]) -> "Results":
        return cls.joined({outcome.problem.name: _tables(folder, outcome) for outcome in outcomes})

    @classmethod
    def joined(cls, envs: Mapping[str, Mapping[str, pd.DataFrame]]) -> "Results":
        def table(name: str) -> pd.DataFrame:
            parts = [tables[name].assign(env=env) for env, tables in envs.items()]
            # The widest environment's table has every w column, in the right place.
            columns = max((part.columns.drop("env") for part in parts), key=len)
            return pd.concat(parts, ignore_index=True)[["env", *columns]]

        return cls(**{field.name: table(field.name) for field in fields(cls)})

    @classmethod
    def read(cls, directory: Path) -> "Results":
        """From a folder of tables, as they are. `Study.results` checks a study's against their hashes."""
        return cls.parsed({name: (directory / name).read_bytes() for name in cls.file_names()})

    @classmethod
    def parsed(cls, files: Mapping[str, bytes]) -> "Results":
        """The inverse of `files`."""
        return cls(*(parse_csv(files[name]) for name in cls.file_names()))

    @classmethod
    def file_names(cls) -> list[str]:
        return [f"{field.name}.csv" for field in fields(cls)]

    def files(self) -> dict[str, bytes]:
        return dict(zip(self.file_names(), map(csv_bytes, vars(self).values()), strict=True))

    @property
    def envs(self) -> list[str]:
        return self.scale["env"].unique().tolist()

    @property
    def arms(self) -> list[str]:
        """The configurations that are reported. In a sweep, the winner comes last."""
        return self.agent_scores.loc[self.agent_scores["role"] == "reported", "config"].unique().tolist()

    @property
    def methods(self) -> list[str]:
        return self.summary.loc[self.summary["role"] == "reported", "method"].unique().tolist()

    @property
    def task_columns(self) -> list[str]:
        return self.scale.filter(regex=r"^w\d+$").dropna(axis="columns").columns.tolist()

    def of_arm(self, name: str, arm: str) -> pd.DataFrame:
        table = getattr(self, name)
        return table[(table["config"] == arm) & (table["role"] == "reported")]

    def methods_of(self, arm: str) -> list[str]:
        return self.of_arm("agent_scores", arm)["method"].unique().tolist()

    def on(self, env: str) -> "Results":
        return Results(**{name: table[table["env"] == env] for name, table in vars(self).items()})


def _tables(folder: Folder, outcome: Outcome) -> dict[str, pd.DataFrame]:
    targets, origins = np.array(outcome.problem.targets), []

    def returns_of(entry: Entry, evaluation: Evaluation) -> pd.DataFrame:
        episodes = len(evaluation.methods) * (len(targets) if entry.task is None else 1) * evaluation.episodes
        returns = RunFiles(folder, entry.run).returns(evaluation.step, evaluation.key, episodes)
        origins.append(
            (entry.config, entry.role, entry.run.seed, "evaluation", evaluation.step, returns.attrs.pop("origin"))
        )
        task = np.arange(len(returns)) // evaluation.episodes % len(targets) if entry.task is None else entry.task
        return returns.assign(
            config=entry.config, role=entry.role, seed=entry.run.seed, steps=evaluation.step, task=task
        )

    def is_final(entry: Entry, evaluation: Evaluation) -> bool:
        return entry.role != "tuning" and evaluation.step == entry.steps

    final = pd.concat([returns_of(*pair) for pair in outcome.evaluated if is_final(*pair)], ignore_index=True)
    others = _in_blocks(returns_of(*pair) for pair in outcome.evaluated if not is_final(*pair))
    tables = score_tables(targets, _with_specialists(final), others, harsh=not outcome.problem.learns_features)

    agents, points, learned = [], [], list[dict[str, float]]()
    for entry in outcome.entries:
        curve, who = RunFiles(folder, entry.run).curve(entry.steps), (entry.config, entry.role, entry.run.seed)
        rows = list(curve_rows(curve))
        points += [(*who, *row) for row in rows]
        learned += _feature_rows(curve)
        final, score = (rows[-1][1], source_score(curve)) if entry.steps in curve else (np.nan, np.nan)
        agents.append((*who, entry.steps, entry.run.key, final, score, outcome.failures.get(entry.place, "")))
        stretches = groupby(curve.items(), key=lambda item: item[1]["origin"])
        origins += [(*who, "training", max(dict(stretch)), origin) for origin, stretch in stretches]
    provenance = pd.DataFrame(origins, columns=[*_WHO, "work", "steps", "origin"])
    known = pd.DataFrame.from_dict(
        {key: read_origin(folder, key) for key in provenance["origin"].unique()}, orient="index"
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
    arms = [specialists.assign(config=config, role="reported") for config in reported["config"].unique()]
    return pd.concat([reported, *arms], ignore_index=True)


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

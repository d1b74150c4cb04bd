"""A request's tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd

from cgpi_ray.study.files import csv_bytes, parse_csv
from cgpi_ray.study.request import Arm, Evaluation, Place, Trial
from cgpi_ray.study.runs import Curve

_LAST_EVALUATIONS = 5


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

    arm: Arm
    ranking: pd.DataFrame
    trials: Sequence[Trial]
    """Each agent at the furthest step that the request took it to."""
    failures: Mapping[Place, str]
    evaluated: Sequence[tuple[Trial, Evaluation]]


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
    def finalists(self) -> list[str]:
        """The configurations that are reported. In a sweep, the winner comes last."""
        return self.agent_scores.loc[self.agent_scores["role"] == "reported", "config"].unique().tolist()

    @property
    def methods(self) -> list[str]:
        return self.summary.loc[self.summary["role"] == "reported", "method"].unique().tolist()

    @property
    def task_columns(self) -> list[str]:
        return self.scale.filter(regex=r"^w\d+$").dropna(axis="columns").columns.tolist()

    def of_finalist(self, name: str, finalist: str) -> pd.DataFrame:
        table = getattr(self, name)
        return table[(table["config"] == finalist) & (table["role"] == "reported")]

    def methods_of(self, finalist: str) -> list[str]:
        return self.of_finalist("agent_scores", finalist)["method"].unique().tolist()

    def on(self, env: str) -> "Results":
        return Results(**{name: table[table["env"] == env] for name, table in vars(self).items()})

"""A request's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cgpi_ray.study.arm import Arm
from cgpi_ray.study.files import csv_bytes, parse_csv
from cgpi_ray.study.migrations import upgraded_table
from cgpi_ray.study.request import Evaluation, Place, Trial


class Finalist(NamedTuple):
    """An algorithm in the configuration that is reported."""

    algorithm: str
    config: str


@dataclass(frozen=True)
class Outcome:
    """What the search on one arm came to."""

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
            widest = sorted(parts, key=lambda part: -len(part.columns))
            columns = dict.fromkeys(["env", *(column for part in widest for column in part)])
            return pd.concat(parts, ignore_index=True)[list(columns)]

        return cls(**{field.name: table(field.name) for field in fields(cls)})

    @classmethod
    def read(cls, directory: Path) -> "Results":
        """From a folder of tables, as they are. `Study.results` checks a study's against their hashes."""
        return cls.parsed({name: (directory / name).read_bytes() for name in cls.file_names()})

    @classmethod
    def parsed(cls, files: Mapping[str, bytes]) -> "Results":
        """The inverse of `files`."""
        return cls(*(parse_table(field.name, files[f"{field.name}.csv"]) for field in fields(cls)))

    @classmethod
    def file_names(cls) -> list[str]:
        return [f"{field.name}.csv" for field in fields(cls)]

    def files(self) -> dict[str, bytes]:
        return dict(zip(self.file_names(), map(csv_bytes, vars(self).values()), strict=True))

    @property
    def envs(self) -> list[str]:
        return self.scale["env"].unique().tolist()

    @property
    def finalists(self) -> list[Finalist]:
        """In the order in which the sweep names the algorithms. A plain twin comes before its constrained winner."""
        reported = self.agent_scores.loc[self.agent_scores["role"] == "reported", list(Finalist._fields)]
        return list(map(Finalist._make, reported.drop_duplicates().itertuples(index=False)))

    def own_method(self, finalist: Finalist) -> str:
        return self.of_finalist("agents", finalist)["own_method"].iloc[0]

    @property
    def methods(self) -> list[str]:
        return self.summary.loc[self.summary["role"] == "reported", "method"].unique().tolist()

    @property
    def task_columns(self) -> list[str]:
        return self.scale.filter(regex=r"^w\d+$").dropna(axis="columns").columns.tolist()

    def of_finalist(self, name: str, finalist: Finalist) -> pd.DataFrame:
        table = getattr(self, name)
        is_its = (table["algorithm"] == finalist.algorithm) & (table["config"] == finalist.config)
        return table[is_its & (table["role"] == "reported")]

    def methods_of(self, finalist: Finalist) -> list[str]:
        return self.of_finalist("agent_scores", finalist)["method"].unique().tolist()

    def on(self, env: str) -> "Results":
        return Results(**{name: table[table["env"] == env] for name, table in vars(self).items()})


def parse_table(name: str, data: bytes) -> pd.DataFrame:
    return upgraded_table(name, parse_csv(data))

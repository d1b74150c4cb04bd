"""`Study`: a finished sweep, read from Python."""

import json
import os
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cgpi_ray.settings.errors import UsageError, unknown
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import RequestFiles
from cgpi_ray.study.runs import Run, RunFiles

if TYPE_CHECKING:
    from cgpi_ray.usfa.agent import Agent


class Study:
    """The results of one request: the latest to finish, or the one whose key is given. It never writes."""

    def __init__(self, path: str | os.PathLike[str], request: str | None = None) -> None:
        self._folder = Folder(path)
        self.path = self._folder.path
        if not self._folder.manifest:
            raise UsageError(f"there is no study at {self.path}")
        if request is not None and request not in self.requests:
            raise unknown("request", request, self.requests)
        self._files = RequestFiles(self._folder, request) if request else RequestFiles.latest(self._folder)
        self.request = self._files.key

    @property
    def requests(self) -> list[str]:
        """The keys of all finished requests."""
        return [files.key for files in RequestFiles.finished(self._folder)]

    def _table(self, name: str) -> pd.DataFrame:
        text = dict.fromkeys(["env", "config", "run", "failure"], str)
        return pd.read_csv(self._files.path / f"{name}.csv", dtype=text)

    @property
    def scores(self) -> pd.DataFrame:
        """One row an episode of the reported agents."""
        return self._table("scores")

    @property
    def agent_scores(self) -> pd.DataFrame:
        """One row an agent, method and target: what `aggregate` takes."""
        return self._table("agent_scores")

    @property
    def summary(self) -> pd.DataFrame:
        """Aggregates with their intervals."""
        return self._table("summary")

    @property
    def ranking(self) -> pd.DataFrame:
        """Configurations by source score, best first."""
        return self._table("ranking")

    @property
    def curves(self) -> pd.DataFrame:
        """Source return and loss along every run."""
        return self._table("curves")

    @property
    def agents(self) -> pd.DataFrame:
        """One row an agent."""
        return self._table("agents")

    def agent(
        self, seed: int = 0, *, config: str | None = None, env: str | None = None, steps: int | None = None
    ) -> "Agent":
        """A stored agent, at its last step by default. `config` and `env` are needed where several share the seed."""
        from cgpi_ray.usfa.agent import Agent  # loads torch

        rows = self.agents
        for column, wanted in (("env", env), ("config", config), ("seed", seed)):
            if wanted is not None:
                if not (rows[column] == wanted).any():
                    raise unknown(column, wanted, rows[column].astype(str).unique())
                rows = rows[rows[column] == wanted]
        for column in ("env", "config"):
            if rows[column].nunique() > 1:
                raise UsageError(
                    f"several agents have seed {seed}; give {column}= one of {', '.join(rows[column].unique())}"
                )
        row = rows.iloc[0]
        run = Run.of(json.loads((self.path / "runs" / row["run"] / "run.json").read_bytes()))
        files, step = RunFiles(self._folder, run), int(row["steps"]) if steps is None else steps
        if not files.has_weights(step):
            raise UsageError(f"no weights are kept at steps={step}; choose from {files.weight_steps()}")
        return Agent(files.weights(step), np.array(run.sources), run.hyperparameters)

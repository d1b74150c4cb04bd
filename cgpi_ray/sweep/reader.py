"""`Study`: a finished sweep, read from Python."""

import os
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cgpi_ray.settings.errors import UsageError, unknown
from cgpi_ray.study.files import read_csv
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Entry
from cgpi_ray.study.runs import RunFiles
from cgpi_ray.usfa.networks import Network, configured

if TYPE_CHECKING:
    from cgpi_ray.usfa.agent import Agent


class _Table:
    """The request's NAME.csv as a DataFrame."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, study: "Study | None", owner: type) -> pd.DataFrame:
        return self if study is None else read_csv(study.files.path / f"{self._name}.csv")


class Study:
    """The results of one request: the latest to finish, or the one whose key is given. It never writes."""

    scores = _Table()
    agent_scores = _Table()
    summary = _Table()
    differences = _Table()
    transfer = _Table()
    scale = _Table()
    ranking = _Table()
    agents = _Table()
    curves = _Table()
    provenance = _Table()

    def __init__(self, path: str | os.PathLike[str], request: str | None = None) -> None:
        self.files = RequestFiles.finished(Folder.existing(path), request)
        self.path, self.request = self.files.folder.path, self.files.key

    @property
    def requests(self) -> list[str]:
        """The keys of all finished requests."""
        return [files.key for files in RequestFiles.all(self.files.folder) if files.is_finished]

    def entry(self, seed: int, config: str | None, env: str | None) -> Entry:
        rows = self.agents
        rows = rows[rows["role"] != "specialist"] if config is None else rows
        for column, wanted in (("env", env), ("config", config), ("seed", seed)):
            if wanted is not None:
                if not (rows[column] == wanted).any():
                    raise unknown(column, wanted, rows[column].astype(str).unique())
                rows = rows[rows[column] == wanted]
        for column in ("env", "config"):
            if rows[column].nunique() > 1:
                raise UsageError(
                    f"several agents have seed {seed}; choose {column} from {', '.join(rows[column].unique())}"
                )
        return self.files.request().entry_of(next(rows.itertuples()))

    def agent(
        self,
        seed: int = 0,
        *,
        config: str | None = None,
        env: str | None = None,
        steps: int | None = None,
        network: Network | str | None = None,
    ) -> "Agent":
        """A stored agent, at its last step by default. `config` and `env` are needed where several share the seed.

        `network` is needed if the user's own is no longer where the sweep found it.
        """
        from cgpi_ray.usfa.agent import Agent  # loads torch

        entry = self.entry(seed, config, env)
        files, step = RunFiles(self.files.folder, entry.run), entry.steps if steps is None else steps
        if not files.has_weights(step):
            raise UsageError(f"no weights are kept at steps={step}; choose from {files.weight_steps()}")
        run = entry.run
        code = self.files.request().whereabouts.network_of(run.network, network, "give it as network=")
        *earlier, weights = files.late_weights(step)
        built = configured(run.network, code, run.hyperparameters)
        return Agent(weights, np.array(run.sources), run.hyperparameters, built, earlier)

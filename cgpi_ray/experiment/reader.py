"""`Study`: a finished sweep, read from Python."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from cgpi_ray.algorithms.choice import agent_spec
from cgpi_ray.algorithms.networks.kinds import Network
from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.rebuild import rebuilt_results
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Trial
from cgpi_ray.study.results import Results, parse_table
from cgpi_ray.study.runs.files import RunFiles
from cgpi_ray.usercode.imports import ignoring_study_code

if TYPE_CHECKING:
    from cgpi_ray.evaluation.agent import Agent


class _Table:
    """The request's NAME.csv as a DataFrame."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, study: "Study | None", owner: type) -> pd.DataFrame:
        if study is None:
            return self
        name = f"{self._name}.csv"
        with ignoring_study_code():
            return parse_table(self._name, study._tables([name])[name])


class Study:
    """The results of one request: the latest to finish, or the one whose key is given.

    It never writes. A table that was edited or removed is rebuilt in memory from the raw returns.
    """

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

    @cached_property
    def _rebuilt(self) -> dict[str, bytes]:
        return rebuilt_results(self.files).files()

    def _tables(self, names: list[str]) -> dict[str, bytes]:
        return self.files.intact(names) or self._rebuilt

    @ignoring_study_code()
    def results(self) -> Results:
        """All the tables together."""
        return Results.parsed(self._tables(Results.file_names()))

    @property
    def requests(self) -> list[str]:
        """The keys of all finished requests."""
        return [files.key for files in RequestFiles.all(self.files.folder) if files.is_finished]

    def trial(self, seed: int, config: str | None, env: str | None, algorithm: str | None = None) -> Trial:
        rows = self.agents
        rows = rows[rows["role"] != "specialist"] if config is None else rows
        for column, wanted in (("env", env), ("algorithm", algorithm), ("config", config), ("seed", seed)):
            if wanted is not None:
                if not (rows[column] == wanted).any():
                    raise unknown(column, wanted, rows[column].astype(str).unique())
                rows = rows[rows[column] == wanted]
        for column in ("env", "algorithm", "config"):
            if rows[column].nunique() > 1:
                raise UsageError(
                    f"several agents have seed {seed}; choose {column} from {', '.join(rows[column].unique())}"
                )
        return self.files.request().trial_of(next(rows.itertuples()))

    def spec_of(self, trial: Trial, code: Any, network: Network | str | None, hints: tuple[str, str]) -> AgentSpec:
        """With the user's code as it was in training. `hints` say how to give an algorithm and a network that moved."""
        record, run = trial.arm.algorithm, trial.run
        if run.is_external:
            raise UsageError(f"{record.name} is an External, of which a study keeps the returns and no weights")
        refs, identities = self.files.request().code_refs, Identities(self.files.folder)
        code, network = refs.algorithm_of(record, code, hints[0]), refs.network_of(run.network, network, hints[1])
        identities.require_algorithm(record, code)
        identities.require_network(run.network, network)
        return agent_spec(code, run.network, network, run.hyperparameters, run.sources)

    @ignoring_study_code()
    def agent(
        self,
        seed: int = 0,
        *,
        algorithm: str | None = None,
        config: str | None = None,
        env: str | None = None,
        steps: int | None = None,
        network: Network | str | None = None,
        code: Any = None,
    ) -> "Agent":
        """A stored agent, at its last step by default. `algorithm`, `config` and `env` choose among those of a seed.

        `network` and `code`, an algorithm's class, are needed if they are no longer where the sweep found them.
        """
        from cgpi_ray.evaluation.agent import Agent  # loads torch

        trial = self.trial(seed, config, env, algorithm)
        spec = self.spec_of(trial, code, network, ("give its class as code=", "give it as network="))
        files, step = RunFiles(self.files.folder, trial.run), trial.steps if steps is None else steps
        if not files.has_weights(step):
            raise UsageError(f"no weights are kept at steps={step}; choose from {files.weight_steps()}")
        return Agent(spec, files.late_weights(step))

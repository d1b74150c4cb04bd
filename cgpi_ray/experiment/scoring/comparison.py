"""Several studies under one normalisation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.errors import UsageError
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.records import Record, are_one_environment
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Results


class Compared(NamedTuple):
    request: Request
    results: Results
    identities: Identities

    def counterpart(self, record: Record) -> Arm | None:
        """One of its arms on that environment."""
        own_records = zip(self.request.arms, self.records, strict=True)
        return next((arm for arm, own in own_records if are_one_environment(own, record)), None)

    @property
    def records(self) -> list[Record]:
        return [self.identities.record_of(arm.env) for arm in self.request.arms]


def compared(studies: Mapping[str, Compared]) -> Results:
    """Each study's reported agents become a configuration named after it, and all of them set the scale."""
    (first_name, first), *_ = studies.items()
    envs = {}
    for name, study in studies.items():
        if reason := _difference(first, study):
            raise UsageError(f"{first_name} and {name} are not comparable: {reason}")
    for arm, *_ in first.request.suites.values():
        record = first.identities.record_of(arm.env)
        targets = np.array(arm.targets)
        w = task_columns(targets.shape[1])
        tasks = pd.DataFrame(targets, columns=w).reset_index(names="task")
        parts = [
            _reported(name, study.results.on(own.name))
            for name, study in studies.items()
            if (own := study.counterpart(record))
        ]
        tables = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}
        reported = tables["scores"].merge(tasks, on=w).assign(role="reported")
        own_methods = tables["agents"].set_index(["algorithm", "config"])["own_method"].to_dict()
        envs[arm.name] = tables | score_tables(
            targets, reported, harsh=not arm.learns_features, own_methods=own_methods
        )
    return Results.joined(envs)


def _reported(study: str, results: Results) -> dict[str, pd.DataFrame]:
    configs = results.scores["config"].unique()
    names = {config: study if len(configs) == 1 else f"{study}: {config}" for config in configs}
    tables = {name: getattr(results, name).query("role == 'reported'") for name in ("agents", "curves", "provenance")}
    tables |= {"scores": results.scores, "ranking": results.ranking[:0]}
    return {name: table.assign(config=table["config"].map(names)) for name, table in tables.items()}


def _difference(first: Compared, other: Compared) -> str | None:
    """Sources, hyperparameters, steps, seeds and cgpi_ray's own code may differ: they are what gets compared."""
    if not all(map(other.counterpart, first.records)) or not all(map(first.counterpart, other.records)):
        names = [", ".join(study.request.suites) for study in (first, other)]
        return (
            f"the environment {names[0]} was edited between them; if it does the same, run the older sweep with --pin"
            if names[0] == names[1]
            else f"they ran on {names[0]} and on {names[1]}"
        )
    fix, episodes = (
        "; `cgpi evaluate` can give them the same",
        [study.request.budget.episodes for study in (first, other)],
    )
    if episodes[0] != episodes[1]:
        return f"they have {episodes[0]} and {episodes[1]} episodes a target{fix}"
    for arm, record in zip(first.request.arms, first.records, strict=True):
        if (theirs := other.counterpart(record)) and sorted(arm.targets) != sorted(theirs.targets):
            return f"their targets on {arm.name} differ{fix}"
    return None

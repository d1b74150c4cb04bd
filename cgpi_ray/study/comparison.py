"""Several studies under one normalisation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.study.request import Problem, Request
from cgpi_ray.study.results import Results
from cgpi_ray.study.scoring import score_tables


def compared(studies: Mapping[str, tuple[Request, Results]]) -> Results:
    """Each study's reported agents become a configuration named after it, and all of them set the scale."""
    (first_name, (first, _)), *_ = studies.items()
    envs = {}
    for name, (request, _) in studies.items():
        if reason := _difference(first, request):
            raise UsageError(f"{first_name} and {name} are not comparable: {reason}")
    for problem in first.problems:
        targets = np.array(problem.targets)
        w = task_columns(targets.shape[1])
        tasks = pd.DataFrame(targets, columns=w).reset_index(names="task")
        parts = [
            _reported(name, results.on(_counterpart(request, problem).name))
            for name, (request, results) in studies.items()
        ]
        tables = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}
        reported = tables["scores"].merge(tasks, on=w).assign(role="reported")
        envs[problem.name] = tables | score_tables(targets, reported, harsh=not problem.learns_features)
    return Results.joined(envs)


def _reported(study: str, results: Results) -> dict[str, pd.DataFrame]:
    configs = results.scores["config"].unique()
    names = {config: study if len(configs) == 1 else f"{study}: {config}" for config in configs}
    tables = {name: getattr(results, name).query("role == 'reported'") for name in ("agents", "curves", "provenance")}
    tables |= {"scores": results.scores, "ranking": results.ranking[:0]}
    return {name: table.assign(config=table["config"].map(names)) for name, table in tables.items()}


def _counterpart(request: Request, problem: Problem) -> Problem:
    return next(other for other in request.problems if other.env == problem.env)


def _difference(first: Request, other: Request) -> str | None:
    """Sources, hyperparameters, steps and seeds may differ: they are what gets compared."""
    ours, theirs = ([problem.env for problem in request.problems] for request in (first, other))
    if any(env not in theirs for env in ours) or any(env not in ours for env in theirs):
        names = [", ".join(problem.name for problem in request.problems) for request in (first, other)]
        return (
            f"the environment {names[0]} was edited between them"
            if names[0] == names[1]
            else f"they ran on {names[0]} and on {names[1]}"
        )
    fix = "; `cgpi evaluate` can give them the same"
    if first.budget.episodes != other.budget.episodes:
        return f"they have {first.budget.episodes} and {other.budget.episodes} episodes a target{fix}"
    for problem in first.problems:
        if sorted(problem.targets) != sorted(_counterpart(other, problem).targets):
            return f"their targets on {problem.name} differ{fix}"
    return None

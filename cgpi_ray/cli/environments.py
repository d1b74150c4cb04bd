"""Finds a stored study's environment again."""

from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.study.request import Problem


def environment_of(problem: Problem, given: str | None) -> Environment:
    """`given` names the environment where the stored name cannot, as for one made by a function."""
    found, missing = [], ""
    for name in filter(None, (problem.name, given)):
        try:
            found.append(Environment(name))
        except UsageError as error:
            missing = f" ({error})" if name == given else ""
    for env in found:
        if env.definition == problem.env:
            return env
    if found:
        raise UsageError(f"env {found[-1].name} no longer behaves as it did when these agents were trained")
    raise UsageError(f"the study does not say how to make {problem.name}; give --env MODULE:FACTORY{missing}")

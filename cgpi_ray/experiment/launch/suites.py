"""From a sweep's environments and algorithms to its arms, each checked to be fit for training."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.algorithms.choice import (
    AlgorithmCode,
    algorithm_name,
    default_settings,
    fitted,
    is_built_in,
    network_kind,
    require_applicable,
)
from cgpi_ray.algorithms.external import External
from cgpi_ray.algorithms.networks.kinds import Network, with_settings
from cgpi_ray.algorithms.training.learner import require_memory
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.spec import Env
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.methods import require_own_method
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.space import Space, grid, is_owned, label, landmarks, latest_starter, owned_by
from cgpi_ray.study.arm import AlgorithmRecord, Arm, TaskSuite
from cgpi_ray.study.runs.run import PAPER

_UNHASHED = {"code": ""}
"""The kind of a user's algorithm until the study has recognised its code."""


def environments(
    given: Any, axes: Space, make: Callable[[Env], EnvInfo]
) -> tuple[dict[str, EnvInfo], dict[str, tuple[Any, dict[str, Any]]]]:
    """One for each combination of the env axes, as returns on different environments cannot be ranked together."""
    envs, given_as = {}, {}
    for each, values in product(given if isinstance(given, list | tuple) else [given], grid(axes)):
        env = make(Env(each, **values))
        shown = {name: value for name, value in Env(each).arguments.items() if isinstance(value, str | int | float)}
        name = f"{env.name} {label(shown | values)}" if shown or values else env.name
        if name in envs:
            raise UsageError(f"env lists {name} twice; tell variants apart by an argument, or an axis like env.horizon")
        envs[name], given_as[name] = env, (each, values)
    if not envs:
        raise UsageError("env is empty")
    return envs, given_as


def suite_of(name: str, env: EnvInfo, fields: Mapping[str, Any]) -> TaskSuite:
    sources, targets = env.tasks.sources(fields["sources"]), env.tasks.targets(fields["targets"])
    suite = TaskSuite(
        name=name,
        env=env.definition,
        sources=sources.tolist(),
        lowest_rewards=env.lowest_rewards(sources).tolist(),
        targets=targets.tolist(),
    )
    env.require_ending()
    env.require_floors_hold(sources)
    return suite


def arm_of(
    suite: TaskSuite, env: EnvInfo, name: str, given: AlgorithmCode, space: Space, network: Network | None
) -> Arm:
    code = fitted(given, env)
    kind = network_kind(code, env, network)
    fields: dict[str, Any] = dict(suite) | {"space": space, "network": kind}
    with_settings(kind, owned_by("network", space))
    if isinstance(code, External):
        record = AlgorithmRecord(name=name, kind=_UNHASHED, method=POLICY, forks=False, first_update=1)
        return Arm(**fields, defaults={}, algorithm=record)
    require_own_method(code)
    defaults, last = default_settings(code, env), {axis: values[-1] for axis, values in landmarks(space).items()}
    require_applicable(code, kind, {"constraint": getattr(defaults, "constraint", 0)} | last)
    require_memory(most_bytes(code, env, space))
    record = AlgorithmRecord(name=name)
    if not code.is_papers() or code.forks:
        record = AlgorithmRecord(
            name=name,
            kind=PAPER if code.is_papers() else algorithm_name(code) if is_built_in(code) else _UNHASHED,
            method=code.method,
            forks=code.forks and bool(last.get("constraint", defaults.constraint)),
            first_update=latest_starter(defaults, space).first_update,
        )
    return Arm(**fields, defaults=defaults.model_dump(mode="json"), algorithm=record)


def require_updates(arm: Arm, code: AlgorithmCode, budget: Budget) -> None:
    if arm.forks and min(budget.steps, budget.tuning_steps) < 2:
        raise UsageError("constraint needs at least 2 steps, as it starts at half the budget")
    if not isinstance(code, External):
        latest = latest_starter(code.Settings(**arm.defaults), arm.space)
        latest.require_updates(budget.steps)
        latest.require_updates(budget.tuning_steps, "tuning_steps")


def most_bytes(given: AlgorithmCode, env: EnvInfo, space: Space) -> int:
    """The memory of the largest configuration, which is taken to have each axis's highest value and any `hidden`."""
    if isinstance(code := fitted(given, env), External):
        return 0
    axes = {name: values if name == "hidden" else values[-1:] for name, values in landmarks(space).items()}
    own = {name: values for name, values in axes.items() if not is_owned(name)}
    return max(code.training_bytes(env, default_settings(code, env).changed(values)) for values in grid(own))

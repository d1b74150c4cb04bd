"""A sweep's settings once they are checked. Only light libraries are needed to get this far."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgpi_ray.cluster.address import require_reachable
from cgpi_ray.envs.environment import Environment
from cgpi_ray.envs.tasks import source_tasks, target_tasks
from cgpi_ray.settings.budget import Budget, Machines, require_table_fits
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.settings.places import lasting, slug
from cgpi_ray.settings.space import Space, checked_space
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.origin import launch
from cgpi_ray.study.request import Problem, Request
from cgpi_ray.sweep.shipment import Shipment
from cgpi_ray.transfer.methods import THE_SIX, added_methods
from cgpi_ray.usfa.memory import require_memory

MAX_AGENTS = 100_000
_MAX_NAME = 200


@dataclass(frozen=True)
class Order:
    request: Request
    shipments: dict[str, Shipment]
    folder: Folder
    machines: Machines

    def __post_init__(self) -> None:
        request = self.request
        targets = sum(len(problem.targets) * (1 + bool(problem.plain_twins)) for problem in request.problems)
        require_table_fits(
            targets * request.budget.seeds * request.budget.episodes * (len(THE_SIX) + len(request.added_methods))
        )

    @classmethod
    def checked(cls, fields: Mapping[str, Any], budget_name: str) -> "Order":
        """`fields` are a Sweep's."""
        name, space = fields["name"], checked_space(fields["space"])
        if not isinstance(name, str) or not name.strip() or len(name) > _MAX_NAME:
            raise UsageError(f"name must be text of 1 to {_MAX_NAME} characters; got {name!r}")
        budget, machines = _budget(fields, space), checked_machines(fields)
        methods = added_methods(fields["methods"])
        folder = Folder(lasting(_out(name, fields["out"])))
        envs = _environments(fields["env"])
        problems = [_problem(env, space, fields) for env in envs.values()]
        agents = sum(len(problem.configurations) * budget.tuning_seeds + budget.seeds for problem in problems)
        if agents > MAX_AGENTS:
            raise UsageError(
                f"the sweep has {agents:,} agents and the limit is {MAX_AGENTS:,}; use fewer configurations or seeds"
            )
        request = Request(
            name=name, problems=problems, budget=budget, added_methods=methods, budget_name=budget_name, **launch()
        )
        return cls(request, {name: Shipment(env, machines.files) for name, env in envs.items()}, folder, machines)


def _budget(fields: Mapping[str, Any], space: Space) -> Budget:
    given = {name: fields[name] for name in Budget.model_fields}
    budget = Budget.checked(**given | ({"tuning_steps": given["steps"]} if given["tuning_steps"] is None else {}))
    if all(len(values) == 1 for values in space.values()):
        # Nothing is tuned, so the tuning settings must not make this another request.
        budget = budget.model_copy(update={"tuning_steps": budget.steps, "tuning_seeds": 1, "search": "grid"})
    if any(space.get("constraint", [])) and min(budget.steps, budget.tuning_steps) < 2:
        raise UsageError("constraint needs at least 2 steps, as it starts at half the budget")
    return budget


def checked_machines(fields: Mapping[str, Any]) -> Machines:
    machines = Machines.checked(**{name: fields[name] for name in Machines.model_fields})
    if machines.address and machines.cpus:
        raise UsageError("--cpus sizes a private Ray and --address joins a cluster; give one of them")
    if not machines.cpus:
        require_reachable(machines.address)
    return machines


def _out(name: str, out: Any) -> Path:
    if out is None:
        return Path("results", slug(name))
    if not isinstance(out, str | os.PathLike) or not os.fspath(out).strip():
        raise UsageError(f"out must name a folder; got {out!r}")
    return Path(out)


def _environments(given: Any) -> dict[str, Environment]:
    envs: dict[str, Environment] = {}
    for env in map(Environment, given if isinstance(given, list | tuple) else [given]):
        if env.name in envs:
            raise UsageError(f"env lists {env.name} twice; register each variant under its own Gymnasium id")
        envs[env.name] = env
    if not envs:
        raise UsageError("env is empty")
    return envs


def _problem(env: Environment, space: Space, fields: Mapping[str, Any]) -> Problem:
    sources, targets = source_tasks(fields["sources"], env.d), target_tasks(fields["targets"], env.d)
    largest = {name: values[-1] for name, values in space.items()}
    for hidden in space.get("hidden", [env.defaults.hidden]):
        require_memory(env, env.defaults.changed(largest | {"hidden": hidden}))
    return Problem(
        name=env.name,
        env=env.definition,
        sources=sources.tolist(),
        lowest_rewards=env.lowest_rewards(sources).tolist(),
        targets=targets.tolist(),
        defaults=env.defaults,
        space=space,
    )

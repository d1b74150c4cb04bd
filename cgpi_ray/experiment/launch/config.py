"""A sweep's settings once they are checked. Only light libraries are needed to get this far."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgpi_ray.algorithms.memory import training_bytes
from cgpi_ray.algorithms.networks.choice import MLP, users_network
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.evaluation.choice import added_methods, chosen_methods, chosen_references
from cgpi_ray.evaluation.methods import PAPER_METHODS
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.launch.bundle import CodeBundle
from cgpi_ray.experiment.launch.inspector import Inspector
from cgpi_ray.experiment.launch.suites import arm_of, environments, largest_settings
from cgpi_ray.experiment.stages import stages
from cgpi_ray.paths import persistent_path, slug
from cgpi_ray.settings.address import require_reachable
from cgpi_ray.settings.budget import Budget, Machines, require_table_fits
from cgpi_ray.settings.space import (
    MAX_CONFIGURATIONS,
    Space,
    checked_space,
    grid_size,
    has_ranges,
    landmarks,
    owned_by,
)
from cgpi_ray.study.code_refs import CodeRefs
from cgpi_ray.study.files import key_of
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import command_and_commit
from cgpi_ray.study.records import Subject
from cgpi_ray.study.request import Request
from cgpi_ray.usercode.identity.running import running_users_code

MAX_AGENTS = 100_000
_MAX_NAME = 200
_SAMPLES, _ROUND_SIZE = 24, 4
_DECLARED_BYTES = 200_000_000


@dataclass(frozen=True)
class LaunchConfig:
    request: Request
    bundle: CodeBundle
    identities: Identities
    folder: Folder
    machines: Machines
    trial_bytes: float = 0
    """The memory to declare to Ray for each trial, if it is enough to matter."""

    def __post_init__(self) -> None:
        request = self.request
        targets = sum(len(arm.targets) * (1 + arm.is_constrained) for arm in request.arms)
        require_table_fits(
            targets * request.budget.seeds * request.budget.episodes * (len(PAPER_METHODS) + len(request.added_methods))
        )

    @classmethod
    @running_users_code()
    def checked(cls, fields: Mapping[str, Any], budget_name: str) -> "LaunchConfig":
        """`fields` are a Sweep's."""
        name, axes = fields["name"], checked_space(fields["space"])
        if not isinstance(name, str) or not name.strip() or len(name) > _MAX_NAME:
            raise UsageError(f"name must be text of 1 to {_MAX_NAME} characters; got {name!r}")
        space = {name: axis for name, axis in axes.items() if not name.startswith(("env.", "method."))}
        budget, machines = _budget(fields, space), checked_machines(fields)
        methods = chosen_methods(fields["methods"], owned_by("method", axes)) | chosen_references(fields["references"])
        methods, network = added_methods(methods), users_network(fields["network"])
        folder = Folder(persistent_path(_out(name, fields["out"])))
        inspector = Inspector(network, methods, machines.files)
        envs, recipes = environments(fields["env"], owned_by("env", axes), inspector.environment)
        arms = [arm_of(name, env, space, network, fields) for name, env in envs.items()]
        for arm in arms:
            arm.latest_starter.require_updates(budget.steps)
            arm.latest_starter.require_updates(budget.tuning_steps, "tuning_steps")
        if machines.gpu_share and all(arm.network == MLP for arm in arms):
            raise UsageError("gpu_share is for torch networks; the MLP trains on the CPU")
        subjects = inspector.subjects(envs, arms)
        identities, pins = Identities(folder), checked_pins(fields["pin"], subjects)
        filed = {(each.kind, each.name): identities.recognise(each, pins.get(each.name)) for each in subjects}
        request = Request(
            name=name,
            arms=[
                arm.changed(env=filed["env", arm.name], network=filed.get(("network", "network"), arm.network))
                for arm in arms
            ],
            budget=budget,
            added_methods=list(methods),
            method_code={name: key_of(definition) for (kind, name), definition in filed.items() if kind == "method"},
            budget_name=budget_name,
            code_refs=CodeRefs.of(recipes, network, methods),
            **command_and_commit(),
        )
        agents = sum(stage.agents for arm in arms for stage in stages(request, arm) if not stage.start)
        if agents > MAX_AGENTS:
            raise UsageError(
                f"the sweep has {agents:,} agents and the limit is {MAX_AGENTS:,}; use fewer configurations or seeds"
            )
        largest = max(
            training_bytes(env, settings) for env in envs.values() for settings in largest_settings(env, space)
        )
        bundle = inspector.bundle(envs)
        return cls(request, bundle, identities, folder, machines, largest * (largest > _DECLARED_BYTES))


def checked_pins(pins: Any, subjects: list[Subject]) -> Mapping[str, str]:
    if not isinstance(pins, Mapping) or not all(isinstance(pin, str) and pin.strip() for pin in pins.values()):
        raise UsageError(f"pin must map names to identities, such as {{'network': '3fa9c2d14be07a55'}}; got {pins!r}")
    for name in pins:
        if name not in (known := [subject.name for subject in subjects]):
            raise unknown("name to pin", name, known)
    return {name: pin.strip() for name, pin in pins.items()}


def _budget(fields: Mapping[str, Any], space: Space) -> Budget:
    given = {name: fields[name] for name in Budget.model_fields}
    defaults = {"tuning_steps": given["steps"], "search": "optuna" if has_ranges(space) else "grid"}
    budget = Budget.checked(**given | {name: value for name, value in defaults.items() if given[name] is None})
    changes: dict[str, Any] = {"samples": None, "round_size": None}
    if has_ranges(space) and budget.search != "optuna":
        raise UsageError(f"--search {budget.search} needs a list on each axis; for ranges, use --search optuna")
    if grid_size(space) == 1:
        # Nothing is tuned, so the tuning settings must not make this another request.
        changes |= {"tuning_steps": budget.steps, "tuning_seeds": 1, "search": "grid"}
    elif budget.search == "optuna":
        most = MAX_CONFIGURATIONS if has_ranges(space) else grid_size(space)
        changes = {"samples": min(budget.samples or _SAMPLES, most), "round_size": budget.round_size or _ROUND_SIZE}
    budget = budget.model_copy(update=changes)
    if any(landmarks(space).get("constraint", [])) and min(budget.steps, budget.tuning_steps) < 2:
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

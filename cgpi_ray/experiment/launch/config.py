"""A sweep's settings once they are checked."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgpi_ray.algorithms.networks.kinds import MLP, Network, is_users, users_network
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.evaluation.choice import added_methods, applies, chosen_methods, chosen_references
from cgpi_ray.evaluation.methods import Method
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.launch.bundle import CodeBundle
from cgpi_ray.experiment.launch.inspector import Inspector
from cgpi_ray.experiment.launch.spaces import budget_of, is_reported_axis, spaces_of
from cgpi_ray.experiment.launch.suites import arm_of, environments, most_bytes, require_updates, suite_of
from cgpi_ray.experiment.stages import stages
from cgpi_ray.experiment.variants import chosen_variants
from cgpi_ray.paths import persistent_path, slug
from cgpi_ray.settings.address import require_reachable
from cgpi_ray.settings.budget import Machines, require_table_fits
from cgpi_ray.settings.space import checked_space, grid_size, owned_by, require_space
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.code_refs import CodeRefs
from cgpi_ray.study.files import key_of
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import command_and_commit
from cgpi_ray.study.records import Subject
from cgpi_ray.study.request import Request
from cgpi_ray.usercode.identity.running import running_users_code

MAX_AGENTS = 100_000
_MAX_NAME = 200
_DECLARED_BYTES = 200_000_000


@dataclass(frozen=True)
class LaunchConfig:
    """All that a sweep needs to start: its request, the user's code, its folder and its machines."""

    request: Request
    bundle: CodeBundle
    identities: Identities
    folder: Folder
    machines: Machines
    trial_bytes: float = 0
    """The memory to declare to Ray for each trial, if it is enough to matter."""

    def __post_init__(self) -> None:
        request = self.request
        require_table_fits(
            sum(len(arm.targets) * (1 + arm.reports_twin) * len(request.methods_of(arm)) for arm in request.arms)
            * request.budget.seeds
            * request.budget.episodes
        )
        agents = sum(stage.agents for arm in request.arms for stage in stages(request, arm) if not stage.start)
        if agents > MAX_AGENTS:
            raise UsageError(
                f"the sweep has {agents:,} agents and the limit is {MAX_AGENTS:,}; use fewer configurations or seeds"
            )

    @classmethod
    @running_users_code()
    def checked(cls, fields: Mapping[str, Any], budget_name: str) -> "LaunchConfig":
        """`fields` are a Sweep's."""
        name, shared = fields["name"], require_space(fields["space"])
        if not isinstance(name, str) or not name.strip() or len(name) > _MAX_NAME:
            raise UsageError(f"name must be text of 1 to {_MAX_NAME} characters; got {name!r}")
        variants = chosen_variants(fields["algorithms"])
        codes, spaces = {name: each.algorithm for name, each in variants.items()}, spaces_of(variants, shared)
        budgets, machines = {name: budget_of(fields, space) for name, space in spaces.items()}, checked_machines(fields)
        axes = checked_space({axis: values for axis, values in shared.items() if is_reported_axis(axis)})
        methods = chosen_methods(fields["methods"], owned_by("method", axes)) | chosen_references(fields["references"])
        methods, network = added_methods(methods), users_network(fields["network"])
        folder = Folder(persistent_path(_out(name, fields["out"])))
        inspector = Inspector(network, methods, codes, machines.files)
        envs, given_as = environments(fields["env"], owned_by("env", axes), inspector.environment)

        # The budget that the request states is that of an algorithm with something to tune, if there is one.
        budget = budgets[next((name for name, space in spaces.items() if grid_size(space) > 1), next(iter(spaces)))]
        arms = []
        for suite in (suite_of(name, env, fields) for name, env in envs.items()):
            for own, code in codes.items():
                arm = arm_of(suite, envs[suite.name], own, code, spaces[own], network)
                require_updates(arm, code, budgets[own])
                arms.append(arm.changed(tuning=dict(sorted(set(budgets[own]) - set(budget)))))
        _require_all_used(arms, network, methods, machines)

        subjects = inspector.subjects(envs, arms)
        identities, pins = Identities(folder), checked_pins(fields["pin"], subjects)
        filed = {(each.kind, each.name): identities.recognise(each, pins.get(each.name)) for each in subjects}
        request = Request(
            name=name,
            arms=[_filed(arm, filed) for arm in arms],
            budget=budget,
            added_methods=list(methods),
            method_code={name: key_of(definition) for (kind, name), definition in filed.items() if kind == "method"},
            budget_name=budget_name,
            code_refs=CodeRefs.of(given_as, network, methods, codes),
            **command_and_commit(),
        )
        largest = max(most_bytes(code, env, spaces[own]) for env in envs.values() for own, code in codes.items())
        return cls(request, inspector.bundle(envs), identities, folder, machines, largest * (largest > _DECLARED_BYTES))


def _filed(arm: Arm, filed: Mapping[tuple[Any, str], dict[str, Any]]) -> Arm:
    """With the definitions under which the study files the user's code."""
    kind = filed.get(("algorithm", arm.algorithm.name), arm.algorithm.kind)
    return arm.changed(
        env=filed["env", arm.name],
        network=filed["network", "network"] if is_users(arm.network) else arm.network,
        algorithm=arm.algorithm.model_copy(update={"kind": kind}),
    )


def _require_all_used(
    arms: list[Arm], network: Network | None, methods: Mapping[str, Method], machines: Machines
) -> None:
    """A setting that no algorithm heeds would pass for one that made no difference."""
    if network and not any(is_users(arm.network) for arm in arms):
        raise UsageError("network is for a USFA, and each of these algorithms builds its own")
    if machines.gpu_share and all(arm.network == MLP for arm in arms):
        raise UsageError("gpu_share is for torch networks; the MLP trains on the CPU")
    for name in methods:
        if not any(applies(name, arm.algorithm.method) for arm in arms):
            raise UsageError(f"none of these algorithms can play the method {name}")
    names = [arm.algorithm.name for arm in arms]
    for arm in arms:
        if arm.reports_twin and f"constrained-{arm.algorithm.name}" in names:
            raise UsageError(
                f"the constraint axis of {arm.algorithm.name} needs the name constrained-{arm.algorithm.name}"
            )


def checked_pins(pins: Any, subjects: list[Subject]) -> Mapping[str, str]:
    if not isinstance(pins, Mapping) or not all(isinstance(pin, str) and pin.strip() for pin in pins.values()):
        raise UsageError(f"pin must map names to identities, such as {{'network': '3fa9c2d14be07a55'}}; got {pins!r}")
    for name in pins:
        if name not in (known := [subject.name for subject in subjects]):
            raise unknown("name to pin", name, known)
    return {name: pin.strip() for name, pin in pins.items()}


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

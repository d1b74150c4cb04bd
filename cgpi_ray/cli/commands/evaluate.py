"""`cgpi evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cgpi_ray.cli.commands.stored import NETWORK_HINT, stored_methods
from cgpi_ray.cli.driver import drive
from cgpi_ray.cli.flags import read_pins
from cgpi_ray.cli.sweep import Sweep
from cgpi_ray.envs.tasks import target_tasks
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.choice import added_methods, chosen_methods, chosen_references
from cgpi_ray.evaluation.methods import REFERENCES, SPECIALIST, Method
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.launch.config import LaunchConfig, checked_machines, checked_pins
from cgpi_ray.experiment.launch.inspector import Inspector
from cgpi_ray.experiment.reader import Study
from cgpi_ray.settings.budget import Budget
from cgpi_ray.study.code_refs import method_places
from cgpi_ray.study.files import key_of
from cgpi_ray.study.provenance import command_and_commit
from cgpi_ray.study.records import Subject
from cgpi_ray.study.request import Request
from cgpi_ray.usercode.identity.running import running_users_code


@running_users_code()
def evaluate(
    study: Path,
    request: str | None,
    env: str | None,
    network: str | None,
    targets: str | None,
    methods: str | None,
    references: str | None,
    episodes: str | None,
    address: str | None,
    cpus: str | None,
    pin: Sequence[str] = (),
) -> None:
    """The result is a new request of the study, so the one that it starts from stays as it is."""
    if all(new is None for new in (targets, methods, references, episodes)):
        raise UsageError("give what is new: --targets, --methods, --references or --episodes")
    files = Study(study, request).files
    old, now = files.request(), command_and_commit()
    machines = checked_machines(vars(Sweep(name=old.name, env=[])) | {"address": address, "cpus": cpus})
    added, places = _methods(old, methods, references, new_targets=bool(targets)), old.code_refs
    code = places.network_of(old.arms[0].network, network, NETWORK_HINT)
    inspector, identities = Inspector(code, added), Identities(files.folder)
    envs = {each.name: places.environment(each.name, each.env, env, inspector.environment) for each in old.arms}
    arms = [
        arm.changed(targets=target_tasks(targets, own.d, own.goals).tolist()) if targets else arm
        for arm, own in zip(old.arms, envs.values(), strict=True)
    ]
    subjects = inspector.subjects(envs, arms)
    pins, trained = checked_pins(read_pins(pin), subjects), [each for each in subjects if each.kind == "network"]
    for index, arm in enumerate(arms):
        stored: list[tuple[Subject, Any]] = [
            (subjects[index], arm.env),
            *((each, arm.network) for each in trained),
        ]
        players = [identities.require(each, definition, pins.get(each.name)) for each, definition in stored]
        if players != [definition for _, definition in stored]:  # a study of format 1, on the user's code
            identities.require_network(arm.network, code)
            arms[index] = arm.changed(played_by=key_of(players))
    rules = [each for each in subjects if each.kind == "method"]
    new = Request(
        arms=arms,
        budget=Budget.checked(**old.budget.model_dump() | ({} if episodes is None else {"episodes": episodes})),
        added_methods=list(added),
        method_code={each.name: key_of(identities.recognise(each, pins.get(each.name))) for each in rules},
        stored_only=True,
        name=old.name,
        budget_name=old.budget_name,
        command="\n".join(dict.fromkeys([*old.command.splitlines(), now["command"]])),
        commit=now["commit"],
        code_refs=old.code_refs.model_copy(update={"methods": method_places(added)}),
    )
    drive(LaunchConfig(new, inspector.bundle(envs), identities, files.folder, machines), dry_run=False)


def _methods(old: Request, methods: str | None, references: str | None, *, new_targets: bool) -> dict[str, Method]:
    """Each flag replaces its own part of what was reported beside the six."""
    had = [name for name in old.added_methods if name != SPECIALIST or not new_targets]
    names = ",".join(name for name in had if name in REFERENCES) if references is None else references
    chosen = chosen_references(names)
    if methods is None:
        chosen |= {name: old.code_refs.method(name) for name in had if name not in REFERENCES}
    else:
        chosen |= chosen_methods(methods, known=stored_methods(old, methods))
    if SPECIALIST in chosen and SPECIALIST not in had:
        raise UsageError("specialists must be trained: run the sweep's script with --references specialist")
    return added_methods(chosen)

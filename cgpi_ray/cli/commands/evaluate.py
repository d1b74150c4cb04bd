"""`cgpi evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cgpi_ray.algorithms.networks.kinds import is_users
from cgpi_ray.cli.commands.stored import ALGORITHM_HINT, NETWORK_HINT, moved_algorithms, stored_methods
from cgpi_ray.cli.driver import drive
from cgpi_ray.cli.flags import read_pins
from cgpi_ray.cli.sweep import Sweep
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
    code: str | None = None,
) -> None:
    """The result is a new request of the study, so the one that it starts from stays as it is."""
    if all(new is None for new in (targets, methods, references, episodes)):
        raise UsageError("give what is new: --targets, --methods, --references or --episodes")
    files = Study(study, request).files
    old, now = files.request(), command_and_commit()
    machines = checked_machines(vars(Sweep(name=old.name, env=[])) | {"address": address, "cpus": cpus})
    added, places = _methods(old, methods, references, new_targets=bool(targets)), old.code_refs
    networks = (places.network_of(arm.network, network, NETWORK_HINT) for arm in old.arms)
    built, moved = next(filter(None, networks), None), moved_algorithms(old, code)
    records = {arm.algorithm.name: arm.algorithm for arm in old.arms}
    algorithms = {name: places.algorithm_of(each, moved.get(name), ALGORITHM_HINT) for name, each in records.items()}
    inspector, identities = Inspector(built, added, algorithms), Identities(files.folder)
    envs = {
        name: places.environment(name, arms[0].env, env, inspector.environment) for name, arms in old.suites.items()
    }
    arms = [arm.changed(targets=envs[arm.name].tasks.targets(targets).tolist()) if targets else arm for arm in old.arms]
    subjects = inspector.subjects(envs, arms)
    pins, by_name = checked_pins(read_pins(pin), subjects), {(each.kind, each.name): each for each in subjects}
    for index, arm in enumerate(arms):
        stored: list[tuple[Subject, Any]] = [(by_name["env", arm.name], arm.env)]
        stored += [(by_name["network", "network"], arm.network)] if is_users(arm.network) else []
        stored += (
            [(by_name["algorithm", arm.algorithm.name], arm.algorithm.kind)] if is_users(arm.algorithm.kind) else []
        )
        players = [identities.require(each, definition, pins.get(each.name)) for each, definition in stored]
        if players != [definition for _, definition in stored]:  # a study of format 1, on the user's code
            identities.require_network(arm.network, built)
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

"""`cgpi evaluate`."""

from pathlib import Path

from cgpi_ray.cli.stored import stored_kit, stored_methods
from cgpi_ray.envs.tasks import target_tasks
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.study.origin import launch
from cgpi_ray.study.reader import Study
from cgpi_ray.study.request import Problem, Request
from cgpi_ray.study.whereabouts import method_digests, method_places
from cgpi_ray.sweep.declaration import Sweep
from cgpi_ray.sweep.driver import drive
from cgpi_ray.sweep.order import Order, checked_machines, shipped
from cgpi_ray.transfer.choice import added_methods, chosen_methods, chosen_references
from cgpi_ray.transfer.methods import REFERENCES, SPECIALIST, Method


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
) -> None:
    """The result is a new request of the study, so the one that it starts from stays as it is."""
    if all(new is None for new in (targets, methods, references, episodes)):
        raise UsageError("give what is new: --targets, --methods, --references or --episodes")
    files = Study(study, request).files
    old, now = files.request(), launch()
    machines = checked_machines(vars(Sweep(name=old.name, env=[])) | {"address": address, "cpus": cpus})
    added, problems, shipments = _methods(old, methods, references, new_targets=bool(targets)), [], {}
    for problem in old.problems:
        kit = stored_kit(old, problem, env, network, added)
        if targets:
            tasks = target_tasks(targets, kit.env.d, kit.env.goals)
            problem = Problem(**problem.model_dump() | {"targets": tasks.tolist()})
        problems.append(problem)
        shipments[problem.name] = shipped(kit, problem, machines)
    new = Request(
        problems=problems,
        budget=Budget.checked(**old.budget.model_dump() | ({} if episodes is None else {"episodes": episodes})),
        added_methods=list(added),
        method_code=method_digests(added),
        stored_only=True,
        name=old.name,
        budget_name=old.budget_name,
        command="\n".join(dict.fromkeys([*old.command.splitlines(), now["command"]])),
        commit=now["commit"],
        whereabouts=old.whereabouts.model_copy(update={"methods": method_places(added)}),
    )
    drive(Order(new, shipments, files.folder, machines), dry_run=False)


def _methods(old: Request, methods: str | None, references: str | None, *, new_targets: bool) -> dict[str, Method]:
    """Each flag replaces its own part of what was reported beside the six."""
    had = [name for name in old.added_methods if name != SPECIALIST or not new_targets]
    names = ",".join(name for name in had if name in REFERENCES) if references is None else references
    chosen = chosen_references(names)
    if methods is None:
        chosen |= {name: old.whereabouts.method(name) for name in had if name not in REFERENCES}
    else:
        chosen |= chosen_methods(methods, known=stored_methods(old, methods))
    if SPECIALIST in chosen and SPECIALIST not in had:
        raise UsageError("specialists must be trained: run the sweep's script with --references specialist")
    return added_methods(chosen)

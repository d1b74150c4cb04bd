"""`cgpi evaluate`."""

from pathlib import Path

from cgpi_ray.cli.environments import environment_of
from cgpi_ray.envs.tasks import target_tasks
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.study.origin import launch
from cgpi_ray.study.reader import Study
from cgpi_ray.study.request import Problem, Request
from cgpi_ray.sweep.declaration import Sweep
from cgpi_ray.sweep.driver import drive
from cgpi_ray.sweep.order import Order, checked_machines
from cgpi_ray.sweep.shipment import Shipment
from cgpi_ray.transfer.methods import added_methods


def evaluate(
    study: Path,
    request: str | None,
    env: str | None,
    targets: str | None,
    methods: str | None,
    episodes: str | None,
    address: str | None,
    cpus: str | None,
) -> None:
    """The result is a new request of the study, so the one that it starts from stays as it is."""
    if targets is None and methods is None and episodes is None:
        raise UsageError("give what is new: --targets, --methods or --episodes")
    files = Study(study, request).files
    old, now = files.request(), launch()
    machines = checked_machines(vars(Sweep(name=old.name, env=[])) | {"address": address, "cpus": cpus})
    problems = [
        Problem(**problem.model_dump() | {"targets": target_tasks(targets, len(problem.sources[0])).tolist()})
        if targets
        else problem
        for problem in old.problems
    ]
    new = Request(
        problems=problems,
        budget=Budget.checked(**old.budget.model_dump() | ({} if episodes is None else {"episodes": episodes})),
        added_methods=old.added_methods if methods is None else added_methods(methods),
        stored_only=True,
        name=old.name,
        budget_name=old.budget_name,
        command="\n".join(dict.fromkeys([*old.command.splitlines(), now["command"]])),
        commit=now["commit"],
    )
    shipments = {problem.name: Shipment(environment_of(problem, env)) for problem in problems}
    drive(Order(new, shipments, files.folder, machines), dry_run=False)

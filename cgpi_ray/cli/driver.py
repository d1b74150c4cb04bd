"""One command from start to end."""

import time
from contextlib import ExitStack

from cgpi_ray.cli.terminal import Terminal, duration
from cgpi_ray.execution.queue import Agenda
from cgpi_ray.experiment.estimate import estimate
from cgpi_ray.experiment.launch.config import Order
from cgpi_ray.experiment.reader import Study
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.report.outputs import with_report
from cgpi_ray.study.files import key_of
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.provenance import CODE, software
from cgpi_ray.study.results import Results


def drive(order: Order, *, dry_run: bool) -> Study | None:
    terminal, folder, request = Terminal(), order.folder, order.request
    with ExitStack() as stack:
        if not dry_run:
            stack.enter_context(folder.writing(request.name))
        agenda = Agenda(folder, request, order.identities)
        terminal.plan(order, agenda)
        if dry_run:
            terminal.estimate(estimate(order, [(each.problem, *agenda.left(each)) for each in agenda.searches]))
            return None

        from cgpi_ray.tracking.mirror import Mirror  # loads mlflow, so it comes after the plan is on screen

        files = RequestFiles(folder, request.key)
        order.identities.store()
        files.begin(request)
        mirror = stack.enter_context(Mirror(files, request, warn=terminal.say))
        if not agenda.is_over:
            agenda.on_training = mirror.training
            _work(order, agenda, terminal)

        results = _publish(order, agenda, files)
        terminal.results(results)
        terminal.say(f"\nScores: {folder.path / 'scores.csv'}\nReport: {folder.path / 'report.html'}")
        if link := mirror.finish(results):
            terminal.say(f"MLflow: {link}")
    return Study(folder.path, request.key)


def _work(order: Order, agenda: Agenda, terminal: Terminal) -> None:
    from cgpi_ray.execution.cluster.session import ray_session  # these load ray
    from cgpi_ray.execution.dispatch import work_through

    started = time.monotonic()
    with ray_session(order.machines.address, order.machines.cpus) as address:
        terminal.say(f"Running on the Ray cluster at {address}" if address else "Running on a private Ray on loopback")
        with terminal.progress(order.folder, agenda) as show:
            work_through(order, agenda, show, joined=bool(address))
    tally = agenda.tally
    terminal.say(
        f"Finished in {duration(time.monotonic() - started)}: {tally.steps:,} training steps in "
        f"{tally.training_seconds:,.1f} core-seconds, {tally.evaluations:,} evaluations in "
        f"{tally.evaluation_seconds:,.1f}"
    )


def _publish(order: Order, agenda: Agenda, files: RequestFiles) -> Results:
    """Computes the outputs, unless those of this very outcome are already stored."""
    outcomes = agenda.outcomes()
    agents = [
        (entry.run.key, entry.steps, outcome.failures.get(entry.place))
        for outcome in outcomes
        for entry in outcome.entries
    ]
    basis = key_of([software()[CODE], order.request.name, agents])
    outputs = None if agenda.tally.steps or agenda.tally.evaluations else files.intact_outputs(basis)
    if outputs:
        results = Results.parsed(outputs)
    else:
        results = tabulate(order.folder, outcomes)
        outputs = with_report(order.request, results)
        files.store(outputs, basis)
    files.make_latest(outputs)
    return results

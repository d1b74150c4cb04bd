"""One command from start to end."""

import time
from contextlib import ExitStack

from cgpi_ray.cli.terminal import Terminal, duration
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.experiment.estimate import estimate
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.reader import Study
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.report.outputs import with_report
from cgpi_ray.study.files import key_of
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.provenance import CODE, software
from cgpi_ray.study.results import Results


def drive(launch: LaunchConfig, *, dry_run: bool) -> Study | None:
    terminal, folder, request = Terminal(), launch.folder, launch.request
    with ExitStack() as stack:
        if not dry_run:
            stack.enter_context(folder.writing(request.name))
        queue = WorkQueue(folder, request, launch.identities)
        terminal.plan(launch, queue)
        if dry_run:
            terminal.estimate(estimate(launch, [(each.arm, *queue.left(each)) for each in queue.searches]))
            return None

        from cgpi_ray.tracking.mirror import Mirror  # loads mlflow, so it comes after the plan is on screen

        files = RequestFiles(folder, request.key)
        launch.identities.store()
        files.begin(request)
        mirror = stack.enter_context(Mirror(files, request, warn=terminal.say))
        if not queue.is_over:
            queue.on_training = mirror.training
            _work(launch, queue, terminal)

        results = _publish(launch, queue, files)
        terminal.results(results)
        terminal.say(f"\nScores: {folder.path / 'scores.csv'}\nReport: {folder.path / 'report.html'}")
        if link := mirror.finish(results):
            terminal.say(f"MLflow: {link}")
    return Study(folder.path, request.key)


def _work(launch: LaunchConfig, queue: WorkQueue, terminal: Terminal) -> None:
    from cgpi_ray.execution.cluster.session import ray_session  # these load ray
    from cgpi_ray.execution.dispatch import work_through

    started = time.monotonic()
    with ray_session(launch.machines.address, launch.machines.cpus) as address:
        terminal.say(f"Running on the Ray cluster at {address}" if address else "Running on a private Ray on loopback")
        with terminal.progress(launch.folder, queue) as show:
            work_through(launch, queue, show, joined=bool(address))
    tally = queue.tally
    terminal.say(
        f"Finished in {duration(time.monotonic() - started)}: {tally.steps:,} training steps in "
        f"{tally.training_seconds:,.1f} core-seconds, {tally.evaluations:,} evaluations in "
        f"{tally.evaluation_seconds:,.1f}"
    )


def _publish(launch: LaunchConfig, queue: WorkQueue, files: RequestFiles) -> Results:
    """Computes the outputs, unless those of this very outcome are already stored."""
    outcomes = queue.outcomes()
    agents = [
        (trial.run.key, trial.steps, outcome.failures.get(trial.place))
        for outcome in outcomes
        for trial in outcome.trials
    ]
    basis = key_of([software()[CODE], launch.request.name, agents])
    outputs = None if queue.tally.steps or queue.tally.evaluations else files.intact_outputs(basis)
    if outputs:
        results = Results.parsed(outputs)
    else:
        results = tabulate(launch.folder, outcomes)
        outputs = with_report(launch.request, results)
        files.store(outputs, basis)
    files.make_latest(outputs)
    return results

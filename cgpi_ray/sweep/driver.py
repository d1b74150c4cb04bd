"""One command from start to end."""

import os
import time
from contextlib import ExitStack

from cgpi_ray.report.page import report_page
from cgpi_ray.report.sections import result_sections
from cgpi_ray.study.reader import Study
from cgpi_ray.study.request import RequestFiles
from cgpi_ray.study.results import Results
from cgpi_ray.sweep.agenda import Agenda
from cgpi_ray.sweep.estimate import unit_seconds
from cgpi_ray.sweep.order import Order
from cgpi_ray.sweep.terminal import Terminal, duration

_RANKS_SHOWN = 10


def drive(order: Order, *, dry_run: bool) -> Study | None:
    terminal, folder, request = Terminal(), order.folder, order.request
    with ExitStack() as stack:
        if not dry_run:
            stack.enter_context(folder.writing(order.name))
        agenda = Agenda(folder, request, order.envs, order.machines.checkpoint_seconds)
        terminal.plan(order, agenda)
        if dry_run:
            _estimate(order, agenda, terminal)
            return None

        from cgpi_ray.tracking.mirror import Mirror  # loads mlflow, so it comes after the plan is on screen

        files = RequestFiles(folder, request.key)
        files.begin(request)
        mirror = stack.enter_context(Mirror(folder, request, warn=terminal.say))
        if not agenda.is_over:
            agenda.on_training = mirror.training
            _work(order, agenda, terminal)

        outcomes = agenda.outcomes()
        results = Results.of(folder, outcomes, request.budget.episodes)
        outputs = results.files() | {"report.html": report_page(order.name, request, results)}
        files.finish(outputs)
        terminal.results(result_sections(request, results, ranks=_RANKS_SHOWN))
        terminal.say(f"\nScores: {folder.path / 'scores.csv'}\nReport: {folder.path / 'report.html'}")
        if link := mirror.finish(outcomes, results, files):
            terminal.say(f"MLflow: {link}")
    return Study(folder.path, request.key)


def _work(order: Order, agenda: Agenda, terminal: Terminal) -> None:
    from cgpi_ray.cluster.session import ray_session  # these load ray
    from cgpi_ray.sweep.dispatch import work_through

    started = time.monotonic()
    with ray_session(order.machines.address, order.machines.cpus) as description:
        terminal.say(f"Running on {description}")
        with terminal.progress(agenda) as show:
            work_through(agenda, show)
    tally = agenda.tally
    terminal.say(
        f"Finished in {duration(time.monotonic() - started)}: {tally.steps:,} training steps in "
        f"{tally.training_seconds:,.1f} core-seconds, "
        f"{tally.evaluations:,} evaluations in {tally.evaluation_seconds:,.1f}"
    )


def _estimate(order: Order, agenda: Agenda, terminal: Terminal) -> None:
    seconds = 0.0
    for search in agenda.searches:
        steps, evaluations = agenda.left(search)
        if steps or evaluations:
            per_step, per_evaluation = unit_seconds(
                order.envs[search.problem.name], search.problem, order.request.budget
            )
            seconds += steps * per_step + evaluations * per_evaluation
    cores = order.machines.cpus or os.cpu_count() or 1
    terminal.say(
        f"  Estimated time: {duration(seconds / cores)} on {cores} of this machine's cores "
        f"({duration(seconds)} of core time)"
    )

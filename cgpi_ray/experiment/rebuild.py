"""A finished request's tables, rebuilt from its curves and raw returns."""

from cgpi_ray.errors import DivergedError, UsageError
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.experiment.search.search import Search
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.failures import AGENTS, Failure
from cgpi_ray.study.files import csv_bytes
from cgpi_ray.study.migrations import agents_of_format_1
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Request, Trial
from cgpi_ray.study.results import Outcome, Results
from cgpi_ray.study.runs.files import RunFiles


def stored_outcomes(files: RequestFiles) -> list[Outcome]:
    """Replays each search's decisions on the stored curves. It needs no weights or checkpoints, and writes nothing."""
    request, failures = files.request(), files.failures() or []
    return [_replayed(files, request, arm, failures) for arm in request.arms]


def _replayed(files: RequestFiles, request: Request, arm: Arm, failures: list[Failure]) -> Outcome:
    search = Search(files.folder, request, arm)
    search.require_suggestions()
    recorded = {(each.run, each.steps): each for each in failures if each.env == arm.name}
    for stage, trials in search.walk():
        for trial in () if stage.shared else trials:
            _recall(search, trial, RunFiles(files.folder, trial.run), recorded.get((trial.run.key, trial.steps)))
    return search.outcome()


def _recall(search: Search, trial: Trial, run: RunFiles, failure: Failure | None) -> None:
    """Tells the search how an agent ended. Only a known failure excuses a gap in its curve."""
    if failure:
        (search.evaluation_failures if failure.trained else search.failures)[trial.place] = failure.cause
        run.require_curve(trial.steps, failure.measured)
    elif step := run.diverged(trial.steps):
        search.failures[trial.place] = str(DivergedError(step))
        run.require_curve(trial.steps, step - 1)
    else:
        run.require_curve(trial.steps, trial.steps)


def rebuilt_results(files: RequestFiles) -> Results:
    results = tabulate(files.folder, stored_outcomes(files))
    # A crash leaves no trace under runs/, so without a list of them only the old hash shows that none is overlooked.
    if files.failures() is None and not files.is_recorded(AGENTS, csv_bytes(agents_of_format_1(results.agents))):
        raise UsageError(
            f"{files.path / AGENTS} was edited or removed, and it alone listed the agents that crashed; "
            "run the sweep again to recompute it"
        )
    return results

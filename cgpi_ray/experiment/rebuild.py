"""A finished request's tables, rebuilt from its curves and raw returns."""

from cgpi_ray.algorithms.learner import DivergedError
from cgpi_ray.errors import UsageError
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.experiment.search.search import Search
from cgpi_ray.study.failures import AGENTS, Failure
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Entry, Problem, Request
from cgpi_ray.study.results import Outcome, Results
from cgpi_ray.study.runs import RunFiles


def stored_outcomes(files: RequestFiles) -> list[Outcome]:
    """Replays each search's decisions on the stored curves. It needs no weights or checkpoints, and writes nothing."""
    request, failures = files.request(), files.failures() or []
    return [_replayed(files, request, problem, failures) for problem in request.problems]


def _replayed(files: RequestFiles, request: Request, problem: Problem, failures: list[Failure]) -> Outcome:
    search = Search(files.folder, request, problem)
    search.require_suggestions()
    recorded = {(each.run, each.steps): each for each in failures if each.env == problem.name}
    for stage, entries in search.walk():
        for entry in () if stage.shared else entries:
            _recall(search, entry, RunFiles(files.folder, entry.run), recorded.get((entry.run.key, entry.steps)))
    return search.outcome()


def _recall(search: Search, entry: Entry, run: RunFiles, failure: Failure | None) -> None:
    """Tells the search how an agent ended. Only a known failure excuses a gap in its curve."""
    if failure:
        (search.evaluation_failures if failure.trained else search.failures)[entry.place] = failure.cause
        run.require_curve(entry.steps, failure.measured)
    elif step := run.diverged(entry.steps):
        search.failures[entry.place] = str(DivergedError(step))
        run.require_curve(entry.steps, step - 1)
    else:
        run.require_curve(entry.steps, entry.steps)


def rebuilt_results(files: RequestFiles) -> Results:
    results = tabulate(files.folder, stored_outcomes(files))
    # A crash leaves no trace under runs/, so without a list of them only the old hash shows that none is overlooked.
    if files.failures() is None and not files.is_recorded(AGENTS, results.files()[AGENTS]):
        raise UsageError(
            f"{files.path / AGENTS} was edited or removed, and it alone listed the agents that crashed; "
            "run the sweep again to recompute it"
        )
    return results

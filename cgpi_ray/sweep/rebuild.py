"""A finished request's tables and report, from its stored files where they are intact and else from the raw returns."""

from cgpi_ray.settings.errors import UsageError
from cgpi_ray.study.failures import AGENTS, Failure
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Entry, Problem, Request
from cgpi_ray.study.results import Outcome, Results
from cgpi_ray.study.runs import RunFiles
from cgpi_ray.sweep.search import Search
from cgpi_ray.usfa.learner import DivergedError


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
    results = Results.of(files.folder, stored_outcomes(files))
    # A crash leaves no trace under runs/, so without a list of them only the old hash shows that none is overlooked.
    if files.failures() is None and not files.is_recorded(AGENTS, results.files()[AGENTS]):
        raise UsageError(
            f"{files.path / AGENTS} was edited or removed, and it alone listed the agents that crashed; "
            "run the sweep again to recompute it"
        )
    return results


def with_report(request: Request, results: Results) -> dict[str, bytes]:
    """A request's outputs by relative path: its tables, and the report with its figures."""
    from cgpi_ray.report.page import request_report  # loads matplotlib

    return results.files() | request_report(request, results)


def verified_outputs(files: RequestFiles) -> dict[str, bytes]:
    """The stored outputs if all are intact, and otherwise all rebuilt in memory."""
    return files.intact_outputs() or with_report(files.request(), rebuilt_results(files))


def rewrite_outputs(files: RequestFiles) -> Results:
    """Rebuilds and stores a request's outputs. The caller holds the study's lock."""
    results = rebuilt_results(files)
    outputs = with_report(files.request(), results)
    files.store(outputs, basis="")  # the basis is a sweep's own, so the next one computes its outputs afresh
    if files.is_latest:
        files.make_latest(outputs)
    return results

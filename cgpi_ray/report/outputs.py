"""A request's outputs: its tables together with its report."""

from cgpi_ray.experiment.rebuild import rebuilt_results
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Results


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

"""`cgpi report`."""

import shutil
from pathlib import Path

from cgpi_ray.cli.terminal import Terminal, work_done
from cgpi_ray.errors import UsageError
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.report.outputs import rewrite_outputs
from cgpi_ray.report.page import request_report
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.results import Results


def report(study: Path, request: str | None) -> None:
    folder = Folder.existing(study)
    begun = RequestFiles.last_begun(folder)
    if begun and not begun.is_finished and request in (None, begun.key):
        results, page = _provisional(begun)
    else:
        results, page = _final(RequestFiles.finished(folder, request))
    terminal = Terminal()
    terminal.results(results)
    terminal.say(f"\n{'Provisional report' if begun and page.parent.name == 'provisional' else 'Report'}: {page}")


def _final(files: RequestFiles) -> tuple[Results, Path]:
    """Rebuilds every table from the raw returns, and draws the report from those."""
    with files.folder.writing():
        results = rewrite_outputs(files)
    return results, (files.folder.path if files.is_latest else files.path) / "report.html"


def _provisional(files: RequestFiles) -> tuple[Results, Path]:
    """Writes only under provisional/, which a running sweep never touches."""
    folder, request = files.folder, files.request()
    queue = WorkQueue(folder, request)
    outcomes = [outcome for search in queue.searches if (outcome := search.provisional_outcome())]
    if not outcomes:
        raise UsageError(f"no agent is complete yet; the study holds {work_done(queue)}")
    results = tabulate(folder, outcomes)
    note = (
        f"The sweep is not finished: it holds {work_done(queue)}. The ranking, the scale and every score can "
        "still change."
    )
    if any(
        trial.role == "reported" and trial.run.seed >= request.budget.seeds
        for outcome in outcomes
        for trial in outcome.trials
    ):
        note += " No reported agent is complete yet, so the leading configuration's tuning agents stand in."
    shutil.rmtree(folder.path / "provisional", ignore_errors=True)
    for name, data in request_report(request, results, note).items():
        folder.write(folder.path / "provisional" / name, data)
    print(f"Provisional. {note}")
    return results, folder.path / "provisional/report.html"

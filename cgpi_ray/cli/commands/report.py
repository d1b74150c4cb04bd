"""`cgpi report`."""

import shutil
from pathlib import Path

from cgpi_ray.cli.terminal import Terminal, work_done
from cgpi_ray.errors import UsageError
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.report.names import listed
from cgpi_ray.report.outputs import rewrite_outputs
from cgpi_ray.report.page import request_report
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Outcome, Results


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


def _incomplete(request: Request, outcomes: list[Outcome]) -> str:
    """Sentences on the algorithms that have no complete reported agent."""

    def named(arms: list[Arm]) -> str:
        return listed(arm.algorithm.name + f" on {arm.name}" * (len(request.suites) > 1) for arm in arms)

    shown = [outcome.arm for outcome in outcomes]
    standing_in = [
        outcome.arm
        for outcome in outcomes
        if any(trial.role == "reported" and trial.run.seed >= request.budget.seeds for trial in outcome.trials)
    ]
    several, text = len(request.arms) > len(request.suites), ""
    if standing_in:
        whose = f" of {named(standing_in)}" * several
        text += f" No reported agent{whose} is complete yet, so the leading configuration's tuning agents stand in."
        text += " They have other seeds, and may have had fewer steps." * (len(standing_in) < len(shown) and several)
    if several and (missing := [arm for arm in request.arms if arm not in shown]):
        text += f" No agent of {named(missing)} is complete yet, so this covers only {named(shown)}."
    return text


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
    note += _incomplete(request, outcomes)
    shutil.rmtree(folder.path / "provisional", ignore_errors=True)
    for name, data in request_report(request, results, note).items():
        folder.write(folder.path / "provisional" / name, data)
    print(f"Provisional. {note}")
    return results, folder.path / "provisional/report.html"

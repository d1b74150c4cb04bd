"""What the terminal shows: the plan, live progress, then the results."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.experiment.estimate import Estimate
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.report.algorithm_sections import algorithm_differences_section, algorithms_section
from cgpi_ray.report.feature_sections import feature_sections
from cgpi_ray.report.headline import finding
from cgpi_ray.report.names import has_several_algorithms, listed
from cgpi_ray.report.plan import change_line, plan_lines
from cgpi_ray.report.sections import Section, failures, ranking_section, searches, transfer_section
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.results import Results

if TYPE_CHECKING:
    from cgpi_ray.execution.cluster.stalls import Stall  # loads ray

_LOG_SECONDS, _POST_SECONDS, _REDRAW_SECONDS = 15.0, 5.0, 0.5
_FAILURES_NAMED, _RANKS_SHOWN, _RANKS_OF_EACH, _PAIRS_SHOWN = 5, 10, 3, 10


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def work_done(queue: WorkQueue) -> str:
    (steps, evaluations), (all_steps, all_evaluations) = queue.left(), queue.planned
    return (
        f"{all_steps - steps:,} of {all_steps:,} training steps, {all_evaluations - evaluations:,} of "
        f"{all_evaluations:,} evaluations"
    )


def _standing(queue: WorkQueue, cores: int, stalls: "list[Stall]") -> tuple[float, str]:
    """The share of this command's work that is done, and a line with the time left."""
    tally, (steps, evaluations) = queue.tally, queue.left()
    all_steps, all_evaluations = queue.planned
    done = f"trained {1 - steps / all_steps:.0%}, evaluated {all_evaluations - evaluations}/{all_evaluations}"
    spent = tally.training_seconds + tally.evaluation_seconds
    needed = steps * tally.training_seconds / max(tally.steps, 1)
    needed += evaluations * tally.evaluation_seconds / max(tally.evaluations, 1)
    share = spent / (spent + needed) if spent else 0
    if stalls:
        longest = max(stalls, key=lambda stall: stall.seconds)
        others = f", with {len(stalls) - 1} more" * (len(stalls) > 1)
        return share, f"{done}, stalled for {duration(longest.seconds)}: {longest.work}{others}"
    if not spent:
        return 0, f"{done}, estimating the time left"
    # Until the first evaluation ends, its cost is unknown.
    about = "at least" if evaluations and not tally.evaluations else "about"
    return share, f"{done}, {about} {duration(needed / cores)} left"


def _stall_line(stall: "Stall") -> str:
    place, printed = (
        f", in {stall.place}" * bool(stall.place),
        f" It last printed: {stall.last_line}" * bool(stall.last_line),
    )
    return (
        f"Stalled: {stall.work} has made no step for {duration(stall.seconds)}{place}. It is process {stall.pid} on "
        f"{stall.host}; ending it tries the work again. Its output is in {stall.output} and .err.{printed}"
    )


def _transfer(results: Results, *, brief: bool = False) -> list[Section]:
    sections = []
    for finalist in results.finalists:
        if not brief or len(results.methods_of(finalist)) > 1:
            sections.append(transfer_section(results, finalist, brief=brief))
        sections += feature_sections(results, finalist)
    return sections


def _comparison(results: Results) -> list[Section]:
    """Each algorithm's own tables in short, and then those that compare the algorithms."""
    sections = [*_transfer(results, brief=True), algorithms_section(results)]
    # The pairs with the first algorithm come first, and are always shown.
    gains = algorithm_differences_section(results, pairs=max(_PAIRS_SHOWN, len(results.finalists) - 1))
    narrow = gains.table.loc[:, ~gains.table.columns.str.startswith("P(better)")]
    return sections + [gains._replace(table=narrow)] * bool(len(narrow))


class Terminal:
    def __init__(self) -> None:
        # Users' names are printed, so nothing may be read as markup.
        self._console = Console(markup=False, highlight=False, emoji=False)
        if not self._console.is_terminal:
            self._console.width = 120

    def say(self, line: str = "") -> None:
        has_path = "/" in line  # paths and links must stay whole, to be clicked
        self._console.print(line, soft_wrap=has_path or not self._console.is_terminal)

    def plan(self, launch: LaunchConfig, queue: WorkQueue) -> None:
        self.say(f"Plan for {launch.request.name}: {launch.request.budget_name} budget, in {launch.folder.path}")
        for line in plan_lines(launch.request):
            self.say(f"  {line}")
        for change in launch.identities.changes:
            self.say(f"  {change_line(change)}")
        self.say(f"  Already done: {work_done(queue)}")

    def estimate(self, cost: Estimate) -> None:
        self.say(
            f"  Estimated time: {duration(cost.wall_seconds)} on {cost.cores} of this machine's cores "
            f"({cost.core_seconds / 3600:.3g} core-hours), and {cost.disk_bytes / 1e6:,.0f} MB of disk"
        )
        if cost.untimed:
            self.say(f"  That leaves out {listed(cost.untimed)}: an External is timed only by training it.")

    @contextmanager
    def progress(self, folder: Folder, queue: WorkQueue) -> Iterator["_Progress"]:
        columns = BarColumn(bar_width=16), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal) as bar:
            yield _Progress(self, bar, folder, queue)

    def results(self, results: Results) -> None:
        for own in map(results.on, results.envs):
            sections = [
                ranking_section(part, _RANKS_OF_EACH if name else _RANKS_SHOWN, name) for name, part in searches(own)
            ]
            sections += _comparison(own) if has_several_algorithms(own) else _transfer(own)
            sections[-1].notes.extend([*failures(own)[:_FAILURES_NAMED], f"\n{finding(own)}"])
            self._sections(sections)

    def _sections(self, sections: list[Section]) -> None:
        for section in sections:
            self.say(f"\n{section.title}")
            table = Table(box=None, header_style="bold", padding=(0, 1))
            for position, heading in enumerate(section.table.columns):
                is_text = not position or heading == "configuration"
                table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
            for row in section.table.itertuples(index=False):
                table.add_row(*map(Text, row))
            self._console.print(table)
            for note in section.notes:
                self.say(note)


class _Progress:
    """A bar on a terminal, an occasional line in a log, and the news for `cgpi status`."""

    def __init__(self, terminal: Terminal, bar: Progress, folder: Folder, queue: WorkQueue) -> None:
        self._terminal, self._bar, self._folder, self._queue = terminal, bar, folder, queue
        self._task = bar.add_task("starting", total=1)
        self._named: set[tuple[str, int, float]] = set()
        self._started = self._shown = self._posted = self._logged = time.monotonic()

    def __call__(self, cores: int, stalls: "list[Stall]") -> None:
        now = time.monotonic()
        if now - self._shown < _REDRAW_SECONDS:
            return
        self._shown = now
        for stall in stalls:
            if (stall.host, stall.pid, stall.last_step) not in self._named:
                self._named.add((stall.host, stall.pid, stall.last_step))
                self._terminal.say(_stall_line(stall))
        completed, text = _standing(self._queue, cores, stalls)
        self._bar.update(self._task, completed=completed, description=text)
        if now - self._posted > _POST_SECONDS:
            self._posted = now
            self._folder.post(text)
        # A log hears less often as a sweep goes on, down to once in ten minutes.
        if self._bar.disable and now - self._logged > min(max(_LOG_SECONDS, (now - self._started) / 20), 600):
            self._logged = now
            self._terminal.say(f"  {duration(now - self._started)}: {text}")

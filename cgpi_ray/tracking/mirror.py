"""Keeps MLflow in step with the study folder, from a thread, so that training never waits for it."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Entry, Request, RequestFiles
from cgpi_ray.study.results import Outcome, Results
from cgpi_ray.study.runs import RunFiles
from cgpi_ray.tracking.connection import Address, without_credentials
from cgpi_ray.tracking.experiment import Experiment
from cgpi_ray.tracking.nodes import config_node, finished_nodes, seed_node, sweep_node

_FLUSH_SECONDS, _GOODBYE_SECONDS = 5.0, 10.0
_ARTIFACTS = ("report.html", "summary.csv", "ranking.csv")


class Mirror(AbstractContextManager["Mirror"]):
    """A failure here is reported once and stops nothing: the folder has it all, and a later write catches up."""

    def __init__(self, folder: Folder, request: Request, *, warn: Callable[[str], None]) -> None:
        self._folder, self._request, self._warn = folder, request, warn
        self._address, self._warned = Address(), False
        self._experiment: Experiment | None = None
        self._changed: dict[tuple[str, str, int], tuple[Entry, bool]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="mlflow", daemon=True)
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._thread.start()

    def training(self, entry: Entry, paused: bool) -> None:
        """Notes that an agent has progressed, and whether it has reached `entry.steps`."""
        self._changed[entry.place] = entry, paused

    def finish(self, outcomes: Sequence[Outcome], results: Results, files: RequestFiles) -> str | None:
        """Writes the whole request. Returns where to see it, if MLflow could be reached."""
        self._stop.set()
        self._thread.join()
        request, sweep = self._request, sweep_node(self._folder.manifest["name"], self._request)
        curves = {
            entry.place: RunFiles(self._folder, entry.run).curve(entry.steps)
            for outcome in outcomes
            for entry in outcome.entries
        }

        def write(experiment: Experiment) -> None:
            if not experiment.has(sweep.path):
                experiment.write(sweep)
            for node in finished_nodes(sweep, request, outcomes, results, curves):
                experiment.write(node, [files.path / name for name in _ARTIFACTS] if node is sweep else None)

        experiment = self._attempt(write)
        return self._address.link(experiment.id) if experiment else None

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        self._stop.set()
        self._thread.join(_GOODBYE_SECONDS)
        if self._experiment and not self._thread.is_alive():
            status = "FAILED" if kind and issubclass(kind, Exception) else "KILLED"
            self._attempt(lambda experiment: experiment.end_running(status))

    def _follow(self) -> None:
        self._attempt(self._flush)
        while not self._stop.wait(_FLUSH_SECONDS):
            if self._changed:
                self._attempt(self._flush)

    def _flush(self, experiment: Experiment) -> None:
        if self._changed:
            experiment.write(sweep_node(self._folder.manifest["name"], self._request))
        for place in list(self._changed):
            entry, paused = self._changed.pop(place)
            curve = RunFiles(self._folder, entry.run).curve(entry.steps)
            curve.pop(entry.steps, None)  # it may be only a rung's end, which the finished curve leaves out
            node = seed_node(self._request, entry, curve)
            node.status = "FINISHED" if paused else "RUNNING"
            experiment.write(config_node(self._request, entry))
            experiment.write(node)

    def _attempt(self, write: Callable[[Experiment], None]) -> Experiment | None:
        try:
            manifest = self._folder.manifest
            self._experiment = self._experiment or Experiment(
                self._address.connect(), manifest["name"], manifest["id"], self._request.key
            )
            write(self._experiment)
        except Exception as error:
            self._experiment = None  # a write may have arrived unconfirmed, so the runs are read again
            if not self._warned:
                self._warned = True
                reason = without_credentials(" ".join(str(error).split()))[:200]
                self._warn(
                    f"MLflow at {self._address} failed: {reason}. "
                    "Nothing is lost; the same command brings it up to date."
                )
        return self._experiment

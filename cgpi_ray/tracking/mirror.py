"""Keeps MLflow in step with the study folder, from a thread, so that training never waits for it."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Place, Request, Trial
from cgpi_ray.study.results import Results
from cgpi_ray.study.runs.curves import curve_rows
from cgpi_ray.study.runs.files import RunFiles
from cgpi_ray.tracking.connection import Address
from cgpi_ray.tracking.experiment import Experiment
from cgpi_ray.tracking.nodes import config_node, seed_node, sweep_node
from cgpi_ray.tracking.publishing import publish

_FLUSH_SECONDS, _GOODBYE_SECONDS = 5.0, 10.0


class Mirror(AbstractContextManager["Mirror"]):
    """A failure here is reported once and stops nothing: the folder has it all, and a later write catches up."""

    def __init__(self, files: RequestFiles, request: Request, *, warn: Callable[[str], None]) -> None:
        self._files, self._request, self._warn = files, request, warn
        self._address, self._warned = Address(), False
        self._experiment: Experiment | None = None
        self._changed: dict[Place, tuple[Trial, bool]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="mlflow", daemon=True)
        self._thread.start()

    def training(self, trial: Trial, paused: bool) -> None:
        """Notes that an agent has progressed, and whether it has reached `entry.steps`."""
        self._changed[trial.place] = trial, paused

    def finish(self, results: Results) -> str | None:
        """Writes the whole request. Returns where to see it, if MLflow could be reached."""
        self._stop.set()
        self._thread.join()
        experiment = self._attempt(lambda experiment: publish(experiment, self._files, results))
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
            experiment.write(sweep_node(self._request))
        for place in list(self._changed):
            if self._stop.is_set():
                return
            trial, paused = self._changed.pop(place)
            curve = RunFiles(self._files.folder, trial.run).curve(trial.steps)
            curve.pop(trial.steps, None)  # it may be only a rung's end, which the finished curve leaves out
            node = seed_node(self._request, trial, curve_rows(curve))
            node.status = "FINISHED" if paused else "RUNNING"
            experiment.write(config_node(self._request, trial))
            experiment.write(node)

    def _attempt(self, write: Callable[[Experiment], None]) -> Experiment | None:
        try:
            self._experiment = self._experiment or Experiment(self._address, self._files.folder)
            write(self._experiment)
        except Exception as error:
            self._experiment = None  # a write may have arrived unconfirmed, so the runs are read again
            if not self._warned:
                self._warned = True
                self._warn(
                    f"MLflow at {self._address} failed: {self._address.reason(error)}. "
                    "Nothing is lost: it catches up when it is back, or with `cgpi sync`."
                )
        return self._experiment

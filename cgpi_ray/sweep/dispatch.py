"""Feeds the agenda to Ray Tune and to the evaluation pool, so that every core has one job."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial

from cgpi_ray.sweep.agenda import Agenda, Goal
from cgpi_ray.sweep.pool import EvaluationPool
from cgpi_ray.sweep.trainable import UsfaTrainable
from cgpi_ray.sweep.work import Job, Parcel

_CORES_PER_EVALUATOR = 4
_POLL_SECONDS, _RECOUNT_SECONDS = 0.1, 5.0

_TUNE_SETTINGS = {
    # The study folder is the record, so Tune's own logs and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even at verbose=0
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # `Cores` limits the trials; Tune's default would start them one at a time.
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
}


class Cores:
    """Shares the cluster's cores between trials and evaluations."""

    def __init__(self, agenda: Agenda, pool: EvaluationPool, show: Callable[[int], None]) -> None:
        self._agenda, self._pool, self._show = agenda, pool, show
        self._trials: dict[str, tuple[Goal, Job]] = {}
        self._count, self._counted = 1, -float("inf")

    def tend(self, wait: float = 0) -> None:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._count, self._counted = max(1, int(ray.cluster_resources().get("CPU", 0))), time.monotonic()
        self._pool.collect(wait)
        free = self._count - len(self._trials)
        # While training waits, evaluation gets a share of the cores; otherwise it gets all that are free.
        share = max(1, self._count // _CORES_PER_EVALUATOR, free - len(self._agenda.to_train))
        self._pool.fill(min(free, share))
        self._show(self._count)

    def next_job(self, trial_id: str) -> Job | None:
        self.tend()
        # With no trial alive, Tune would sleep a second between asking, so the waiting is done here.
        while not self._trials and self._agenda.to_train and self._pool.busy >= self._count:
            self.tend(_POLL_SECONDS)
        if not self._agenda.to_train or len(self._trials) + self._pool.busy >= self._count:
            return None
        goal = self._agenda.to_train.popleft()
        self._trials[trial_id] = goal, self._agenda.job(goal)
        return self._trials[trial_id][1]

    def receive(self, trial_id: str, parcel: Parcel) -> None:
        if trial_id in self._trials:
            goal, job = self._trials.pop(trial_id) if parcel.last else self._trials[trial_id]
            job.checkpoint = None
            self._agenda.receive(goal, parcel)


class _AgendaSearcher(tune.search.Searcher):
    def __init__(self, agenda: Agenda, cores: Cores) -> None:
        super().__init__()
        self._agenda, self._cores = agenda, cores

    def suggest(self, trial_id: str) -> Any:
        if self._agenda.training_is_over:
            return self.FINISHED
        job = self._cores.next_job(trial_id)
        return job and {"job": job}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if error:
            self._cores.receive(trial_id, Parcel(crash="its worker died", last=True))

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """The agenda is rebuilt from the study folder, never from Tune's state."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Receiver(tune.Callback):
    def __init__(self, cores: Cores) -> None:
        self._cores = cores

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        self._cores.receive(trial.trial_id, result.pop("parcel"))

    def __getstate__(self) -> dict[str, Any]:
        return {}


def work_through(agenda: Agenda, show: Callable[[int], None]) -> None:
    """Returns once all is trained and evaluated. `show` is called often, with the number of cores."""
    with closing(EvaluationPool(agenda)) as pool:
        cores = Cores(agenda, pool, show)
        if not agenda.training_is_over:
            with tempfile.TemporaryDirectory(prefix="cgpi-tune-") as scratch, patch.dict(os.environ, _TUNE_SETTINGS):
                tune.run(
                    UsfaTrainable,
                    name="cgpi",
                    search_alg=_AgendaSearcher(agenda, cores),
                    num_samples=-1,
                    reuse_actors=True,
                    callbacks=[_Receiver(cores)],
                    storage_path=scratch,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                    raise_on_failed_trial=False,
                    verbose=0,
                )
        while not agenda.is_over:
            cores.tend(_POLL_SECONDS)

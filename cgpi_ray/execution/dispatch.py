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

from cgpi_ray.execution.chunk_server import Depot
from cgpi_ray.execution.cluster.capacity import capacity, has_gpus
from cgpi_ray.execution.cluster.stalls import Stall, StallWatch
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.pool import EvaluationPool
from cgpi_ray.execution.queue import Agenda, Goal
from cgpi_ray.execution.trainable import UsfaTrainable
from cgpi_ray.execution.work import Job, Parcel
from cgpi_ray.experiment.launch.config import Order

_CORES_PER_EVALUATOR, _REPORTS_A_SECOND = 4, 20
_POLL_SECONDS, _RECOUNT_SECONDS = 0.1, 2.0

Show = Callable[[int, list[Stall]], None]
"""It is called often, with the number of cores and the work that hangs."""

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
    """Shares this sweep's cores between trials and evaluations."""

    def __init__(
        self,
        order: Order,
        agenda: Agenda,
        pool: EvaluationPool,
        depot: Depot,
        show: Show,
        joined: bool,
    ) -> None:
        self._order, self._agenda, self._pool, self._show, self._joined = order, agenda, pool, show, joined
        self._depot, self.needs = depot, {"memory": order.trial_bytes} if order.trial_bytes else {}
        if order.machines.gpu_share and has_gpus(joined=joined):
            self.needs["GPU"] = order.machines.gpu_share
        self.needs |= {**order.machines.resources, "CPU": 1.0}
        self._trials: dict[str, tuple[Goal, Job]] = {}
        self._heard: dict[str, float] = {}
        self._stall_watch = StallWatch()
        self._recount()

    def _recount(self) -> None:
        wanted = len(self._trials) + self._pool.busy + len(self._agenda.to_train) + len(self._agenda.to_evaluate)
        self._capacity, self._counted = capacity(self.needs, wanted, joined=self._joined), time.monotonic()

    def tend(self, wait: float = 0) -> None:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._recount()
        self._pool.collect(wait)
        cores, trials, growth = self._capacity
        free, waiting = cores - len(self._trials), min(len(self._agenda.to_train), trials - len(self._trials))
        # While training waits, evaluation gets a share of the cores; otherwise it gets all that are free.
        share = max(1, cores // _CORES_PER_EVALUATOR, free - max(waiting, 0))
        self._pool.fill(share if growth else min(free, share))
        now = time.monotonic()
        silent = now - min([now, *self._heard.values(), *self._pool.started])
        self._show(cores, self._stall_watch.stalls(silent))

    def _has_room(self) -> bool:
        cores, trials, growth = self._capacity
        # Trials that wait for a node are what makes an autoscaler add one.
        return len(self._trials) < (trials + growth if growth else min(trials, cores - self._pool.busy))

    def next_job(self, trial_id: str) -> Job | None:
        self.tend()
        # With no trial alive, Tune would sleep a second between asking, so the waiting is done here.
        while not self._trials and self._agenda.to_train and not self._has_room():
            self.tend(_POLL_SECONDS)
        if not self._agenda.to_train or not self._has_room():
            return None
        goal = self._agenda.to_train.popleft()
        job = self._agenda.job(goal, self._order.machines.checkpoint_seconds)
        if job.checkpoint and job.chunk_folder.is_dir():
            job.read = self._depot.reader()
        # On a large cluster, trials report less often, down to once a checkpoint, so that one driver keeps up.
        job.report_seconds = max(1, min(self._capacity.cores / _REPORTS_A_SECOND, job.checkpoint_seconds))
        self._trials[trial_id], self._heard[trial_id] = (goal, job), time.monotonic()
        return job

    def receive(self, trial_id: str, parcel: Parcel) -> None:
        if trial_id in self._trials:
            goal, job = self._trials.pop(trial_id) if parcel.last else self._trials[trial_id]
            job.checkpoint, self._heard[trial_id] = None, time.monotonic()
            if parcel.last:
                del self._heard[trial_id]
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
            self._cores.receive(trial_id, Parcel(crash=Crash("its worker died"), last=True))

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


def work_through(order: Order, agenda: Agenda, show: Show, *, joined: bool) -> None:
    """Returns once all is trained and evaluated."""
    shipment = ray.put(order.shipment)
    with closing(EvaluationPool(agenda, shipment)) as pool, closing(Depot(order.folder.path)) as depot:
        cores = Cores(order, agenda, pool, depot, show, joined)
        if not agenda.training_is_over:
            _run_trials(agenda, cores, shipment)
        while not agenda.is_over:
            cores.tend(_POLL_SECONDS)


def _run_trials(agenda: Agenda, cores: Cores, shipment: ray.ObjectRef) -> None:
    with tempfile.TemporaryDirectory(prefix="cgpi-tune-") as scratch, patch.dict(os.environ, _TUNE_SETTINGS):
        try:
            tune.run(
                tune.with_parameters(UsfaTrainable, shipment=(shipment,)),
                name="cgpi",
                search_alg=_AgendaSearcher(agenda, cores),
                num_samples=-1,
                resources_per_trial=tune.PlacementGroupFactory([cores.needs]),
                reuse_actors=True,
                callbacks=[_Receiver(cores)],
                storage_path=scratch,
                trial_dirname_creator=lambda trial: trial.trial_id,
                raise_on_failed_trial=False,
                verbose=0,
            )
        except tune.TuneError as wrapper:
            # Tune rewords whatever a callback raises, such as a full disk, as a traceback.
            raise wrapper.__context__ or wrapper from None

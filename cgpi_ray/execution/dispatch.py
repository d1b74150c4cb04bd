"""Feeds the agenda to Ray Tune and to the evaluation pool, so that every core has one job."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import ray
from ray import tune

from cgpi_ray.execution.chunk_server import ChunkServer
from cgpi_ray.execution.cluster.capacity import capacity, has_gpus
from cgpi_ray.execution.cluster.stalls import Stall, StallWatch
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.overrides import override_environ
from cgpi_ray.execution.pool import EvaluationPool
from cgpi_ray.execution.queue import WorkItem, WorkQueue
from cgpi_ray.execution.trainable import AgentTrainable
from cgpi_ray.execution.work import Job, TrainResult
from cgpi_ray.experiment.launch.config import LaunchConfig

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
    # `CoreAllocator` limits the trials; Tune's default would start them one at a time.
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
}


class CoreAllocator:
    """Shares this sweep's cores between trials and evaluations."""

    def __init__(
        self,
        launch: LaunchConfig,
        queue: WorkQueue,
        pool: EvaluationPool,
        chunk_server: ChunkServer,
        show: Show,
        joined: bool,
    ) -> None:
        self._launch, self._queue, self._pool, self._show, self._joined = launch, queue, pool, show, joined
        self._chunk_server, self.needs = chunk_server, {"memory": launch.trial_bytes} if launch.trial_bytes else {}
        if launch.machines.gpu_share and has_gpus(joined=joined):
            self.needs["GPU"] = launch.machines.gpu_share
        self.needs |= {**launch.machines.resources, "CPU": 1.0}
        self._trials: dict[str, tuple[WorkItem, Job]] = {}
        self._heard: dict[str, float] = {}
        self._stall_watch = StallWatch()
        self._recount()

    def _recount(self) -> None:
        wanted = len(self._trials) + self._pool.busy + len(self._queue.to_train) + len(self._queue.to_evaluate)
        self._capacity, self._counted = capacity(self.needs, wanted, joined=self._joined), time.monotonic()

    def tend(self, wait: float = 0) -> None:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._recount()
        self._pool.collect(wait)
        cores, trials, growth = self._capacity
        free, waiting = cores - len(self._trials), min(len(self._queue.to_train), trials - len(self._trials))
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
        while not self._trials and self._queue.to_train and not self._has_room():
            self.tend(_POLL_SECONDS)
        if not self._queue.to_train or not self._has_room():
            return None
        item = self._queue.to_train.popleft()
        job = self._queue.job(item, self._launch.machines.checkpoint_seconds)
        if job.checkpoint and job.chunk_folder.is_dir():
            job.read = self._chunk_server.reader()
        # On a large cluster, trials report less often, down to once a checkpoint, so that one driver keeps up.
        job.report_seconds = max(1, min(self._capacity.cores / _REPORTS_A_SECOND, job.checkpoint_seconds))
        self._trials[trial_id], self._heard[trial_id] = (item, job), time.monotonic()
        return job

    def receive(self, trial_id: str, result: TrainResult) -> None:
        if trial_id in self._trials:
            item, job = self._trials.pop(trial_id) if result.last else self._trials[trial_id]
            job.checkpoint, self._heard[trial_id] = None, time.monotonic()
            if result.last:
                del self._heard[trial_id]
            self._queue.receive(item, result)


class _QueueSearcher(tune.search.Searcher):
    def __init__(self, queue: WorkQueue, cores: CoreAllocator) -> None:
        super().__init__()
        self._queue, self._cores = queue, cores

    def suggest(self, trial_id: str) -> Any:
        if self._queue.training_is_over:
            return self.FINISHED
        job = self._cores.next_job(trial_id)
        return job and {"job": job}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if error:
            self._cores.receive(trial_id, TrainResult(crash=Crash("its worker died"), last=True))

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """The agenda is rebuilt from the study folder, never from Tune's state."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Receiver(tune.Callback):
    def __init__(self, cores: CoreAllocator) -> None:
        self._cores = cores

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict, **info: Any) -> None:
        self._cores.receive(trial.trial_id, result.pop("train_result"))

    def __getstate__(self) -> dict[str, Any]:
        return {}


def work_through(launch: LaunchConfig, queue: WorkQueue, show: Show, *, joined: bool) -> None:
    """Returns once all is trained and evaluated."""
    bundle = ray.put(launch.bundle)
    with closing(EvaluationPool(queue, bundle)) as pool, closing(ChunkServer(launch.folder.path)) as chunk_server:
        cores = CoreAllocator(launch, queue, pool, chunk_server, show, joined)
        if not queue.training_is_over:
            _run_trials(queue, cores, bundle)
        while not queue.is_over:
            cores.tend(_POLL_SECONDS)


def _run_trials(queue: WorkQueue, cores: CoreAllocator, bundle: ray.ObjectRef) -> None:
    with tempfile.TemporaryDirectory(prefix="cgpi-tune-") as scratch, override_environ(_TUNE_SETTINGS):
        try:
            tune.run(
                tune.with_parameters(AgentTrainable, bundle=(bundle,)),
                name="cgpi",
                search_alg=_QueueSearcher(queue, cores),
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

"""Shares a sweep's cores between training and evaluation, so that every core has one job. It makes no Ray calls."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from cgpi_ray.execution.cluster.capacity import Capacity
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.queue import WorkItem, WorkQueue
from cgpi_ray.execution.work.jobs import Job, TrainResult

_CORES_PER_EVALUATOR = 4
_REPORTS_A_SECOND = 20
_POLL_SECONDS = 0.1
_RECOUNT_SECONDS = 2.0


def evaluation_limit(capacity: Capacity, running_trials: int, waiting_trials: int) -> int:
    """Returns how many evaluations may run: a share of the cores, or all that no waiting trial can take."""
    free = capacity.cores - running_trials
    startable = max(0, min(waiting_trials, capacity.trials - running_trials))
    share = max(1, capacity.cores // _CORES_PER_EVALUATOR, free - startable)
    # Under an autoscaler, trials outnumber the cores, so evaluation would never find a free one.
    return share if capacity.growth else min(free, share)


def trial_limit(capacity: Capacity, running_evaluations: int) -> int:
    """Returns how many trials Tune may have at once."""
    if capacity.growth:
        # Trials that wait for a node are what makes an autoscaler add one.
        return capacity.trials + capacity.growth
    return min(capacity.trials, capacity.cores - running_evaluations)


def report_interval(cores: int, checkpoint_seconds: float) -> float:
    """Returns the seconds between a trial's reports. They grow with the cluster, so that one driver keeps up."""
    return max(1, min(cores / _REPORTS_A_SECOND, checkpoint_seconds))


class Pool(Protocol):
    """The part of `EvaluationPool` that the allocator uses."""

    @property
    def busy(self) -> int: ...

    @property
    def start_times(self) -> list[float]: ...

    def fill(self, size: int) -> None: ...

    def collect(self, timeout: float) -> None: ...


class CoreAllocator:
    """Decides when each trial and each evaluation starts, and passes trials' results to the queue.

    Args:
        measure_capacity: Takes the number of cores that the sweep could use, and returns the room that it has.
        chunk_reader: Returns the function with which a resumed trial fetches its replay chunks.
        on_poll: Is called often, with the sweep's cores and the seconds since its quietest job was heard from.
        clock: Must be the clock of the pool's `start_times`.
    """

    def __init__(
        self,
        queue: WorkQueue,
        pool: Pool,
        *,
        checkpoint_seconds: float,
        measure_capacity: Callable[[int], Capacity],
        chunk_reader: Callable[[], Callable[[Path], bytes]],
        on_poll: Callable[[int, float], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._queue, self._pool, self._checkpoint_seconds = queue, pool, checkpoint_seconds
        self._measure_capacity, self._chunk_reader = measure_capacity, chunk_reader
        self._on_poll, self._clock = on_poll, clock
        self._trials: dict[str, tuple[WorkItem, Job]] = {}
        self._last_heard: dict[str, float] = {}
        self._recount()

    def poll(self, timeout: float = 0) -> None:
        """Collects finished evaluations, waiting up to `timeout` seconds for one, and starts those that have room."""
        if self._clock() - self._counted_at > _RECOUNT_SECONDS:
            self._recount()
        self._pool.collect(timeout)
        self._pool.fill(evaluation_limit(self._capacity, len(self._trials), len(self._queue.to_train)))
        now = self._clock()
        self._on_poll(self._capacity.cores, now - min([now, *self._last_heard.values(), *self._pool.start_times]))

    def next_job(self, trial_id: str) -> Job | None:
        """Returns the job for a new trial, or None if there is no work or no room for one now."""
        self.poll()
        # With no trial alive, Tune would sleep a second between asking, so the waiting is done here.
        while not self._trials and self._queue.to_train and not self._has_room():
            self.poll(_POLL_SECONDS)
        if not self._queue.to_train or not self._has_room():
            return None
        item = self._queue.to_train.popleft()
        job = self._queue.job(item, self._checkpoint_seconds)
        if job.checkpoint and job.chunk_folder.is_dir():
            job.read = self._chunk_reader()
        job.report_seconds = report_interval(self._capacity.cores, job.checkpoint_seconds)
        self._trials[trial_id], self._last_heard[trial_id] = (item, job), self._clock()
        return job

    def receive(self, trial_id: str, result: TrainResult) -> None:
        """Passes a trial's result to the queue. Its last result frees its core, and anything later is ignored."""
        if trial_id not in self._trials:
            return
        item, job = self._trials[trial_id]
        job.checkpoint = None  # the worker has it by now, and Tune keeps every job to the end
        self._last_heard[trial_id] = self._clock()
        if result.last:
            del self._trials[trial_id], self._last_heard[trial_id]
        self._queue.receive(item, result)

    def trial_died(self, trial_id: str) -> None:
        """Frees the core of a trial whose worker is gone, and reports the crash to the queue."""
        self.receive(trial_id, TrainResult(crash=Crash("its worker died"), last=True))

    def finish_evaluations(self) -> None:
        """Runs the evaluations that are left once training is over."""
        while not self._queue.is_over:
            self.poll(_POLL_SECONDS)

    def _has_room(self) -> bool:
        return len(self._trials) < trial_limit(self._capacity, self._pool.busy)

    def _recount(self) -> None:
        wanted = len(self._trials) + self._pool.busy + len(self._queue.to_train) + len(self._queue.to_evaluate)
        self._capacity, self._counted_at = self._measure_capacity(wanted), self._clock()

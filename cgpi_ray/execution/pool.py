"""The actors that evaluate finished agents on the targets."""

import time
from typing import Any

import ray
from ray.exceptions import RayError

from cgpi_ray.execution.cluster.stalls import showing_life
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.queue import WorkItem, WorkQueue
from cgpi_ray.execution.work.evaluation import play_targets
from cgpi_ray.execution.work.jobs import EvaluationJob, EvaluationResult
from cgpi_ray.experiment.launch.bundle import CodeBundle


# It reserves no CPU, since an idle actor that did could starve Tune for ever. `CoreAllocator` counts instead.
@ray.remote(num_cpus=0, scheduling_strategy="SPREAD")
class EvaluationActor:
    """A worker process that runs one evaluation at a time."""

    def __init__(self, bundle: CodeBundle) -> None:
        self._bundle = bundle

    def play(self, job: EvaluationJob) -> EvaluationResult | Crash:
        try:
            with showing_life(f"the evaluation of {job.label}"):
                self._bundle.install()
                return play_targets(job, self._bundle)
        except Exception as error:
            return Crash.of(error)


class EvaluationPool:
    """Runs the queue's evaluations on actors, which it starts as needed and then reuses."""

    def __init__(self, queue: WorkQueue, bundle: ray.ObjectRef) -> None:
        self._queue, self._bundle = queue, bundle
        self._idle: list[Any] = []
        self._busy: dict[ray.ObjectRef, tuple[Any, WorkItem, float]] = {}

    @property
    def start_times(self) -> list[float]:
        """The `time.monotonic()` at which each running evaluation began."""
        return [started for _, _, started in self._busy.values()]

    @property
    def busy(self) -> int:
        """The number of evaluations that are running."""
        return len(self._busy)

    def fill(self, size: int) -> None:
        """Starts waiting evaluations until `size` are running."""
        while self._queue.to_evaluate and self.busy < size:
            item = self._queue.to_evaluate.popleft()
            actor = self._idle.pop() if self._idle else EvaluationActor.remote(self._bundle)  # type: ignore[attr-defined]
            self._busy[actor.play.remote(self._queue.evaluation_job(item))] = actor, item, time.monotonic()

    def collect(self, timeout: float) -> None:
        """Passes finished evaluations to the queue, waiting up to `timeout` seconds for the first."""
        while self._busy and (ready := ray.wait(list(self._busy), timeout=timeout)[0]):
            actor, item, _ = self._busy.pop(ready[0])
            timeout = 0
            try:
                answer = ray.get(ready[0])
                self._idle.append(actor)
            except RayError as error:
                answer = Crash(f"its worker died ({type(error).__name__})")
                self._idle.clear()  # they may have shared its node, and each would cost the agent an attempt
            if isinstance(answer, Crash):
                self._queue.evaluation_crashed(item, answer)
            else:
                self._queue.receive_returns(item, answer)

    def close(self) -> None:
        for actor in self._idle + [actor for actor, *_ in self._busy.values()]:
            ray.kill(actor)

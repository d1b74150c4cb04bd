"""Runs the work queue's training as Ray Tune trials."""

import tempfile
from typing import Any

import ray
from ray import tune

from cgpi_ray.execution.allocator import CoreAllocator
from cgpi_ray.execution.overrides import override_environ
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.execution.trainable import AgentTrainable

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


def run_trials(queue: WorkQueue, allocator: CoreAllocator, bundle: ray.ObjectRef, resources: dict[str, float]) -> None:
    """Runs trials, each of which reserves `resources`, until the queue has nothing left to train."""
    # In a tuple, the reference reaches the trainable as a reference.
    trainable = tune.with_parameters(AgentTrainable, bundle=(bundle,))
    with tempfile.TemporaryDirectory(prefix="cgpi-tune-") as scratch, override_environ(_TUNE_SETTINGS):
        tuner = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([resources])),
            tune_config=tune.TuneConfig(
                search_alg=_QueueSearcher(queue, allocator),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="cgpi",
                storage_path=scratch,
                callbacks=[_ResultCallback(allocator)],
                # Checkpoints travel in the results. Tune's own would need a disk that all nodes share.
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as wrapper:
            # Tune rewords whatever a callback raises, such as a full disk, as a traceback.
            raise wrapper.__context__ or wrapper from None


class _QueueSearcher(tune.search.Searcher):
    """A Tune searcher that suggests the queue's next job whenever the allocator has room for it."""

    def __init__(self, queue: WorkQueue, allocator: CoreAllocator) -> None:
        super().__init__()
        self._queue, self._allocator = queue, allocator

    def suggest(self, trial_id: str) -> Any:
        if self._queue.training_is_over:
            return self.FINISHED
        job = self._allocator.next_job(trial_id)
        return job and {"job": job}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if error:
            self._allocator.trial_died(trial_id)

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """Saves nothing, because the queue is rebuilt from the study folder."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher and callbacks, but this run is never restored


class _ResultCallback(tune.Callback):
    """A Tune callback that hands each result to the allocator, and removes it so that Tune keeps no copy."""

    def __init__(self, allocator: CoreAllocator) -> None:
        self._allocator = allocator

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict, **info: Any) -> None:
        self._allocator.receive(trial.trial_id, result.pop("train_result"))

    def __getstate__(self) -> dict[str, Any]:
        return {}

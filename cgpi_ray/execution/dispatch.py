"""Connects a sweep's work queue to Ray Tune and to the evaluation pool."""

from collections.abc import Callable
from contextlib import closing

import ray

from cgpi_ray.execution.allocator import CoreAllocator
from cgpi_ray.execution.chunk_server import ChunkServer
from cgpi_ray.execution.cluster.capacity import capacity, has_gpus
from cgpi_ray.execution.cluster.stalls import Stall, StallWatch
from cgpi_ray.execution.pool import EvaluationPool
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.execution.tuner import run_trials
from cgpi_ray.experiment.launch.config import LaunchConfig

Show = Callable[[int, list[Stall]], None]
"""A progress display. It is called often, with the number of cores and the work that hangs."""


def work_through(launch: LaunchConfig, queue: WorkQueue, show: Show, *, joined: bool) -> None:
    """Trains and evaluates all that is in the queue. `joined` says that Ray is a cluster, and not a private one."""
    bundle, resources, stall_watch = ray.put(launch.bundle), _trial_resources(launch, joined), StallWatch()
    with closing(EvaluationPool(queue, bundle)) as pool, closing(ChunkServer(launch.folder.path)) as chunk_server:
        allocator = CoreAllocator(
            queue,
            pool,
            checkpoint_seconds=launch.machines.checkpoint_seconds,
            measure_capacity=lambda wanted: capacity(resources, wanted, joined=joined),
            chunk_reader=chunk_server.reader,
            on_poll=lambda cores, silent_seconds: show(cores, stall_watch.stalls(silent_seconds)),
        )
        if not queue.training_is_over:
            run_trials(queue, allocator, bundle, resources)
        allocator.finish_evaluations()


def _trial_resources(launch: LaunchConfig, joined: bool) -> dict[str, float]:
    """Returns the Ray resources that each trial reserves."""
    resources: dict[str, float] = {"memory": launch.trial_bytes} if launch.trial_bytes else {}
    if launch.machines.gpu_share and has_gpus(joined=joined):
        resources["GPU"] = launch.machines.gpu_share
    return resources | {**launch.machines.resources, "CPU": 1.0}

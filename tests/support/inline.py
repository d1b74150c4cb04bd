"""Works through a sweep without Ray, so that a test can choose the order and the moment of a crash."""

import dataclasses
import random
from types import SimpleNamespace

from toys import Walk

from cgpi_ray import Sweep
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.execution.work.evaluation import play_targets
from cgpi_ray.execution.work.jobs import TrainResult
from cgpi_ray.execution.work.trainer import trainer_for
from cgpi_ray.experiment.launch.bundle import UnfitWorkerError
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.report.plan import change_line
from cgpi_ray.study.outputs import RequestFiles

SMALL = {"hidden": 16, "replay_size": 32, "batch_size": 4, "target_period": 20}


class PowerCut(BaseException):
    pass


def small_sweep(space=None, **fields):
    space = SMALL | ({"lr": [1e-3, 1e-2]} if space is None else space)
    space = {name: values for name, values in space.items() if values is not None}
    return Sweep(
        **{"name": "test", "env": Walk, "space": space, "steps": 300, "seeds": 3, "episodes": 2, "out": "study"}
        | fields
    )


def run_inline(space=None, *, order_seed=0, alter=lambda item, result: result, report_seconds=1.0, **fields):
    launch, rng = LaunchConfig.checked(vars(small_sweep(space, **fields)), "custom"), random.Random(order_seed)
    with launch.folder.writing(launch.request.name):
        queue = WorkQueue(launch.folder, launch.request, launch.identities)
        files = RequestFiles(launch.folder, launch.request.key)
        launch.identities.store()
        files.begin(launch.request)
        while not queue.is_over:
            waiting = queue.to_evaluate or queue.to_train
            if order_seed is not None:
                waiting = rng.choice([waiting for waiting in (queue.to_train, queue.to_evaluate) if waiting])
                rng.shuffle(waiting)
            item = waiting.popleft()
            if waiting is queue.to_evaluate:
                try:
                    queue.receive_returns(item, play_targets(queue.evaluation_job(item), launch.bundle))
                except UnfitWorkerError as error:
                    queue.evaluation_crashed(item, Crash.of(error))
                continue
            try:
                job = dataclasses.replace(queue.job(item, 0), report_seconds=report_seconds)
                trainer, last = trainer_for(job, launch.bundle), False
            except UnfitWorkerError as error:
                queue.receive(item, TrainResult(crash=Crash.of(error), last=True))
                continue
            while not last:
                result = alter(item, trainer.advance())
                queue.receive(item, result)
                last = result.last
        results = tabulate(launch.folder, queue.outcomes())
        files.store(results.files(), "inline")
        files.make_latest(results.files())
    work = queue.tally.steps, queue.tally.evaluations
    return SimpleNamespace(
        results=results,
        files=results.files(),
        work=work,
        request=launch.request,
        winner=results.ranking["config"][0],
        plan="\n".join(map(change_line, launch.identities.changes)),
    )

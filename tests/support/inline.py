"""Works through a sweep without Ray, so that a test can choose the order and the moment of a crash."""

import random
from types import SimpleNamespace

from toys import Walk

from cgpi_ray import Sweep
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.queue import Agenda
from cgpi_ray.execution.work import Parcel, Trainer, play_targets
from cgpi_ray.experiment.launch.bundle import UnfitWorkerError
from cgpi_ray.experiment.launch.config import Order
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


def run_inline(space=None, *, order_seed=0, alter=lambda goal, parcel: parcel, **fields):
    order, rng = Order.checked(vars(small_sweep(space, **fields)), "custom"), random.Random(order_seed)
    with order.folder.writing(order.request.name):
        agenda = Agenda(order.folder, order.request, order.identities)
        files = RequestFiles(order.folder, order.request.key)
        order.identities.store()
        files.begin(order.request)
        while not agenda.is_over:
            queue = agenda.to_evaluate or agenda.to_train
            if order_seed is not None:
                queue = rng.choice([queue for queue in (agenda.to_train, agenda.to_evaluate) if queue])
                rng.shuffle(queue)
            goal = queue.popleft()
            if queue is agenda.to_evaluate:
                try:
                    agenda.receive_returns(goal, play_targets(agenda.evaluation_job(goal), order.shipment))
                except UnfitWorkerError as error:
                    agenda.evaluation_crashed(goal, Crash.of(error))
                continue
            try:
                trainer, last = Trainer(agenda.job(goal, 0), order.shipment), False
            except UnfitWorkerError as error:
                agenda.receive(goal, Parcel(crash=Crash.of(error), last=True))
                continue
            while not last:
                parcel = alter(goal, trainer.advance())
                agenda.receive(goal, parcel)
                last = parcel.last
        results = tabulate(order.folder, agenda.outcomes())
        files.store(results.files(), "inline")
        files.make_latest(results.files())
    work = agenda.tally.steps, agenda.tally.evaluations
    return SimpleNamespace(
        results=results,
        files=results.files(),
        work=work,
        request=order.request,
        winner=results.ranking["config"][0],
        plan="\n".join(map(change_line, order.identities.changes)),
    )

"""The Ray Tune trainable: one trial for each configuration and seed."""

from typing import Any

import ray
from ray import tune

from cgpi_ray.execution.cluster.stalls import showing_life
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.work import Parcel, Trainer
from cgpi_ray.experiment.launch.bundle import Shipment


class UsfaTrainable(tune.Trainable):
    """Reports parcels of bytes instead of Tune checkpoints, which would need a shared disk."""

    def setup(self, config: dict[str, Any], shipment: tuple[ray.ObjectRef] | None = None) -> None:
        """The shipment stays out of the config, which Tune copies into every result."""
        assert shipment
        self._shipment: Shipment = ray.get(shipment[0])
        self._trainer: Trainer | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def step(self) -> dict[str, Any]:
        job = self.config["job"]
        try:
            with showing_life(f"the training of {job.label}"):
                if not self._trainer:
                    self._shipment.install()
                    self._trainer = Trainer(job, self._shipment, gpu=bool(ray.get_gpu_ids()))
                parcel = self._trainer.advance()
        except Exception as error:  # the process is sound, and a new one would take seconds to start
            parcel = Parcel(crash=Crash.of(error), last=True)
        return {"parcel": parcel, "done": parcel.last}

    def cleanup(self) -> None:
        if self._trainer:
            self._trainer.learner.close()
        self._trainer = None

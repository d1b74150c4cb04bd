"""The Ray Tune trainable: one trial for each configuration and seed."""

from typing import Any

import ray
from ray import tune

from cgpi_ray.sweep.work import Crash, Parcel, Trainer


class UsfaTrainable(tune.Trainable):
    """Reports parcels of bytes instead of Tune checkpoints, which would need a shared disk."""

    def setup(self, config: dict[str, Any]) -> None:
        self._trainer: Trainer | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def step(self) -> dict[str, Any]:
        try:
            if not self._trainer:
                self.config["job"].shipment.install()
                self._trainer = Trainer(self.config["job"], gpu=bool(ray.get_gpu_ids()))
            parcel = self._trainer.advance()
        except Exception as error:  # the process is sound, and a new one would take seconds to start
            parcel = Parcel(crash=Crash.of(error), last=True)
        return {"parcel": parcel, "done": parcel.last}

    def cleanup(self) -> None:
        if self._trainer:
            self._trainer.learner.close()
        self._trainer = None

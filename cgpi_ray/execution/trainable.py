"""The Ray Tune trainable: one trial for each configuration and seed."""

from typing import Any

import ray
from ray import tune

from cgpi_ray.execution.cluster.stalls import showing_life
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.work.external import ExternalTrainer
from cgpi_ray.execution.work.jobs import TrainResult
from cgpi_ray.execution.work.trainer import Trainer, trainer_for
from cgpi_ray.experiment.launch.bundle import CodeBundle


class AgentTrainable(tune.Trainable):
    """Trains one agent. Its checkpoints travel in each `TrainResult`, since Tune's own would need a shared disk."""

    def setup(self, config: dict[str, Any], bundle: tuple[ray.ObjectRef] | None = None) -> None:
        """Fetches the code bundle. It is not part of the config, which Tune copies into every result."""
        assert bundle
        self._bundle: CodeBundle = ray.get(bundle[0])
        self._trainer: Trainer | ExternalTrainer | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def step(self) -> dict[str, Any]:
        job = self.config["job"]
        try:
            with showing_life(f"the training of {job.label}"):
                if not self._trainer:
                    self._bundle.install()
                    self._trainer = trainer_for(job, self._bundle, gpu=bool(ray.get_gpu_ids()))
                result = self._trainer.advance()
        except Exception as error:  # the process is sound, and a new one would take seconds to start
            result = TrainResult(crash=Crash.of(error), last=True)
        return {"train_result": result, "done": result.last}

    def cleanup(self) -> None:
        if self._trainer:
            self._trainer.close()
        self._trainer = None

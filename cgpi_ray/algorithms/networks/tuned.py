"""The paper's MLP as a `Model`, on the tuned arithmetic."""

import numpy as np

from cgpi_ray.algorithms.networks.model import Model, Weights
from cgpi_ray.kernels.adam import Adam
from cgpi_ray.kernels.mlp import Backward, Mlp, Parameters


class NumbaMLP(Model):
    rows_are_independent = True

    def __init__(self, weights: Weights, d: int, lr: float) -> None:
        self.d, self._online, self._target = d, Mlp(weights), Mlp(weights)
        self.backward = Backward(self._online)
        self._optimiser = Adam(self._online.parameters, lr)

    def online(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._online(obs, z)

    forward_train = online

    def target(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._target(obs, z)

    def apply_gradient(self, psi_gradient: np.ndarray, update: int) -> None:
        self.backward(psi_gradient)
        self._optimiser.step(self.backward.gradient, update)

    def copy_to_target(self) -> None:
        self._target.parameters.flat[:] = self._online.parameters.flat

    def weights(self) -> Weights:
        return self._online.parameters.export()

    def _parameter_sets(self) -> dict[str, Parameters]:
        return {
            "online.": self._online.parameters,
            "target.": self._target.parameters,
            "adam.mean.": self._optimiser.mean,
            "adam.square.": self._optimiser.square,
        }

    def state(self) -> Weights:
        sets = self._parameter_sets().items()
        return {name: array for prefix, parameters in sets for name, array in parameters.export(prefix).items()}

    def restore(self, state: Weights) -> None:
        for prefix, parameters in self._parameter_sets().items():
            parameters.load(state, prefix)

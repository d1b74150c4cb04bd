"""Adam with PyTorch's defaults, as one pass over flat vectors."""

import math

import numpy as np
from numba import njit

from cgpi_ray.kernels.mlp import Parameters

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
# The moments of an idle unit decay into denormals, which are slow. Zeroing them just before, far below anything
# that can move a weight, also makes a run independent of the thread's denormal mode.
_NEGLIGIBLE = 1e-35


@njit(cache=True, error_model="numpy")
def _step(
    weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, lr: float, update: int
) -> None:
    f32 = np.float32
    root = math.sqrt(1 - _BETA2 ** float(update))
    size, epsilon = f32(lr * root / (1 - _BETA1 ** float(update))), f32(_EPSILON * root)
    for i in range(len(weights)):
        g = gradient[i]
        m = mean[i] + f32(1 - _BETA1) * (g - mean[i])
        v = f32(_BETA2) * square[i] + f32(1 - _BETA2) * g * g
        m = f32(0) if abs(m) < f32(_NEGLIGIBLE) else m
        v = f32(0) if v < f32(_NEGLIGIBLE) else v
        mean[i], square[i] = m, v
        weights[i] -= size * (m / (np.sqrt(v) + epsilon))


class Adam:
    """The Adam optimiser for one set of Parameters, which it updates in place."""

    def __init__(self, parameters: Parameters, lr: float) -> None:
        self._weights, self._lr = parameters.flat, lr
        self.mean, self.square = Parameters(parameters.sizes), Parameters(parameters.sizes)

    def step(self, gradient: Parameters, update: int) -> None:
        """Takes one step. `update` counts the steps from 1."""
        _step(self._weights, gradient.flat, self.mean.flat, self.square.flat, self._lr, update)

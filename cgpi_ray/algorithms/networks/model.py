"""What the training step needs from a network. Arrays go in and out, whatever computes them."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

Weights = dict[str, np.ndarray]


class Model:
    """An online network, its target copy and its optimiser.

    Each pass takes obs (N, ...) and z (N, policies, d) to ψ (N, policies, actions, d), valid until the next pass.
    """

    d: int
    rows_are_independent = False
    """Whether a row's bits ignore the rest of its batch, so that outputs may be cached."""

    def scope(self) -> AbstractContextManager[Any]:
        """Passes are made inside this."""
        return nullcontext()

    def online(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def target(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def forward_train(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The online pass that `apply_gradient` differentiates."""
        raise NotImplementedError

    def apply_gradient(self, psi_gradient: np.ndarray, update: int) -> None:
        """One Adam step, given the loss's gradient by ψ. `update` counts from 1."""
        raise NotImplementedError

    def copy_to_target(self) -> None:
        raise NotImplementedError

    def weights(self) -> Weights:
        raise NotImplementedError

    def state(self) -> Weights:
        raise NotImplementedError

    def restore(self, state: Weights) -> None:
        raise NotImplementedError

    def diagnostics(self) -> dict[str, Any]:
        return {}


def prefixed(prefix: str, arrays: Weights) -> Weights:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Weights) -> Weights:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

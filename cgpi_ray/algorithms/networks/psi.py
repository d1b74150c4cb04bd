"""The interface behind which a network runs, in training and in play, whether Numba or torch computes it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from cgpi_ray.arrays import Arrays

SIZES = "sizes"
"""Among the weights of a torch network: (actions, d, *obs_shape)."""


class Optimiser(ABC):
    """An optimiser that is tuned for one kind of network."""

    @abstractmethod
    def step(self) -> None:
        """Moves the weights along the gradient of the latest `Psi.backward`."""

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def load_state(self, state: Arrays) -> None: ...


class Psi(ABC):
    """A network on NumPy arrays, from obs (N, ...) and z (N, policies, d) to ψ (N, policies, actions, d).

    A result is valid until the next pass.
    """

    d: int
    may_be_cached = False
    """Whether a row's output depends on its own inputs alone."""
    rows_are_exact = False
    """Whether even its last bits do, so that a cache can be refilled in any order."""
    module: Any
    """The same weights as a torch module, from obs (N, ...) and z (N, d) to ψ (N, actions, d)."""

    @abstractmethod
    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A pass in training that is not differentiated."""

    @abstractmethod
    def predict(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A pass of a trained agent, made inside `playing`."""

    def playing(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def task_vectors(self, tasks: np.ndarray) -> np.ndarray:
        """w (N, d) for tasks (N, ...). They differ only where features are learned, and a task is a goal."""
        return tasks

    def set_mode(self, *, training: bool) -> None:  # noqa: B027
        """As torch's `Module.train`."""

    @abstractmethod
    def forward_train(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The pass that `backward` differentiates."""

    @abstractmethod
    def backward(self, gradient: np.ndarray) -> None:
        """Computes the loss's gradient by the weights, given its gradient by the latest `forward_train`."""

    @abstractmethod
    def zero_gradient(self) -> None: ...

    @abstractmethod
    def adam(self, lr: float) -> Optimiser:
        """Adam with PyTorch's defaults."""

    @abstractmethod
    def copy(self) -> Self:
        """A network with the same weights, which is never differentiated."""

    @abstractmethod
    def copy_from(self, other: Self) -> None: ...

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def load_state(self, state: Arrays) -> None: ...

    def training_state(self) -> Arrays:
        """What a checkpoint needs besides the states of a network and its copy."""
        return {}

    def load_training_state(self, state: Arrays) -> None:  # noqa: B027
        pass

    @abstractmethod
    def weights(self) -> Arrays:
        """What a study keeps of an agent: the state, in a form that also tells the network's sizes."""

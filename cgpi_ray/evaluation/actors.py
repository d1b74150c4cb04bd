"""Trained agents in the form that rollouts use: on the environment's own observations, many at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

import numpy as np

from cgpi_ray.algorithms.external import Policy
from cgpi_ray.algorithms.networks.psi import Psi
from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.arrays import Arrays
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import Encoding, encode, stored_encoding
from cgpi_ray.errors import MisbehaviourError, UsageError, described


class NotFiniteError(UsageError):
    """A network's output held NaN or infinity."""


class Actor(ABC):
    """Anything that can act on a task."""

    @abstractmethod
    def playing(self) -> AbstractContextManager[Any]:
        """Calls are made inside this."""

    @abstractmethod
    def actions(self, obs: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        """The actions (N,) of the method "policy", for obs (N, ...) and tasks (N, d)."""

    def task_vectors(self, tasks: np.ndarray) -> np.ndarray:
        """w (N, d). Where features are learned, the tasks are goals and these are w̃(g)."""
        return tasks


class Predictor(Actor):
    """A trained network. `networks` ends with it, after those of earlier checkpoints that CGPI-blend averages."""

    def __init__(self, networks: Sequence[Psi], encoding: Encoding | None = None) -> None:
        self.networks, self.encoding = networks, encoding or {}

    @classmethod
    def load(cls, spec: AgentSpec, late_weights: Sequence[Arrays]) -> Self:
        return cls(list(map(spec.load, late_weights)), stored_encoding(late_weights[-1]))

    def playing(self) -> AbstractContextManager[Any]:
        return self.networks[-1].playing()

    def task_vectors(self, tasks: np.ndarray) -> np.ndarray:
        # One at a time, so that a goal's vector does not depend on which others are played.
        return np.array([self.networks[-1].task_vectors(task) for task in tasks], float)

    def psi(self, obs: np.ndarray, z: np.ndarray, *, averaged: bool = False) -> np.ndarray:
        """obs (N, ...) and z (N, policies, d) give ψ (N, policies, actions, d), valid until the next call."""
        inputs = encode(self.encoding, obs) if self.encoding else obs
        if averaged:
            psi = np.mean([network.predict(inputs, z) for network in self.networks], axis=0)
        else:
            psi = self.networks[-1].predict(inputs, z)
        if not np.isfinite(psi).all():
            raise NotFiniteError("psi returned NaN or infinity")
        return psi

    def actions(self, obs: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        return self.psi(obs, tasks[:, None].astype(np.float32))[:, 0].argmax(axis=1)


class ExternalActor(Actor):
    """The policy of an `External`, which takes one observation at a time in the environment's own types."""

    def __init__(self, policy: Policy, env: EnvInfo) -> None:
        self._policy, self._env = policy, env

    @contextmanager
    def playing(self) -> Iterator[None]:
        from cgpi_ray.algorithms.networks.modules import steady_torch

        with steady_torch():
            yield

    def actions(self, obs: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        return np.array([self._action(*pair) for pair in zip(obs, tasks.astype(np.float32), strict=True)])

    def _action(self, obs: np.ndarray, task: np.ndarray) -> int:
        try:
            action = self._policy(self._env.observations.original(obs), task)
        except Exception as error:
            raise MisbehaviourError(f"an External's policy(obs, w) raised {described(error)}") from error
        if (number := self._env.action_number(action)) is None:
            raise MisbehaviourError(
                f"an External's policy(obs, w) must return a whole number from 0 to {self._env.actions - 1}; "
                f"got {action!r:.80}"
            )
        return number

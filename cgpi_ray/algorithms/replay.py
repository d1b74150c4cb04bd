"""The replay buffer."""

from typing import NamedTuple

import numpy as np
from numba import njit

from cgpi_ray.algorithms.networks.model import Model, Weights
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.settings.hyperparameters import Hyperparameters


class Minibatch(NamedTuple):
    obs: np.ndarray
    z: np.ndarray
    actions: np.ndarray
    next_obs: np.ndarray
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    """Each transition's row in three arrays, then those arrays: φ, terminated and ψ_target(s', z)."""


@njit(cache=True)
def _claim_stale(fresh: np.ndarray, slots: np.ndarray) -> np.ndarray:
    stale = np.empty_like(slots)
    count = 0
    for slot in slots:
        if not fresh[slot]:
            fresh[slot] = True
            stale[count] = slot
            count += 1
    return stale[:count]


class Replay:
    """A ring of transitions with their policy vectors, and a cache of the target network's output for each."""

    _RECORDS: tuple[str, ...] = "obs", "next_obs", "z", "action", "phi", "terminated"

    def __init__(self, env: EnvInfo, settings: Hyperparameters, model: Model) -> None:
        size, policies = settings.replay_size, settings.policy_samples
        self._model = model
        self.obs = np.zeros((size, env.observations.input_size), np.float32)
        self.next_obs = np.zeros(self.obs.shape, np.float32)
        self.z = np.zeros((size, policies, env.d), np.float32)
        self.action = np.zeros(size, np.int64)
        self.phi = np.zeros((size, env.d), np.float32)
        self.terminated = np.zeros(size, bool)
        self._target_psi = np.zeros((size, policies, env.actions, env.d), np.float32)
        self._fresh = np.zeros(size, bool)

    def store(
        self,
        step: int,
        obs: np.ndarray,
        z: np.ndarray,
        action: int,
        phi: np.ndarray,
        next_obs: np.ndarray,
        terminated: bool,
    ) -> None:
        slot = step % len(self.obs)
        self.obs[slot], self.z[slot], self.action[slot] = obs, z, action
        self.phi[slot], self.next_obs[slot], self.terminated[slot] = phi, next_obs, terminated
        self._fresh[slot] = False

    def minibatch(self, slots: np.ndarray) -> Minibatch:
        stale = _claim_stale(self._fresh, slots) if self._model.rows_are_independent else slots
        if len(stale):
            self._target_psi[stale] = self._model.target(self.next_obs.take(stale, 0), self.z.take(stale, 0))
        return Minibatch(
            self.obs.take(slots, 0),
            self.z.take(slots, 0),
            self.action.take(slots),
            self.next_obs.take(slots, 0),
            (slots, self.phi, self.terminated, self._target_psi),
        )

    def forget_targets(self) -> None:
        self._fresh[:] = False

    def state(self, steps: int) -> Weights:
        """What a checkpoint keeps: the slots that are filled. The cache refills to the same bits."""
        return {f"replay.{name}": getattr(self, name)[:steps].copy() for name in self._RECORDS}

    def restore(self, state: Weights) -> None:
        for name in self._RECORDS:
            records = state[f"replay.{name}"]
            getattr(self, name)[: len(records)] = records
        self.forget_targets()

    def live_chunks(self) -> range:
        """The parts that are stored once each, beside the checkpoints."""
        return range(0)

    def chunk(self, index: int) -> Weights:
        raise NotImplementedError

    def load_chunk(self, index: int, arrays: Weights) -> None:
        raise NotImplementedError

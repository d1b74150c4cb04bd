"""The replay buffer."""

from collections.abc import Callable

import numpy as np
from numba import njit

from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.hyperparameters import Hyperparameters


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

    def __init__(self, env: Environment, settings: Hyperparameters) -> None:
        size, policies = settings.replay_size, settings.policy_samples
        self.obs = np.zeros((size, env.obs_size), np.float32)
        self.next_obs = np.zeros((size, env.obs_size), np.float32)
        self.z = np.zeros((size, policies, env.d), np.float32)
        self.action = np.zeros(size, np.int64)
        self.phi = np.zeros((size, env.d), np.float32)
        self.terminated = np.zeros(size, bool)
        self.target_psi = np.zeros((size, policies, env.actions, env.d), np.float32)
        self._fresh = np.zeros(size, bool)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint keeps. The cache refills to the same bits."""
        names = "obs", "next_obs", "z", "action", "phi", "terminated"
        return {f"replay.{name}": getattr(self, name) for name in names}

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

    def fill_targets(self, slots: np.ndarray, target: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        stale = _claim_stale(self._fresh, slots)
        if len(stale):
            self.target_psi[stale] = target(self.next_obs.take(stale, 0), self.z.take(stale, 0))

    def forget_targets(self) -> None:
        self._fresh[:] = False

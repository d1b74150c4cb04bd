"""The training episode in progress."""

from collections.abc import Iterable

import numpy as np

from cgpi_ray.envs.environment import Environment
from cgpi_ray.usfa.randomness import episode_seed


class Episode:
    """Its number and its actions so far are its whole state, for any environment that follows its reset seed."""

    def __init__(self, env: Environment, seed: int) -> None:
        self._env, self._seed = env.make(), seed
        self.restore(0, [])

    def restore(self, number: int, actions: Iterable[int]) -> None:
        self.number = number
        self.actions: list[int] = []
        self.obs = _flat(self._env.reset(seed=episode_seed(self._seed, number))[0])
        for action in actions:
            self.step(action)

    def step(self, action: int) -> tuple[np.ndarray, np.ndarray, bool]:
        """Returns s', φ and terminated, and starts the next episode if this one is over."""
        obs, phi, terminated, truncated, _ = self._env.step(action)
        # Copied, as a reset may overwrite the environment's own arrays.
        self.obs = next_obs = _flat(obs)
        features = np.array(phi, np.float32)
        self.actions.append(action)
        if terminated or truncated:
            self.restore(self.number + 1, [])
        return next_obs, features, terminated

    def close(self) -> None:
        self._env.close()


def _flat(obs: np.ndarray) -> np.ndarray:
    return np.array(obs, np.float32).ravel()

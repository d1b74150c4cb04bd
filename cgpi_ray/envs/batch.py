"""Many episodes of one environment, stepped together."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from cgpi_ray.settings.hyperparameters import Hyperparameters


class Batch:
    """The arrays that a batch returns are valid until its next call."""

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        """Starts an episode for each of N seeds. Returns observations (N, ...)."""
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns observations (N, ...), φ (N, d) and ended (N,). An episode that has ended ignores its action."""
        raise NotImplementedError

    def close(self) -> None:
        """Releases whatever the environments hold."""


class BuiltIn(gymnasium.Env[np.ndarray, Any]):
    """One of the paper's environments. They never terminate, and they step in batches natively."""

    chosen: Hyperparameters
    reward_space: gymnasium.spaces.Box

    def batch(self) -> Batch:
        raise NotImplementedError

    def lowest_rewards(self, sources: np.ndarray) -> np.ndarray:
        """r_min (sources,) for sources (sources, d)."""
        return lowest_in_box(self.reward_space, sources)


def require_action(action: int, actions: int) -> None:
    if not 0 <= action < actions:
        raise ValueError(f"action must be from 0 to {actions - 1}; got {action}")


def lowest_in_box(features: gymnasium.spaces.Box, sources: np.ndarray) -> np.ndarray:
    """Σ_j min(w_j lo_j, w_j hi_j) for each source w."""
    worst = np.where(sources > 0, features.low, np.where(sources < 0, features.high, 0))
    return (sources * worst).sum(axis=1)


class GymnasiumBatch(Batch):
    """Adapts any Gymnasium environment, with one instance an episode."""

    def __init__(self, make: Callable[[], gymnasium.Env], d: int) -> None:
        self._make, self._d = make, d
        self._envs: list[gymnasium.Env] = []

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._envs += [self._make() for _ in range(len(seeds) - len(self._envs))]
        starts = [env.reset(seed=seed)[0] for env, seed in zip(self._envs, seeds, strict=False)]
        self._obs = np.array(starts, np.float32)
        self._ended = np.zeros(len(seeds), bool)
        return self._obs

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        phi = np.zeros((len(actions), self._d))
        for i in np.flatnonzero(~self._ended).tolist():
            self._obs[i], phi[i], terminated, truncated, _ = self._envs[i].step(int(actions[i]))
            self._ended[i] = terminated or truncated
        return self._obs, phi, self._ended

    def close(self) -> None:
        for env in self._envs:
            env.close()

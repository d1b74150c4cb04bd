"""Many episodes of one environment, stepped together."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from cgpi_ray.envs.floors import lowest_in_box
from cgpi_ray.envs.seeding import seeded_reset
from cgpi_ray.settings.hyperparameters import Hyperparameters


class Batch:
    """The arrays that a batch returns are valid until its next call."""

    goals: np.ndarray | None = None
    """For an environment whose tasks are goals, those (N, ...) of the next reset."""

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


class GymnasiumBatch(Batch):
    """Adapts any Gymnasium environment, with one instance an episode. A scalar reward comes as φ (N, 1)."""

    def __init__(self, make: Callable[[], gymnasium.Env], array: Callable[[Any], np.ndarray]) -> None:
        self._make, self._array = make, array
        self._envs: list[gymnasium.Env] = []

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._envs += [self._make() for _ in range(len(seeds) - len(self._envs))]
        starts = zip(self._envs, seeds, [None] * len(seeds) if self.goals is None else self.goals, strict=False)
        self._obs = np.array([self._array(seeded_reset(*start)) for start in starts])
        self._ended = np.zeros(len(seeds), bool)
        return self._obs

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        playing, rewards = np.flatnonzero(~self._ended), []
        for i in playing.tolist():
            obs, reward, terminated, truncated, _ = self._envs[i].step(int(actions[i]))
            self._obs[i], self._ended[i] = self._array(obs), terminated or truncated
            rewards.append(np.array(reward, float, ndmin=1))
        phi = np.zeros((len(actions), len(rewards[0])))
        phi[playing] = rewards
        return self._obs, phi, self._ended

    def close(self) -> None:
        for env in self._envs:
            env.close()

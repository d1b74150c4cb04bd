"""Many episodes of one environment, stepped together."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from cgpi_ray.envs.checks.rewards import lowest_in_box
from cgpi_ray.envs.checks.steps import StepChecker
from cgpi_ray.envs.seeding import global_state
from cgpi_ray.settings.hyperparameters import Hyperparameters


class VectorEnv:
    """Several episodes of one environment, stepped together. The arrays that it returns last until its next call."""

    goals: np.ndarray | None = None
    """For an environment whose tasks are goals, those (N, ...) of the next reset."""

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        """Starts an episode for each of N seeds. Returns observations (N, ...)."""
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns observations (N, ...), φ (N, d) and ended (N,). An episode that has ended ignores its action."""
        raise NotImplementedError

    def was_disturbed(self) -> bool:
        """Whether the episodes just played acted on each other, so that they must be played one at a time."""
        return False

    def close(self) -> None:
        """Releases whatever the environments hold."""


class BuiltIn(gymnasium.Env[np.ndarray, Any]):
    """One of the paper's environments. They never terminate, and they step many episodes at once natively."""

    chosen: Hyperparameters
    reward_space: gymnasium.spaces.Box

    def vector_env(self) -> VectorEnv:
        raise NotImplementedError

    def lowest_rewards(self, sources: np.ndarray) -> np.ndarray:
        """r_min (sources,) for sources (sources, d)."""
        return lowest_in_box(self.reward_space, sources)


def require_action(action: int, actions: int) -> None:
    if not 0 <= action < actions:
        raise ValueError(f"action must be from 0 to {actions - 1}; got {action}")


class GymnasiumVectorEnv(VectorEnv):
    """Adapts any Gymnasium environment, with one instance an episode. A scalar reward comes as φ (N, 1)."""

    def __init__(self, make: Callable[[], gymnasium.Env], checker: StepChecker) -> None:
        self._make, self._checker = make, checker
        self._envs: list[gymnasium.Env] = []

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._envs += [self._make() for _ in range(len(seeds) - len(self._envs))]
        starts = zip(self._envs, seeds, [None] * len(seeds) if self.goals is None else self.goals, strict=False)
        self._obs = np.array([self._checker.reset(*start) for start in starts])
        self._ended = np.zeros(len(seeds), bool)
        return self._obs

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        playing, rewards = np.flatnonzero(~self._ended), []
        for i in playing.tolist():
            self._obs[i], reward, terminated, truncated = self._checker.step(self._envs[i], int(actions[i]))
            self._ended[i] = terminated or truncated
            rewards.append(reward.ravel())
        phi = np.zeros((len(actions), len(rewards[0])))
        phi[playing] = rewards
        return self._obs, phi, self._ended

    def close(self) -> None:
        for env in self._envs:
            env.close()


class ReplayedVectorEnv(GymnasiumVectorEnv):
    """For instances that may share state where a short probe does not reach."""

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        obs = super().reset(seeds)
        self._seeds, self._actions, self._generators = seeds, list[np.ndarray](), global_state()
        self._rewards: list[np.ndarray] = []
        return obs

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        obs, phi, ended = super().step(actions)
        self._actions.append(actions.copy())
        self._rewards.append(phi)
        return obs, phi, ended

    def was_disturbed(self) -> bool:
        """Besides looking at the global generators, it plays the episode that paid most again, alone."""
        if len(self._seeds) == 1:
            return False
        if global_state() != self._generators:
            return True
        index = int(np.argmax(sum(np.abs(phi).sum(axis=1) for phi in self._rewards)))
        env = self._envs[index]
        obs = self._checker.reset(env, self._seeds[index], None if self.goals is None else self.goals[index])
        for actions, rewards in zip(self._actions, self._rewards, strict=True):
            obs, phi, terminated, truncated = self._checker.step(env, int(actions[index]))
            if (phi != rewards[index]).any():
                return True
            if terminated or truncated:
                break
        return bool((obs != self._obs[index]).any())

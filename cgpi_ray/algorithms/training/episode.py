"""The training episode in progress."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cgpi_ray.algorithms.base import Transition
from cgpi_ray.algorithms.randomness import episode_seed, episode_source
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import encode
from cgpi_ray.envs.seeding import borrowed_generators, global_state, set_global_state


class Episode:
    """An episode whose number and actions are its whole state, for any environment that follows its reset seed."""

    def __init__(
        self,
        env: EnvInfo,
        sources: np.ndarray,
        lowest_rewards: np.ndarray | None,
        seed: int,
        obs_shape: tuple[int, ...],
    ) -> None:
        self._env, self._encoding, self._obs_shape = env.make(), env.observations.encoding, obs_shape
        self._checker, self._sources, self._seed = env.checker, sources, seed
        self._goals, self._check_rewards = env.tasks.goals(sources), env.reward_checker(sources, lowest_rewards)
        self._generators = global_state()
        self.goal: np.ndarray | None = None
        with self.scope():
            self.begin(0)

    @property
    def steps(self) -> int:
        return len(self.actions)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Steps are taken inside this, where the global generators are the episode's own."""
        with borrowed_generators():
            set_global_state(self._generators)
            yield
            self._generators = global_state()

    def begin(self, number: int) -> None:
        self.number = number
        self.actions: list[int] = []
        if self._goals is not None:
            self.goal = self._goals[episode_source(self._seed, number, len(self._goals))]
        obs = self._checker.reset(self._env, episode_seed(self._seed, number), self.goal)
        if self._check_rewards:
            self._check_rewards(obs, self._sources[:0])
        self.obs = self._inputs(obs)

    def step(self, action: int) -> Transition:
        obs, reward, terminated, truncated = self._checker.step(self._env, action)
        phi = reward.astype(np.float32)
        if self._check_rewards:
            self._check_rewards(obs, phi[None])
        before, self.obs = self.obs, self._inputs(obs)
        self.actions.append(action)
        return Transition(before, action, phi, self.obs, terminated, truncated)

    def _inputs(self, obs: np.ndarray) -> np.ndarray:
        inputs = encode(self._encoding, obs[None]) if self._encoding else obs
        return inputs if inputs.shape == self._obs_shape else inputs.reshape(self._obs_shape)

    def close(self) -> None:
        self._env.close()

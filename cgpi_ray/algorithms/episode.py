"""The training episode in progress."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from cgpi_ray.algorithms.randomness import episode_seed, episode_source
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import encode
from cgpi_ray.envs.seeding import borrowed_generators, global_state, set_global_state


class Episode:
    """Its number and its actions so far are its whole state, for any environment that follows its reset seed."""

    def __init__(self, env: EnvInfo, sources: np.ndarray, lowest_rewards: np.ndarray | None, seed: int) -> None:
        self._env, self._observations, self._goals = env.make(), env.observations, env.goals
        self._checker, self._sources, self._seed = env.checker, sources, seed
        self._watch = env.watch(sources, lowest_rewards)
        self._generators = global_state()
        with self.scope():
            self._begin(0)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Steps are taken inside this, where the global generators are the episode's own."""
        with borrowed_generators():
            set_global_state(self._generators)
            yield
            self._generators = global_state()

    def _begin(self, number: int) -> None:
        self.number, goal = number, None
        self.actions: list[int] = []
        if self._goals:
            goal = self._sources[episode_source(self._seed, number, len(self._sources))]
            self.goal = goal.astype(np.float32)
        obs = self._checker.reset(self._env, episode_seed(self._seed, number), goal)
        if self._watch:
            self._watch(obs, self._sources[:0])
        self.obs = self._inputs(obs)

    def restore(self, number: int, actions: Iterable[int]) -> None:
        if self._goals and not self._goals.exact:  # the episode is cut short, as if by a time limit
            number, actions = number + 1, []
        self._begin(number)
        for action in actions:
            self.step(action)

    def step(self, action: int) -> tuple[np.ndarray, np.ndarray, bool]:
        """Returns s', φ or the scalar reward, and terminated. It starts the next episode if this one is over."""
        obs, reward, terminated, truncated = self._checker.step(self._env, action)
        phi = reward.astype(np.float32)
        if self._watch:
            self._watch(obs, phi[None])
        self.obs = next_obs = self._inputs(obs)
        self.actions.append(action)
        if terminated or truncated:
            self._begin(self.number + 1)
        return next_obs, phi, terminated

    def _inputs(self, obs: np.ndarray) -> np.ndarray:
        if encoding := self._observations.encoding:
            return encode(encoding, obs[None])[0]
        return obs if self._goals else obs.ravel()

    def close(self) -> None:
        self._env.close()

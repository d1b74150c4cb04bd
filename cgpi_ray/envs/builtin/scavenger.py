"""Scavenger: collect objects of d classes on a walled grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.seeding import np_random
from numba import njit
from pydantic import Field

from cgpi_ray.envs.vector import BuiltIn, VectorEnv, require_action
from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.numbers import Count

SIDE = 11
"""The torus's side. Its last row and column are wall."""
FREE = SIDE - 1
OBJECTS = 20
MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
"""Up, down, left and right, as (row, column)."""
_EMPTY = -1


class _Arguments(Settings):
    d: Count = Field(le=256)


@njit(cache=True)
def _below(limit: int, states: np.ndarray, n: int) -> int:
    """A uniform integer from SplitMix64: each episode of a batch needs a generator of its own, inside Numba."""
    states[n] += np.uint64(0x9E3779B97F4A7C15)
    bits = states[n]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) % np.uint64(limit))  # type: ignore[return-value]


@njit(cache=True)
def _spawn(grid: np.ndarray, agent: np.ndarray, d: int, states: np.ndarray, n: int) -> None:
    while True:
        row, column = _below(FREE, states, n), _below(FREE, states, n)
        if grid[row, column] == _EMPTY and (row != agent[0] or column != agent[1]):
            grid[row, column] = _below(d, states, n)
            return


@njit(cache=True)
def _look(grid: np.ndarray, agent: np.ndarray, d: int, obs: np.ndarray) -> None:
    obs[:] = 0
    for row in range(SIDE):
        for column in range(SIDE):
            layer = grid[row, column] if row < FREE and column < FREE else d
            if layer != _EMPTY:
                obs[((row - agent[0]) % SIDE * SIDE + (column - agent[1]) % SIDE) * (d + 1) + layer] = 1


@njit(cache=True)
def _begin(grids: np.ndarray, agents: np.ndarray, states: np.ndarray, d: int, obs: np.ndarray) -> None:
    for n in range(len(grids)):
        agents[n, 0], agents[n, 1] = _below(FREE, states, n), _below(FREE, states, n)
        for _ in range(OBJECTS):
            _spawn(grids[n], agents[n], d, states, n)
        _look(grids[n], agents[n], d, obs[n])


@njit(cache=True)
def _advance(
    grids: np.ndarray, agents: np.ndarray, states: np.ndarray, actions: np.ndarray, obs: np.ndarray, phi: np.ndarray
) -> None:
    d = phi.shape[1]
    phi[:] = 0
    for n, action in enumerate(actions):
        row, column = agents[n, 0] + MOVES[action, 0], agents[n, 1] + MOVES[action, 1]
        if not (0 <= row < FREE and 0 <= column < FREE):
            continue
        agents[n, 0], agents[n, 1] = row, column
        if grids[n, row, column] != _EMPTY:
            phi[n, grids[n, row, column]] = 1
            grids[n, row, column] = _EMPTY
            _spawn(grids[n], agents[n], d, states, n)
        _look(grids[n], agents[n], d, obs[n])


class _Worlds(VectorEnv):
    def __init__(self, d: int) -> None:
        self._d = d

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        return self.begin([np_random(seed)[0] for seed in seeds])

    def begin(self, generators: Sequence[np.random.Generator]) -> np.ndarray:
        count = len(generators)
        states = np.array([rng.integers(2**63) for rng in generators], np.uint64)
        self.worlds = np.full((count, FREE, FREE), _EMPTY, np.int16), np.zeros((count, 2), np.int64), states
        self._obs = np.zeros((count, SIDE * SIDE * (self._d + 1)), np.float32)
        self._phi, self._ended = np.zeros((count, self._d), np.float32), np.zeros(count, bool)
        _begin(*self.worlds, self._d, self._obs)
        return self._obs

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        _advance(*self.worlds, actions, self._obs, self._phi)
        return self._obs, self._phi, self._ended


class Scavenger(BuiltIn):
    """The reward is φ: the one-hot class of the object picked up, if any.

    The observation is the 11 × 11 × (d + 1) grid of classes, then wall, rolled to put the agent at (0, 0), flattened.
    """

    chosen = Hyperparameters(target_period=100, replay_size=256, batch_size=1)

    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, d: int = 4, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.d = _Arguments.checked(d=d).d
        self.observation_space = Box(0, 1, (SIDE * SIDE * (self.d + 1),), np.float32)
        self.action_space = Discrete(len(MOVES))
        self.reward_space = Box(0, 1, (self.d,), np.float32)
        self._world = _Worlds(self.d)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._world.begin([self.np_random])[0].copy(), {}

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict]:
        require_action(action, len(MOVES))
        obs, phi, _ = self._world.step(np.array([action], np.int64))
        return obs[0].copy(), phi[0].copy(), False, False, {}

    def render(self) -> Any:
        from cgpi_ray.envs.builtin.pictures import scavenger_picture  # loads Pillow

        grids, agents, _ = self._world.worlds
        return scavenger_picture(grids[0], agents[0], self.d)

    def vector_env(self) -> VectorEnv:
        return _Worlds(self.d)

    def lowest_rewards(self, sources: np.ndarray) -> np.ndarray:
        """A step picks up one object at most."""
        return np.minimum(sources.min(axis=1), 0)

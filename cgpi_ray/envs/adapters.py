"""Wrappers that give any environment numbered actions and φ as its reward."""

import copy
import inspect
import math
from collections.abc import Callable
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from cgpi_ray.errors import MisbehaviourError, UsageError, described, unknown
from cgpi_ray.settings.vectors import finite_array

MAX_ACTIONS = 4096
_FEATURE_ARGUMENTS = ("obs", "action", "next_obs", "reward", "info")


class NumberedActions(gymnasium.ActionWrapper):
    def __init__(self, env: gymnasium.Env, table: np.ndarray) -> None:
        super().__init__(env)
        self._table, self.action_space = table, Discrete(len(table))

    def action(self, action: int) -> Any:
        return self._table[action].copy()


def action_table(space: gymnasium.Space, grid: Any) -> np.ndarray | None:
    """The action for each number, with the last axis changing fastest. None if they are numbers from 0 already."""
    if grid is not None and not isinstance(space, Box):
        raise UsageError(f"action_grid is for continuous actions; these are {space}")
    if isinstance(space, Discrete):
        _require_few(int(space.n))
        return np.arange(space.n) + space.start if space.start else None
    if isinstance(space, MultiDiscrete):
        axes = [start + np.arange(count) for start, count in zip(space.start.flat, space.nvec.flat, strict=True)]
    elif isinstance(space, MultiBinary):
        axes = [np.arange(2)] * math.prod(space.shape)
    elif not isinstance(space, Box):
        raise UsageError(f"actions must be Discrete, MultiDiscrete, MultiBinary or Box; got {space}")
    elif np.ndim(grid):
        return _listed(space, finite_array("action_grid", grid))
    elif not space.is_bounded():
        raise UsageError(f"its actions {space} have no limits: list some with cgpi_ray.Env(env, action_grid=[...])")
    elif grid is None:
        raise UsageError(
            f"its actions {space} are continuous: put them on a grid with cgpi_ray.Env(env, action_grid=3)"
        )
    elif not isinstance(grid, int | np.integer) or not 2 <= grid <= MAX_ACTIONS:
        raise UsageError(f"action_grid must be from 2 to {MAX_ACTIONS:,} values an axis, or a list; got {grid!r}")
    else:
        axes = [np.linspace(low, high, grid) for low, high in zip(space.low.flat, space.high.flat, strict=True)]
    _require_few(math.prod(map(len, axes)))
    return np.array(list(product(*axes)), space.dtype).reshape(-1, *space.shape)


def _listed(space: Box, actions: np.ndarray) -> np.ndarray:
    if not actions.size or actions[0].size != space.low.size:
        raise UsageError(f"action_grid must list actions of shape {space.shape}; got an array of {actions.shape}")
    _require_few(len(actions))
    table = actions.astype(space.dtype).reshape(-1, *space.shape)
    if (table < space.low).any() or (table > space.high).any():
        raise UsageError(f"action_grid lists an action outside {space}")
    return table


def _require_few(actions: int) -> None:
    if actions > MAX_ACTIONS:
        raise UsageError(f"that is {actions:,} actions and the limit is {MAX_ACTIONS:,}; list fewer in action_grid")


class KeptOpen(gymnasium.Wrapper):
    """Around the one instance that a factory returns every time, which others may still be using."""

    def close(self) -> None:
        pass


class FeatureReward(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, features: Callable[..., Any]) -> None:
        super().__init__(env)
        if not callable(features):
            raise UsageError(f"features must be a function that gives φ; got {features!r}")
        parameters = inspect.signature(features).parameters.values()
        for each in parameters:
            if each.name not in _FEATURE_ARGUMENTS and each.default is each.empty and each.kind != each.VAR_KEYWORD:
                raise unknown("argument of features", each.name, _FEATURE_ARGUMENTS)
        takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters)
        self._wanted = [name for name in _FEATURE_ARGUMENTS if takes_all or name in (p.name for p in parameters)]
        self._features = features

    def _remember(self, obs: Any) -> None:
        self._obs = copy.deepcopy(obs) if "obs" in self._wanted else None

    def reset(self, **options: Any) -> tuple[Any, dict]:
        result = self.env.reset(**options)
        self._remember(result[0])
        return result

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        known = dict(zip(_FEATURE_ARGUMENTS, (self._obs, action, obs, reward, info), strict=True))
        try:
            phi = np.array(self._features(**{name: known[name] for name in self._wanted}), float)
        except Exception as error:
            raise MisbehaviourError(f"features must give a vector of numbers; it raised {described(error)}") from error
        self._remember(obs)
        return obs, phi, terminated, truncated, info

"""Observations of any space as one array, and the encoding that turns that array into a network's input."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from cgpi_ray.errors import UsageError

MAX_INPUTS = 1_000_000
PREFIX = "inputs."
_FEW_VALUES, _FEW_INPUTS = 128, 1024
_UNBOUNDED = 1e9
"""A limit this large stands for no limit, as in Box(-float32.max, float32.max)."""

Encoding = dict[str, Any]
"""Input i reads `column[i]`, less `shift[i]`, times `scale[i]`. Where `one_hot[i]`, it is 1 if that gives 0.

It is empty if every number goes in as it is. It is stored among an agent's weights, under PREFIX."""


class Observations:
    def __init__(self, space: Space, *, as_given: bool = False) -> None:
        """`as_given` keeps a Box's type and values, for a network that reads frames itself."""
        self.space, self.dtype = space, np.dtype(space.dtype if as_given else np.float32)
        parts, self.size, self._is_one_array = [], 0, space.shape is not None
        self._part_sizes = [math.prod(leaf.shape or ()) for leaf in _leaves(space)]
        for leaf in _leaves(space):
            column, *rest = _inputs(leaf)
            parts.append((column + self.size, *rest))
            self.size += math.prod(leaf.shape or ())
        self.shape: tuple[int, ...] = (self.size,) if space.shape is None else space.shape
        column, *numbers = _joined(parts)
        shift, scale, one_hot = (array.astype(np.float32) for array in numbers)
        self.input_shape = self.shape if isinstance(space, Box) and len(self.shape) > 1 else (len(column),)
        self.input_size = len(column)
        self.encoding: Encoding = {}
        if not as_given and (shift.any() or one_hot.any() or (scale != 1).any()):
            self.encoding = {"column": column, "shift": shift, "scale": scale, "one_hot": one_hot}

    def array(self, obs: Any) -> np.ndarray:
        """A copy, as a simulator may overwrite its own. A Dict's parts come in the order of their keys."""
        if self._is_one_array:
            return np.array(obs, self.dtype)
        parts = [np.ravel(leaf) for leaf in leaves_of(obs, self.space)]
        if (sizes := list(map(len, parts))) != self._part_sizes:
            raise ValueError(f"its parts hold {sizes} numbers in place of {self._part_sizes}")
        return np.concatenate(parts, dtype=np.float32)

    def original(self, array: np.ndarray) -> Any:
        """The inverse of `array`: an observation in the types of the environment's own space."""
        return _rebuilt(self.space, iter(np.split(array.ravel(), np.cumsum(self._part_sizes))))


def _rebuilt(space: Space, parts: Iterator[np.ndarray]) -> Any:
    if isinstance(space, Dict):
        return {key: _rebuilt(space[key], parts) for key in sorted(space.keys())}
    if isinstance(space, Tuple):
        return tuple(_rebuilt(part, parts) for part in space.spaces)
    values = next(parts).astype(space.dtype).reshape(space.shape or ())
    return int(values) if isinstance(space, Discrete) else values


def encode(encoding: Encoding, obs: Any) -> Any:
    """(N, ...) to (N, inputs), for arrays and tensors alike."""
    flat = obs.reshape(len(obs), math.prod(obs.shape[1:]))
    if not encoding:
        return flat
    values, one_hot = (flat[:, encoding["column"]] - encoding["shift"]) * encoding["scale"], encoding["one_hot"]
    return values + one_hot * ((values == 0) * one_hot - values)


def stored_encoding(weights: Mapping[str, Any]) -> Encoding:
    return {name.removeprefix(PREFIX): array for name, array in weights.items() if name.startswith(PREFIX)}


def leaves_of(obs: Any, space: Space | None = None) -> Iterator[Any]:
    """The space, where it is known, tells a Tuple from a Box that is given as a tuple."""
    if isinstance(obs, Mapping):
        for key in sorted(space.keys() if isinstance(space, Dict) else obs):
            yield from leaves_of(obs[key], space[key] if isinstance(space, Dict) else None)
    elif isinstance(space, Tuple) or (space is None and isinstance(obs, tuple)):
        for index, part in enumerate(obs):
            yield from leaves_of(part, space[index] if isinstance(space, Tuple) else None)
    else:
        yield obs


def _leaves(space: Space) -> Iterator[Space]:
    if isinstance(space, Dict | Tuple):
        for part in [space[key] for key in sorted(space.keys())] if isinstance(space, Dict) else space.spaces:
            yield from _leaves(part)
    else:
        yield space


def _inputs(space: Space) -> tuple[np.ndarray, ...]:
    """column, shift, scale and one_hot for one part of the space."""
    if isinstance(space, Discrete | MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec).astype(np.int64)
        if counts.sum() > MAX_INPUTS:
            raise UsageError(f"{space} is over {MAX_INPUTS:,} one-hot inputs; describe the state with a Box")
        return _one_hot(counts, np.ravel(space.start))
    if isinstance(space, MultiBinary):
        space = Box(0, 1, space.shape)
    if not isinstance(space, Box):
        raise UsageError(f"observations must be Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple; got {space}")
    low, high = np.ravel(space.low).astype(float), np.ravel(space.high).astype(float)
    bounded = (low > -_UNBOUNDED) & (high < _UNBOUNDED) & (low < high)
    low, high = np.where(bounded, low, 0), np.where(bounded, high, 1)
    # Onto [0, 1] where nothing is negative, which keeps zeros zero, and otherwise onto [-1, 1].
    shift = np.where(low < 0, (low + high) / 2, low)
    scaled = np.arange(len(low)), shift, 1 / (high - shift), np.zeros(len(low))
    # A short vector of small integers often names a cell or a node, and a network cannot tell 40/63 from 41/63.
    counts = np.where(bounded & (high - low > 1) & (high - low < _FEW_VALUES), high - low + 1, 0).astype(np.int64)
    if np.issubdtype(space.dtype, np.integer) and len(space.shape) <= 1 and 0 < counts.sum() <= _FEW_INPUTS:
        return _joined([scaled, _one_hot(counts, low)])
    return scaled


def _one_hot(counts: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    column = np.repeat(np.arange(len(counts)), counts)
    values = np.concatenate([np.arange(count) for count in counts]) + starts[column]
    return column, values, np.ones(len(column)), np.ones(len(column))


def _joined(parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))

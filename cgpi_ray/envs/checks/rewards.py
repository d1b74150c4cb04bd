"""The lowest one-step rewards that the upper bound rests on, and the check that they hold."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from cgpi_ray.errors import MisbehaviourError, UsageError
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.vectors import finite_array

_ROUNDING = 1e-5


class NoFloorError(UsageError):
    """Everything but the upper bound still works."""


def lowest_in_box(features: Box, sources: np.ndarray) -> np.ndarray:
    """Σ_j min(w_j lo_j, w_j hi_j) for each source w."""
    worst = np.where(sources > 0, features.low, np.where(sources < 0, features.high, 0))
    return (sources * worst).sum(axis=1)


def given_box(bounds: Any, d: int) -> Box:
    try:
        low, high = (bounds.low, bounds.high) if isinstance(bounds, Box) else bounds
        return Box(np.full(d, low, float), np.full(d, high, float), dtype=np.float64)
    except (TypeError, ValueError):
        raise UsageError(
            f"reward_bounds must be (low, high) with low ≤ high, each one number or {d}; got {bounds!r}"
        ) from None


def users_lowest(name: str, box: Box | None, given: Any, sources: np.ndarray) -> np.ndarray:
    """An episode that terminates is worth 0 from then on, and any user's environment may."""
    if given is not None:
        lowest = finite_array("lowest_rewards", given)
        if lowest.shape not in ((), (len(sources),)):
            raise UsageError(f"lowest_rewards must be one number, or one for each of {len(sources)} sources")
        return np.minimum(np.broadcast_to(lowest, len(sources)), 0)
    if box is not None and np.isfinite(lowest := lowest_in_box(box, sources)).all():
        return np.minimum(lowest, 0)
    known = "has no reward_space" if box is None else f"has φ from {box.low.tolist()} to {box.high.tolist()}"
    raise NoFloorError(
        f"the upper bound needs finite limits on φ, and env {name} {known}: "
        "give them with cgpi_ray.Env(env, reward_bounds=(low, high))"
    )


class RewardChecker:
    """A check that a user's environment returns finite numbers, and no reward below its floor."""

    def __init__(self, name: str, sources: np.ndarray, lowest: np.ndarray | None) -> None:
        self._name, self._sources, self._lowest = name, sources, lowest
        if lowest is not None:
            self._limit = lowest - _ROUNDING * (np.abs(lowest) + np.abs(sources).sum(axis=1))

    def __call__(self, obs: np.ndarray, phi: np.ndarray) -> None:
        """For any number of observations, and phi (N, d)."""
        if not (np.isfinite(obs).all() and np.isfinite(phi).all()):
            raise not_finite(self._name, obs)
        if self._lowest is not None and (below := phi @ self._sources.T < self._limit).any():
            row, index = np.argwhere(below)[0]
            source = self._sources[index]
            raise MisbehaviourError(
                f"env {self._name} paid {phi[row] @ source:.6g} on the source "
                f"({', '.join(map(format_value, source.tolist()))}), "
                f"below its floor of {self._lowest[index]:.6g}, so the upper bound would be wrong: give limits "
                "that hold with cgpi_ray.Env(env, reward_bounds=(low, high)) or lowest_rewards="
            )


def not_finite(name: str, obs: np.ndarray) -> UsageError:
    where = "φ" if np.isfinite(obs).all() else f"an observation, at index {np.argwhere(~np.isfinite(obs))[0, -1]}"
    return MisbehaviourError(
        f"env {name} returned NaN or infinity in {where}; make its step and reset give finite numbers"
    )

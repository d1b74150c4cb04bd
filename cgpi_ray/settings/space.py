"""A search space, and the grid of configurations that it spans."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from numbers import Integral
from typing import Any

from cgpi_ray.settings.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters, require_known
from cgpi_ray.settings.numbers import written

MAX_CONFIGURATIONS = 10_000

Space = dict[str, list[Any]]


def checked_space(space: Mapping[str, Any]) -> Space:
    """Valid, distinct values in one fixed order, so that the way a grid is typed changes no result."""
    if not isinstance(space, Mapping):
        raise UsageError(f"space must map hyperparameters to their values, such as {{'lr': [1e-4]}}; got {space!r}")
    require_known(space)
    axes = {name: _checked_axis(name, space[name]) for name in Hyperparameters.model_fields if name in space}
    size = math.prod(map(len, axes.values()))
    if size > MAX_CONFIGURATIONS:
        raise UsageError(f"space spans {size:,} configurations; the limit is {MAX_CONFIGURATIONS:,}")
    return axes


def _checked_axis(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if name == "hidden" and len(values) > 1 and all(isinstance(value, Integral) for value in values):
        if not isinstance(given, tuple):
            raise UsageError(f"hidden={given!r} is ambiguous: write '64x128' for one network, ['64', '128'] for two")
        values = [given]
    if not values:
        raise UsageError(f"{name} has no values")
    axis = sorted({getattr(Hyperparameters.checked(**{name: value}), name) for value in values})
    # Plain training does not compete with constrained training: it is always reported beside it.
    return axis[1:] if name == "constraint" and axis[0] == 0 and len(axis) > 1 else axis


def grid(space: Space) -> list[dict[str, Any]]:
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())]


def label(values: Mapping[str, Any]) -> str:
    """A configuration's name, such as `lr=1e-4 batch_size=32`."""
    return " ".join(f"{name}={written(value)}" for name, value in values.items()) or "default"

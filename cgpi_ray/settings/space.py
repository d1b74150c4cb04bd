"""A search space, and the grid of configurations that it spans."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from cgpi_ray.errors import UsageError
from cgpi_ray.settings.hyperparameters import AlgorithmSettings, Hyperparameters
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.ranges import Range, from_tune

MAX_CONFIGURATIONS = 10_000
OWNERS = ("env", "network", "method")
"""An axis named OWNER.NAME is a setting of the user's own code."""

_PAPERS = Hyperparameters()

Axis = list[Any] | Range
Space = dict[str, Axis]


@dataclass(frozen=True, eq=False)
class Configuration:
    """One value for each axis of a space. Its label names it in tables, and is never read back."""

    items: tuple[tuple[str, Any], ...] = ()
    task: int | None = None
    """For a specialist, the target that it is trained on."""

    @classmethod
    def of(cls, values: Mapping[str, Any], task: int | None = None) -> Self:
        return cls(tuple((name, _plain_value(name, value)) for name, value in values.items()), task)

    @property
    def values(self) -> dict[str, Any]:
        return dict(self.items)

    @cached_property
    def label(self) -> str:
        return label(self.values) + ("" if self.task is None else f", specialist for task {self.task}")


def require_space(space: Any) -> Mapping[str, Any]:
    if not isinstance(space, Mapping):
        raise UsageError(f"space must map hyperparameters to their values, such as {{'lr': [1e-4]}}; got {space!r}")
    return space


def checked_space(space: Mapping[str, Any], defaults: AlgorithmSettings | None = _PAPERS) -> Space:
    """Valid, distinct values in one fixed order, so that the way a grid is typed changes no result.

    An axis that is a field of `defaults` is checked by it. Any other may hold any value that a study can store.
    """
    fields = list(type(defaults).model_fields) if defaults else []
    names = [name for name in fields if name in space] + sorted(name for name in space if name not in fields)
    axes = {name: _checked_axis(name, space[name], defaults if name in fields else None) for name in names}
    if not has_ranges(axes) and (size := grid_size(axes)) > MAX_CONFIGURATIONS:
        raise UsageError(f"space spans {size:,} configurations; the limit is {MAX_CONFIGURATIONS:,}")
    return axes


def stored_space(space: Space) -> Space:
    """A checked space as it comes back from JSON, which has lists for its tuples."""
    return {
        name: axis if isinstance(axis, Range) else [_plain_value(name, value) for value in axis]
        for name, axis in space.items()
    }


def is_owned(name: Any) -> bool:
    return bool(re.fullmatch(rf"({'|'.join(OWNERS)})\.[^\W\d]\w*", str(name)))


def owned_by(owner: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{owner}."): value for name, value in values.items() if name.startswith(f"{owner}.")}


def _checked_axis(name: str, given: Any, defaults: AlgorithmSettings | None) -> Axis:
    is_widths = bool(defaults) and isinstance(getattr(defaults, name), tuple)
    given = from_tune(name, given, is_widths=is_widths)
    is_constraint = name == "constraint" and isinstance(defaults, Hyperparameters)
    if isinstance(given, Range):
        if is_widths or name.startswith(("env.", "method.")):
            raise UsageError(f"{name} takes a list of values, not a range")
        for end in given.ends:
            if defaults and isinstance(_checked_value(name, end, defaults), int) and not given.whole:
                raise UsageError(f"{name} is a whole number; use tune.randint or tune.lograndint")
        if is_constraint and not given.low:
            raise UsageError("a range for constraint must start above 0; plain training is reported beside the winner")
        return given
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    if is_widths and len(values) > 1 and all(isinstance(value, Integral) for value in values):
        if not isinstance(given, tuple):
            raise UsageError(f"{name}={given!r} is ambiguous: write '64x128' for one network, ['64', '128'] for two")
        values = [given]
    if not values:
        raise UsageError(f"{name} has no values")
    distinct: dict[str, Any] = {}
    for value in (_checked_value(name, value, defaults) for value in values):
        if distinct.get(text := format_value(value), value) != value:
            raise UsageError(f"{name} lists {distinct[text]!r} and {value!r}, which would both be named {text}")
        distinct[text] = value
    axis = sorted(distinct.values(), key=_order)
    # Plain training does not compete with constrained training: it is always reported beside it.
    return axis[1:] if is_constraint and axis[0] == 0 and len(axis) > 1 else axis


def _order(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return 2, [_order(item) for item in value]
    return (0, value) if isinstance(value, Real) else (1, str(value))


def _checked_value(name: str, value: Any, defaults: AlgorithmSettings | None) -> Any:
    if defaults is None:
        return _plain_value(name, value)
    checked = defaults.changed({name: value})
    if isinstance(value, bool) and not isinstance(getattr(checked, name), bool):
        raise UsageError(f"bad value {value} for {name}: input should be a number")
    return _plain_value(name, checked.model_dump(mode="json").get(name))


def _plain_value(name: str, value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, list | tuple):
        return tuple(_plain_value(name, item) for item in value)
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise UsageError(
        f"{name} takes finite numbers, text, True, False, None or tuples of them, so that a study can store them; "
        f"got {value!r}"
    )


def has_ranges(space: Mapping[str, Axis]) -> bool:
    return any(isinstance(axis, Range) for axis in space.values())


def landmarks(space: Mapping[str, Axis]) -> dict[str, list[Any]]:
    """The space with each range replaced by its two ends."""
    return {name: axis.ends if isinstance(axis, Range) else axis for name, axis in space.items()}


def grid_size(space: Mapping[str, Axis]) -> int:
    return math.prod(map(len, landmarks(space).values()))


def grid(space: Mapping[str, Axis]) -> list[dict[str, Any]]:
    return [dict(zip(space, values, strict=True)) for values in product(*landmarks(space).values())]


def latest_starter(defaults: AlgorithmSettings, space: Space) -> AlgorithmSettings:
    """The defaults, with those values of the space that put off the first update the longest."""
    axes = {name: axis for name, axis in space.items() if name in ("replay_size", "learning_starts")}
    return max(map(defaults.changed, grid(axes)), key=lambda settings: settings.first_update)


def axis_text(axis: Axis) -> str:
    return str(axis) if isinstance(axis, Range) else ",".join(map(format_value, axis))


def label(values: Mapping[str, Any]) -> str:
    """A configuration's name, such as `lr=1e-4 batch_size=32`."""
    return " ".join(f"{name}={format_value(value)}" for name, value in values.items()) or "default"

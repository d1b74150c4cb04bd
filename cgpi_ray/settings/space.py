"""A search space, and the grid of configurations that it spans."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import chain, product
from numbers import Integral, Real
from typing import Any

import numpy as np

from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.ranges import Range, from_tune

MAX_CONFIGURATIONS = 10_000
OWNERS = ("env", "network", "method")
"""An axis named OWNER.NAME is a setting of the user's own code."""

Axis = list[Any] | Range
Space = dict[str, Axis]


def checked_space(space: Mapping[str, Any]) -> Space:
    """Valid, distinct values in one fixed order, so that the way a grid is typed changes no result."""
    if not isinstance(space, Mapping):
        raise UsageError(f"space must map hyperparameters to their values, such as {{'lr': [1e-4]}}; got {space!r}")
    known = list(Hyperparameters.model_fields)
    for name in space:
        if name not in known and not is_owned(name):
            raise unknown("hyperparameter", name, known + [f"{owner}.NAME" for owner in OWNERS])
    names = [name for name in known if name in space] + sorted(filter(is_owned, space))
    axes = {name: _checked_axis(name, from_tune(name, space[name])) for name in names}
    if not has_ranges(axes) and (size := grid_size(axes)) > MAX_CONFIGURATIONS:
        raise UsageError(f"space spans {size:,} configurations; the limit is {MAX_CONFIGURATIONS:,}")
    return axes


def is_owned(name: Any) -> bool:
    return bool(re.fullmatch(rf"({'|'.join(OWNERS)})\.[^\W\d]\w*", str(name)))


def owned_by(owner: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{owner}."): value for name, value in values.items() if name.startswith(f"{owner}.")}


def _checked_axis(name: str, given: Any) -> Axis:
    if isinstance(given, Range):
        if name == "hidden" or name.startswith(("env.", "method.")):
            raise UsageError(f"{name} takes a list of values, not a range")
        for end in given.ends:
            if not is_owned(name) and isinstance(_checked_value(name, end), int) and not given.whole:
                raise UsageError(f"{name} is a whole number; use tune.randint or tune.lograndint")
        if name == "constraint" and not given.low:
            raise UsageError("a range for constraint must start above 0; plain training is reported beside the winner")
        return given
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    if name == "hidden" and len(values) > 1 and all(isinstance(value, Integral) for value in values):
        if not isinstance(given, tuple):
            raise UsageError(f"hidden={given!r} is ambiguous: write '64x128' for one network, ['64', '128'] for two")
        values = [given]
    if not values:
        raise UsageError(f"{name} has no values")
    distinct: dict[str, Any] = {}
    for value in (_checked_value(name, value) for value in values):
        if distinct.get(text := format_value(value), value) != value:
            raise UsageError(f"{name} lists {distinct[text]!r} and {value!r}, which would both be named {text}")
        distinct[text] = value
    axis = sorted(distinct.values(), key=_order)
    # Plain training does not compete with constrained training: it is always reported beside it.
    return axis[1:] if name == "constraint" and axis[0] == 0 and len(axis) > 1 else axis


def _order(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return 2, [_order(item) for item in value]
    return (0, value) if isinstance(value, Real) else (1, str(value))


def _checked_value(name: str, value: Any) -> Any:
    if not is_owned(name):
        if isinstance(value, bool):
            raise UsageError(f"bad value {value} for {name}: input should be a number")
        return getattr(Hyperparameters.checked(**{name: value}), name)
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, list | tuple):
        return tuple(_checked_value(name, item) for item in value)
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


def axis_text(axis: Axis) -> str:
    return str(axis) if isinstance(axis, Range) else ",".join(map(format_value, axis))


def label(values: Mapping[str, Any]) -> str:
    """A configuration's name, such as `lr=1e-4 batch_size=32`."""
    return " ".join(f"{name}={format_value(value)}" for name, value in values.items()) or "default"


def values_in(config: str, space: Space) -> dict[str, Any]:
    """The inverse of `label`."""
    texts = re.fullmatch(" ".join(f"{re.escape(name)}=(.*)" for name in space) or "default", config)
    foreign = UsageError(f"the study names the configuration {config!r}, which is not in its search space")
    if not texts:
        raise foreign

    def value(name: str, axis: Axis, text: str) -> Any:
        if isinstance(axis, Range):
            return _checked_value(name, int(text) if axis.whole else float(text))
        # Format 1 left text such as FALSE unquoted in its labels.
        for each in chain(
            (each for each in axis if format_value(each) == text), (each for each in axis if each == text)
        ):
            return each
        if (name, text) != ("constraint", "0"):  # a plain twin's constraint is not listed
            raise foreign
        return 0.0

    return {name: value(name, axis, text) for (name, axis), text in zip(space.items(), texts.groups(), strict=True)}

"""Ray Tune's search spaces, as plain data that a study can store."""

import math
from collections.abc import Mapping
from typing import Any

from cgpi_ray.errors import UsageError
from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.numbers import format_value


class Range(Settings):
    """An interval to search. Both ends are included, and with a step the values are `low` plus its multiples."""

    low: float
    high: float
    log: bool
    whole: bool
    step: float | None

    @property
    def ends(self) -> list[Any]:
        """The lowest and the highest value."""
        if not self.whole:
            return [self.low, self.high]
        return [int(self.low), int(self.high - (0 if self.log else (self.high - self.low) % (self.step or 1)))]

    def rounded(self, value: float) -> Any:
        """To a multiple of the step, or else to as few digits as tell a thousand values of the range apart."""
        low, high = self.ends
        if self.step and (self.log or not self.whole):
            value = round(value / self.step) * self.step
        if self.whole:
            return int(min(max(value, low), high))
        digits = 3 + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return min(max(float(f"{value:.{12 if self.step else digits}g}"), low), high)

    def __str__(self) -> str:
        steps = f" by {format_value(self.step)}" if self.step else ""
        return f"{' to '.join(map(format_value, self.ends))}{steps}{' (log)' * self.log}"


def from_tune(name: str, given: Any, *, is_widths: bool = False) -> Any:
    """A list or a Range for one of Tune's spaces. They are known by their attributes, as Ray is slow to import."""
    if isinstance(given, Mapping):
        if given.keys() == Range.model_fields.keys():
            return Range(**given)
        return _choices(given["grid_search"], is_widths) if "grid_search" in given else given
    if not type(given).__module__.startswith("ray.tune."):
        return given
    if hasattr(given, "categories"):
        return _choices(given.categories, is_widths)
    sampler = given.get_sampler()
    step = getattr(sampler, "q", None)
    kind = str(sampler if step is None else sampler.get_sampler())
    if kind not in ("Uniform", "LogUniform") or not hasattr(given, "lower"):
        raise UsageError(
            f"{name} cannot be searched in that way; use tune.choice, uniform, loguniform, randint, lograndint "
            "or their q forms"
        )
    if not given.lower < given.upper:
        raise UsageError(f"{name} must have its lower end first; got {given.lower} and {given.upper}")
    whole, log = type(given).__name__ == "Integer", kind == "LogUniform"
    if step is not None and (step <= 0 or (whole and step % 1)):
        raise UsageError(f"{name} needs a q that is a positive {'whole ' * whole}number; got {step}")
    low, high = given.lower, given.upper
    if whole and step in (None, 1):
        high -= 1  # as in Tune, randint leaves out its upper end
    elif whole and step:
        # Tune samples the multiples of q. A linear range never passes its last one, so its `high` and key can stay.
        low, high = low + -low % step, high - log * (high % step)
        if low > high:
            raise UsageError(f"{name} has no multiple of {step} between {given.lower} and {given.upper}")
    return Range.checked(low=low, high=high, log=log, whole=whole, step=step)


def _choices(values: Any, is_widths: bool) -> list[Any]:
    """In a choice, a bare width can only be a whole network."""
    return [(value,) if is_widths and isinstance(value, int) else value for value in values]

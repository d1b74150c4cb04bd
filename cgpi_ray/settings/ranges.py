"""Ray Tune's search spaces, as plain data that a study can store."""

import math
from collections.abc import Mapping
from typing import Any

from cgpi_ray.settings.errors import Settings, UsageError
from cgpi_ray.settings.numbers import written


class Range(Settings):
    """Both ends are included."""

    low: float
    high: float
    log: bool
    whole: bool
    step: float | None

    @property
    def ends(self) -> list[Any]:
        return [int(self.low), int(self.high)] if self.whole else [self.low, self.high]

    def rounded(self, value: float) -> Any:
        """To a multiple of the step, or else to as few digits as tell a thousand values of the range apart."""
        if self.step:
            value = round(value / self.step) * self.step if self.log else value
        if self.whole:
            return int(min(max(value, self.low), self.high))
        digits = 3 + max(0, math.floor(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))))
        return min(max(float(f"{value:.{12 if self.step else digits}g}"), self.low), self.high)

    def __str__(self) -> str:
        steps = f" by {written(self.step)}" if self.step else ""
        return f"{written(self.low)} to {written(self.high)}{steps}{' (log)' * self.log}"


def from_tune(name: str, given: Any) -> Any:
    """A list or a Range for one of Tune's spaces. They are known by their attributes, as Ray is slow to import."""
    if isinstance(given, Mapping):
        if given.keys() == Range.model_fields.keys():
            return Range(**given)
        return _choices(name, given["grid_search"]) if "grid_search" in given else given
    if not type(given).__module__.startswith("ray.tune."):
        return given
    if hasattr(given, "categories"):
        return _choices(name, given.categories)
    sampler = given.get_sampler()
    step = getattr(sampler, "q", None)
    kind = str(sampler.get_sampler() if step else sampler)
    if kind not in ("Uniform", "LogUniform") or not hasattr(given, "lower"):
        raise UsageError(
            f"{name} cannot be searched in that way; use tune.choice, uniform, loguniform, randint, lograndint "
            "or their q forms"
        )
    if not given.lower < given.upper:
        raise UsageError(f"{name} must have its lower end first; got {given.lower} and {given.upper}")
    whole = type(given).__name__ == "Integer"
    high = given.upper - (whole and step in (None, 1))  # as in Tune, randint leaves out its upper end
    return Range.checked(low=given.lower, high=high, log=kind == "LogUniform", whole=whole, step=step)


def _choices(name: str, values: Any) -> list[Any]:
    """In a choice, a bare width can only be a whole network."""
    return [(value,) if name == "hidden" and isinstance(value, int) else value for value in values]

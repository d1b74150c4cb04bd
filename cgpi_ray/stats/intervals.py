"""95% intervals, and the resamples that they come from."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.numbers import Count, Whole
from cgpi_ray.stats.unseen import discrete_columns, unseen_share

MIN_SEEDS = 3
"""With fewer, the spread between seeds says too little for an interval."""

TAIL = 0.025
"""The chance that the truth lies beyond one end of an interval."""

_CHUNK_NUMBERS, _FEWEST_IN_CHUNK = 2**16, 16
_ROUNDING, _SQUARED_SKEWNESS = 1e-12, 1.5


def student_margin(error: np.ndarray, seeds: int, tail: float = TAIL) -> np.ndarray:
    """Half of Student's interval, from a standard error that divided by n. It is NaN for too few seeds."""
    if seeds < MIN_SEEDS:
        return np.full_like(error, np.nan)
    # That variance is short by (n − 1)/n, and is itself estimated from only n seeds.
    return stdtrit(seeds - 1, 1 - tail) * np.sqrt(seeds / (seeds - 1)) * error


def skewed_margin(error: np.ndarray, seeds: int, tail: float = TAIL) -> np.ndarray:
    """Student's margin, widened for skewed scores.

    By its Edgeworth expansion, a 95% margin is short by about skewness²/n. A few seeds cannot measure the skewness,
    so a moderate one is assumed.
    """
    return (1 + _SQUARED_SKEWNESS / seeds) * student_margin(error, seeds, tail)


def limits(value: np.ndarray, margin: np.ndarray, allowance: np.ndarray) -> np.ndarray:
    """Low and high (2, ...), from the `margin` for the agents seen and the `allowance` (2, ...) for unseen ones."""
    below, above = np.hypot(margin, allowance)
    return np.stack([value - below, value + above])


def has_no_width(ends: np.ndarray) -> np.ndarray:
    """Where low and high (2, ...) claim certainty."""
    return is_rounding(ends[1] - ends[0], 1)


def is_rounding(spread: np.ndarray, value: np.ndarray | float) -> np.ndarray:
    return spread <= _ROUNDING * np.abs(value)


def mean_interval(values: np.ndarray, bounds: tuple[float, float] | None = None) -> np.ndarray:
    """Mean, low and high (3, ...) over the seeds of values (seeds, ...).

    `bounds` are the lowest and highest value that an agent is known to reach. Without them only the values' own range
    is known, so seeds that all agree have no interval.
    """
    seeds, mean = len(values), values.mean(axis=0)
    lowest, highest = (values.min(axis=0), values.max(axis=0)) if bounds is None else bounds
    share = unseen_share(seeds, TAIL) * discrete_columns(values, highest - lowest)
    allowance = share * np.stack([mean - lowest, highest - mean])
    ends = limits(mean, skewed_margin(values.std(axis=0) / np.sqrt(seeds), seeds), allowance)
    return np.stack([mean, *np.where(is_rounding(ends[1] - ends[0], mean), np.nan, ends)])


class Bootstrap(Settings):
    interval: Literal["agents", "stratified"]
    resamples: Count = Field(ge=100, le=10_000_000)
    seed: Whole = Field(ge=0)

    def picks(self, shape: tuple[int, ...], stream: int = 0, chunk: int | None = None) -> Iterator[np.ndarray]:
        """Chunks of resampled seed indices: (chunk, seeds, 1) for whole agents, (chunk, seeds, tasks) if stratified.

        One stream gives the same picks every time, which is what keeps methods paired.
        """
        (seeds, tasks), rng = shape, np.random.default_rng([self.seed, stream])
        columns = 1 if self.interval == "agents" else tasks
        chunk = chunk or max(_FEWEST_IN_CHUNK, _CHUNK_NUMBERS // max(seeds * columns, tasks))
        for left in range(self.resamples, 0, -chunk):
            yield rng.integers(seeds, size=(min(chunk, left), seeds, columns))

    def limits(
        self, values: np.ndarray, draws: np.ndarray, seeds: int, allowance: np.ndarray, tail: float = TAIL
    ) -> np.ndarray:
        """Low and high (2, k), for values (k,) and their resampled counterparts (resamples, k).

        The stratified interval is the literature's, so it makes no `allowance` (2, k) for unseen agents.
        """
        if self.interval == "stratified":
            return percentile_limits(draws, seeds, tail)
        # The median of many noisy means is biased by more than its error, and resampling shows only part of the bias.
        bias = 2 * (draws.mean(axis=0) - values)
        allowance = np.hypot(allowance, np.stack([bias, -bias]).clip(0))
        return limits(values, skewed_margin(draws.std(axis=0), seeds, tail), allowance)


def percentile_limits(draws: np.ndarray, seeds: int, tail: float = TAIL) -> np.ndarray:
    """Low and high (2, ...) of the percentile bootstrap, from resamples (resamples, ...)."""
    ends = np.quantile(draws, [tail, 1 - tail], axis=0)
    return ends if seeds >= MIN_SEEDS else np.full_like(ends, np.nan)

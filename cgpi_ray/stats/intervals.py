"""95% intervals, and the resamples that they come from."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from cgpi_ray.settings.errors import Settings
from cgpi_ray.settings.numbers import Count, Whole

MIN_SEEDS = 3
"""With fewer, the spread between seeds says too little for an interval."""

_TAIL = 0.025
_CHUNK_NUMBERS, _FEWEST_IN_CHUNK = 2**16, 16


def student_margin(error: np.ndarray, seeds: int) -> np.ndarray:
    """Half an interval's width, from a standard error that divided by n. It is NaN for too few seeds."""
    if seeds < MIN_SEEDS:
        return np.full_like(error, np.nan)
    # That variance is short by (n − 1)/n, and is itself estimated from only n seeds.
    return stdtrit(seeds - 1, 1 - _TAIL) * np.sqrt(seeds / (seeds - 1)) * error


def mean_interval(values: np.ndarray) -> np.ndarray:
    """Mean, low and high (3, ...) over the seeds of values (seeds, ...)."""
    mean, margin = values.mean(axis=0), student_margin(values.std(axis=0) / np.sqrt(len(values)), len(values))
    return np.stack([mean, mean - margin, mean + margin])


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

    def limits(self, values: np.ndarray, draws: np.ndarray, seeds: int) -> np.ndarray:
        """Low and high (2, k), for values (k,) and their resampled counterparts (resamples, k)."""
        if self.interval == "stratified" and seeds >= MIN_SEEDS:
            return np.quantile(draws, [_TAIL, 1 - _TAIL], axis=0)
        margin = student_margin(draws.std(axis=0), seeds)
        return np.stack([values - margin, values + margin])

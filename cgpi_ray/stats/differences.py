"""How much better one method is than another."""

from collections.abc import Iterable
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cgpi_ray.settings.errors import unknown
from cgpi_ray.stats.aggregates import METRICS, metrics, resampled_metrics, seed_counts
from cgpi_ray.stats.intervals import Bootstrap
from cgpi_ray.stats.matrices import matrices

IMPROVEMENT = "probability_of_improvement"
_CHUNK = 256


def differences(
    scores: Any,
    pairs: Iterable[tuple[Any, Any]] | None = None,
    interval: str = "agents",
    *,
    resamples: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Columns in as for `aggregate`. Columns out: method, versus, metric, value, low, high.

    Each aggregate's value is method − versus. The probability of improvement is the chance that an agent under
    `method` beats one under `versus` on a task, with ties counting half. By default, every method is set against each
    earlier one. Under "agents", two methods with the same seeds are resampled together.
    """
    bootstrap, table, rows = Bootstrap.checked(interval=interval, resamples=resamples, seed=seed), matrices(scores), []

    @cache
    def draws_of(method: Any, stream: int) -> np.ndarray:
        return resampled_metrics(table[method].scores, bootstrap, stream)

    for method, versus in [pair[::-1] for pair in combinations(table, 2)] if pairs is None else pairs:
        for name in (method, versus):
            if name not in table:
                raise unknown("method", name, map(str, table))
        (seeds, ours), (their_seeds, theirs) = table[method], table[versus]
        stream = int(bootstrap.interval == "stratified" or seeds != their_seeds)
        chance, chances = _improvement(ours, theirs, bootstrap, stream)
        values = np.append(metrics(ours) - metrics(theirs), chance)
        draws = np.column_stack([draws_of(method, 0) - draws_of(versus, stream), chances])
        limits = bootstrap.limits(values, draws, min(len(seeds), len(their_seeds)))
        limits[:, -1] = limits[:, -1].clip(0, 1)
        rows += [(method, versus, *row) for row in zip((*METRICS, IMPROVEMENT), values, *limits, strict=True)]
    return pd.DataFrame(rows, columns=["method", "versus", "metric", "value", "low", "high"])


def _improvement(ours: np.ndarray, theirs: np.ndarray, bootstrap: Bootstrap, stream: int) -> tuple[float, np.ndarray]:
    """The probability of improvement, and its resamples."""
    wins = (np.sign(ours.T[:, :, None] - theirs.T[:, None]) + 1) / 2  # (tasks, our seeds, their seeds)
    if bootstrap.interval == "agents":
        wins = wins.mean(axis=0, keepdims=True)
    draws = []
    for first, second in zip(
        bootstrap.picks(ours.shape, 0, _CHUNK), bootstrap.picks(theirs.shape, stream, _CHUNK), strict=True
    ):
        our_counts, their_counts = (
            seed_counts(first, len(ours)).transpose(2, 0, 1),
            seed_counts(second, len(theirs)).transpose(2, 0, 1),
        )
        draws.append((our_counts @ wins * their_counts).sum(axis=(0, 2)) / wins.size)
    return wins.mean(), np.concatenate(draws)

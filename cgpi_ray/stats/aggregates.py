"""IQM, median, mean and optimality gap, with 95% intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import stdtrit

from cgpi_ray.settings.errors import Settings, UsageError, unknown
from cgpi_ray.settings.numbers import Count, Whole

METRICS = ("iqm", "median", "mean", "optimality_gap")
INTERVALS = ("agents", "stratified")
MIN_SEEDS = 3
"""With fewer, the spread between seeds says too little for an interval."""

_KEYS = ["method", "seed", "task"]
_TAIL = 0.025
_CHUNK_SCORES = 2**17


class _Resampling(Settings):
    resamples: Count = Field(ge=100, le=10_000_000)
    seed: Whole = Field(ge=0)


def aggregate(scores: Any, interval: str = "agents", *, resamples: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Columns in: method, seed, task, score. Columns out: method, metric, value, low, high.

    "agents" resamples whole seeds, because one agent plays every task, and widens the interval for few seeds by
    Student's t. "stratified" is the literature's percentile bootstrap, which resamples each task's seeds on their own.
    With fewer than three seeds, low and high are NaN.
    """
    if interval not in INTERVALS:
        raise unknown("interval", interval, INTERVALS)
    settings = _Resampling.checked(resamples=resamples, seed=seed)
    rows = []
    for method, matrix in _matrices(pd.DataFrame(scores)):
        values = _metrics(matrix[None].copy())[0]
        # A fresh generator gives every method the same resamples, which keeps them paired.
        low, high = _limits(matrix, values, interval, settings.resamples, np.random.default_rng(settings.seed))
        rows += [(method, *row) for row in zip(METRICS, values, low, high, strict=True)]
    return pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])


def _metrics(scores: np.ndarray) -> np.ndarray:
    """`METRICS` (resamples, 4) of scores (resamples, seeds, tasks), which it overwrites."""
    task_means = np.sort(scores.mean(axis=1), axis=1)
    tasks = task_means.shape[1]
    median = (task_means[:, (tasks - 1) // 2] + task_means[:, tasks // 2]) / 2
    pooled = scores.reshape(len(scores), -1)
    pooled.sort(axis=1)
    cut = pooled.shape[1] // 4
    iqm = pooled[:, cut : pooled.shape[1] - cut].mean(axis=1)
    gap = 1 - np.minimum(pooled, 1, out=pooled).mean(axis=1)
    return np.stack([iqm, median, task_means.mean(axis=1), gap], axis=1)


def _limits(
    matrix: np.ndarray, values: np.ndarray, interval: str, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Low and high (2, 4), for one method's scores (seeds, tasks)."""
    seeds, tasks = matrix.shape
    if seeds < MIN_SEEDS:
        return np.full((2, len(METRICS)), np.nan)

    def resampled(count: int) -> np.ndarray:
        if interval == "agents":
            return matrix[rng.integers(seeds, size=(count, seeds))]
        return matrix.take(rng.integers(seeds, size=(count, seeds, tasks)) * tasks + np.arange(tasks))

    chunk = max(1, _CHUNK_SCORES // matrix.size)
    draws = np.concatenate([_metrics(resampled(min(chunk, left))) for left in range(resamples, 0, -chunk)])
    if interval == "stratified":
        return np.quantile(draws, [_TAIL, 1 - _TAIL], axis=0)
    # The bootstrap's variance is short by (n − 1)/n, and is itself estimated from n seeds.
    margin = stdtrit(seeds - 1, 1 - _TAIL) * np.sqrt(seeds / (seeds - 1)) * draws.std(axis=0)
    return np.stack([values - margin, values + margin])


def _matrices(scores: pd.DataFrame) -> Iterator[tuple[Any, np.ndarray]]:
    """Each method's scores (seeds, tasks). A hole is an error, since dropping it would move the result."""
    for column in [*_KEYS, "score"]:
        if column not in scores:
            raise UsageError(f"scores has no column {column!r}; it needs method, seed, task and score")
    if scores.empty:
        raise UsageError("scores has no rows")
    numbers = pd.to_numeric(scores["score"], errors="coerce").to_numpy(float, na_value=np.nan)
    for faulty, fault in (
        (scores[_KEYS].isna().any(axis=1).to_numpy(), "an empty method, seed or task"),
        (~np.isfinite(numbers), "a score that is not a finite number"),
        (scores.duplicated(_KEYS).to_numpy(), "more than one row (average an agent's episodes first)"),
    ):
        if faulty.any():
            raise UsageError(f"scores has {fault} at {_named(*scores.loc[faulty, _KEYS].iloc[0])}")

    task_of, tasks = pd.factorize(scores["task"], sort=True)
    method_of, methods = pd.factorize(scores["method"])
    for index, method in enumerate(methods):
        own = method_of == index
        seed_of, seeds = pd.factorize(scores["seed"][own], sort=True)
        matrix = np.full((len(seeds), len(tasks)), np.nan)
        matrix[seed_of, task_of[own]] = numbers[own]
        holes = np.argwhere(np.isnan(matrix))
        if len(holes):
            raise UsageError(
                f"scores lacks {len(holes)} of its rows, first {_named(method, seeds[holes[0, 0]], tasks[holes[0, 1]])}"
            )
        yield method, matrix


def _named(method: Any, seed: Any, task: Any) -> str:
    return f"method {method}, seed {seed}, task {task}"

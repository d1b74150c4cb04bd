"""IQM, median, mean and optimality gap, and performance profiles."""

from typing import Any

import numpy as np
import pandas as pd

from cgpi_ray.settings.arrays import finite_array
from cgpi_ray.stats.intervals import MIN_SEEDS, Bootstrap, mean_interval
from cgpi_ray.stats.matrices import matrices

METRICS = ("iqm", "median", "mean", "optimality_gap")


def aggregate(scores: Any, interval: str = "agents", *, resamples: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Columns in: method, seed, task, score. Columns out: method, metric, value, low, high.

    "agents" resamples whole seeds, because one agent plays every task, and widens the interval for few seeds by
    Student's t. "stratified" is the literature's percentile bootstrap, which resamples each task's seeds on their own.
    With fewer than three seeds, low and high are NaN.
    """
    bootstrap, rows = Bootstrap.checked(interval=interval, resamples=resamples, seed=seed), []
    for method, (seeds, matrix) in matrices(scores).items():
        values = metrics(matrix[None].copy())[0]
        low, high = bootstrap.limits(values, resampled_metrics(matrix, bootstrap), len(seeds))
        rows += [(method, *row) for row in zip(METRICS, values, low, high, strict=True)]
    return pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])


def metrics(scores: np.ndarray) -> np.ndarray:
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


def resampled_metrics(matrix: np.ndarray, bootstrap: Bootstrap, stream: int = 0) -> np.ndarray:
    """`METRICS` (resamples, 4) for one method's scores (seeds, tasks)."""
    seeds, tasks = matrix.shape
    if seeds < MIN_SEEDS:
        return np.full((bootstrap.resamples, len(METRICS)), np.nan)

    def gathered(picks: np.ndarray) -> np.ndarray:
        return matrix[picks[..., 0]] if picks.shape[2] == 1 else matrix.take(picks * tasks + np.arange(tasks))

    return np.concatenate([metrics(gathered(picks)) for picks in bootstrap.picks(matrix.shape, stream)])


def performance_profiles(
    scores: Any, thresholds: Any = None, interval: str = "agents", *, resamples: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """The share of agent-and-task scores above each threshold: method, threshold, value, low, high.

    The thresholds default to 101 from 0 to 1. The intervals hold at each threshold on its own.
    """
    bootstrap, parts = Bootstrap.checked(interval=interval, resamples=resamples, seed=seed), []
    levels = np.linspace(0, 1, 101) if thresholds is None else finite_array("thresholds", thresholds).ravel()
    for method, (seeds, matrix) in matrices(scores).items():
        above = matrix[..., None] > levels
        value, low, high = mean_interval(above.mean(axis=1))
        if bootstrap.interval == "stratified":
            tasks, flat = matrix.shape[1], above.reshape(matrix.size, -1) / matrix.size
            counts = (seed_counts(picks, len(seeds)) for picks in bootstrap.picks(matrix.shape))
            low, high = bootstrap.limits(
                value, np.concatenate([each.reshape(-1, len(seeds) * tasks) @ flat for each in counts]), len(seeds)
            )
        parts.append(
            pd.DataFrame({"threshold": levels, "value": value, "low": low.clip(0, 1), "high": high.clip(0, 1)})
        )
        parts[-1].insert(0, "method", [method] * len(levels))
    return pd.concat(parts, ignore_index=True)


def seed_counts(picks: np.ndarray, seeds: int) -> np.ndarray:
    """How often each seed was picked, in the shape of picks (chunk, seeds, columns)."""
    chunk, _, columns = picks.shape
    cells = (np.arange(chunk)[:, None, None] * seeds + picks) * columns + np.arange(columns)
    return np.bincount(cells.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)

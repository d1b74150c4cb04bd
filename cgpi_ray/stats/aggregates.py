"""IQM, median, mean and optimality gap, and performance profiles."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numba import njit

from cgpi_ray.settings.vectors import finite_array
from cgpi_ray.stats.intervals import MIN_SEEDS, TAIL, Bootstrap, has_no_width, limits, percentile_limits, student_margin
from cgpi_ray.stats.matrices import matrices
from cgpi_ray.stats.unseen import discrete_tasks, score_range, share_allowance, unseen_share

METRICS = ("iqm", "median", "mean", "optimality_gap")


def aggregate(scores: Any, interval: str = "agents", *, resamples: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Columns in: method, seed, task, score. Columns out: method, metric, value, low, high.

    "agents" resamples whole seeds, because one agent plays every task. It widens the interval for few seeds by
    Student's t, and where seeds tie, for agents that they may have missed. It takes the scores to be normalised to
    about [0, 1]. "stratified" is the literature's percentile bootstrap, which resamples each task's seeds on their own.
    With fewer than three seeds, low and high are NaN.
    """
    bootstrap, rows = Bootstrap.checked(interval=interval, resamples=resamples, seed=seed), []
    for method, (seeds, matrix) in matrices(scores).items():
        values, draws = metrics(matrix)[0], resampled_metrics(matrix, bootstrap)
        ends = bootstrap.limits(values, draws, len(seeds), metric_allowance(matrix, values))
        if (unmoved := has_no_width(ends)).any():  # such a metric is discrete, even if few of the tasks are
            allowance = metric_allowance(matrix, values, everywhere=True)
            ends = np.where(unmoved, bootstrap.limits(values, draws, len(seeds), allowance), ends)
        rows += [(method, *row) for row in zip(METRICS, values, *ends, strict=True)]
    return pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])


@njit(cache=True)
def _sums(
    scores: np.ndarray, units: np.ndarray, tasks: np.ndarray, counts: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Walks the scores in ascending order, where resample r holds score i `counts[units[i], r]` times.

    Adds each to `totals` (tasks, resamples). Returns the mean of the middle half, and that of the shortfall from 1.
    """
    first, last = float(len(scores) // 4), float(len(scores) - len(scores) // 4)
    passed, middle, short = np.zeros(counts.shape[1]), np.zeros(counts.shape[1]), np.zeros(counts.shape[1])
    for i, score in enumerate(scores):
        times, total, gap = counts[units[i]], totals[tasks[i]], max(1 - score, 0.0)
        for r in range(len(times)):
            before, after = passed[r], passed[r] + times[r]
            middle[r] += score * max(min(after, last) - max(before, first), 0.0)
            passed[r] = after
        for r in range(len(times)):
            short[r] += gap * times[r]
            total[r] += score * times[r]
    return np.stack((middle / (last - first), short / len(scores)))


def metrics(matrix: np.ndarray, picks: Iterable[np.ndarray] | None = None) -> np.ndarray:
    """`METRICS` (resamples, 4) of scores (seeds, tasks) under `Bootstrap.picks`, or (1, 4) as they are.

    The scores are sorted once, as a resample only changes how often each one counts.
    """
    (seeds, tasks), order, parts = matrix.shape, np.argsort(matrix, axis=None), []
    scores, (seed_of, task_of) = matrix.ravel()[order].astype(float), np.divmod(order, tasks)
    for chunk in [np.arange(seeds)[None, :, None]] if picks is None else picks:
        counts, totals = seed_counts(chunk, seeds).reshape(len(chunk), -1), np.zeros((tasks, len(chunk)))
        iqm, gap = _sums(scores, seed_of if chunk.shape[2] == 1 else order, task_of, counts.T.copy(), totals)
        means = np.sort(totals.T.copy() / seeds, axis=1)
        median = (means[:, (tasks - 1) // 2] + means[:, tasks // 2]) / 2
        parts.append(np.stack([iqm, median, means.mean(axis=1), gap], axis=1))
    return np.concatenate(parts)


def resampled_metrics(matrix: np.ndarray, bootstrap: Bootstrap, stream: int = 0) -> np.ndarray:
    if len(matrix) < MIN_SEEDS:
        return np.full((bootstrap.resamples, len(METRICS)), np.nan)
    return metrics(matrix, bootstrap.picks(matrix.shape, stream))


def metric_allowance(
    matrix: np.ndarray, values: np.ndarray, tail: float = TAIL, *, everywhere: bool = False
) -> np.ndarray:
    """How far (2, 4) the `METRICS` could lie below and above `values`, with unseen agents on the discrete tasks."""
    tasks = discrete_tasks(matrix) | everywhere
    if not tasks.any():
        return np.zeros((2, len(METRICS)))
    shares = tasks * unseen_share(len(matrix), tail)
    ends = np.stack([_mixed_metrics(matrix, shares, score) for score in score_range(matrix)])
    return np.stack([values - ends.min(axis=0), ends.max(axis=0) - values]).clip(0)


def _mixed_metrics(matrix: np.ndarray, shares: np.ndarray, score: float) -> np.ndarray:
    """`METRICS`, if on each task a share of the agents had this score and the rest were like those seen."""
    scores = np.append(matrix, score)
    weights = np.append(np.tile((1 - shares) / matrix.size, len(matrix)), shares.mean())
    order = np.argsort(scores)
    middle = np.diff(np.cumsum(weights[order]).clip(0.25, 0.75), prepend=0.25)
    means = (1 - shares) * matrix.mean(axis=0) + shares * score
    return np.array([2 * middle @ scores[order], np.median(means), means.mean(), weights @ np.maximum(1 - scores, 0)])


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
        by_agent = above.mean(axis=1)
        value = by_agent.mean(axis=0)
        if bootstrap.interval == "stratified":
            tasks, flat = matrix.shape[1], above.reshape(matrix.size, -1) / matrix.size
            counts = (seed_counts(picks, len(seeds)) for picks in bootstrap.picks(matrix.shape))
            draws = np.concatenate([each.reshape(-1, len(seeds) * tasks) @ flat for each in counts])
            low, high = percentile_limits(draws, len(seeds))
        else:
            gaps = levels[:, None] - matrix.mean(axis=0)
            allowance = share_allowance(matrix, above.mean(axis=0).T, gaps, matrix.var(axis=0), TAIL)
            low, high = limits(value, student_margin(by_agent.std(axis=0) / np.sqrt(len(seeds)), len(seeds)), allowance)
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

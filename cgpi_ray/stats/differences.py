"""How much better one method is than another."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cgpi_ray.errors import unknown
from cgpi_ray.evaluation.methods import METHODS
from cgpi_ray.stats.aggregates import METRICS, metric_allowance, metrics, resampled_metrics, seed_counts
from cgpi_ray.stats.intervals import MIN_SEEDS, TAIL, Bootstrap, has_no_width, limits, percentile_limits, student_margin
from cgpi_ray.stats.matrices import Matrix, matrices
from cgpi_ray.stats.unseen import share_allowance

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
    earlier one. Under "agents", two methods with the same seeds are resampled together. If they also have
    the same continuous scores, there is no interval, except for built-in methods that always act alike.
    """
    bootstrap = Bootstrap.checked(interval=interval, resamples=resamples, seed=seed)
    return difference_table(matrices(scores), pairs, bootstrap, act_alike)


def act_alike(method: Any, versus: Any) -> bool:
    """Whether these name built-in methods that choose the same action in every state, as CGPI-T and CGPI-ST do."""
    return method in METHODS and versus in METHODS and METHODS[method].acts_like == METHODS[versus].acts_like


def difference_table(
    table: Mapping[Any, Matrix],
    pairs: Iterable[tuple[Any, Any]] | None,
    bootstrap: Bootstrap,
    alike: Callable[[Any, Any], bool],
) -> pd.DataFrame:
    """As `differences`. `alike` says whether two keys of `table` are the same by construction."""
    gains, rows = Gains(table, bootstrap), []
    for method, versus in [pair[::-1] for pair in combinations(table, 2)] if pairs is None else pairs:
        for name in (method, versus):
            if name not in table:
                raise unknown("method", name, map(str, table))
        ours, theirs = table[method], table[versus]
        estimates = np.column_stack([gains.estimate(method, versus), _improvement(ours, theirs, bootstrap)])
        is_exact = (method == versus or alike(method, versus)) and ours.equals(theirs)
        if is_exact and bootstrap.interval == "agents" and len(ours.seeds) >= MIN_SEEDS:
            estimates[1:] = estimates[0]
        rows += [(method, versus, *row) for row in zip((*METRICS, IMPROVEMENT), *estimates, strict=True)]
    return pd.DataFrame(rows, columns=["method", "versus", "metric", "value", "low", "high"])


class Gains:
    """Differences of `METRICS` between the methods of a table, each of which is resampled only once."""

    def __init__(self, table: Mapping[Any, Matrix], bootstrap: Bootstrap) -> None:
        self._table, self._bootstrap = table, bootstrap
        self._values = cache(lambda method: metrics(table[method].scores)[0])
        self._draws = cache(lambda method, stream: resampled_metrics(table[method].scores, bootstrap, stream))
        self._allowance = cache(self._unseen)

    def estimate(self, method: Any, versus: Any, tail: float = TAIL) -> np.ndarray:
        """Value, low and high (3, 4) of method − versus."""
        values, ends = self._values(method) - self._values(versus), self._limits(method, versus, tail, everywhere=False)
        if (certain := has_no_width(ends)).any():
            # Certainty stands only if no unseen agents could change it, as with an IQM of 0 over many seeds.
            ends[:, certain & ~has_no_width(self._limits(method, versus, tail, everywhere=True))] = np.nan
        return np.stack([values, *ends])

    def draws(self, method: Any, versus: Any) -> np.ndarray:
        """Resamples (resamples, 4) of method − versus."""
        stream = _stream(self._table[method], self._table[versus], self._bootstrap)
        return self._draws(method, 0) - self._draws(versus, stream)

    def _limits(self, method: Any, versus: Any, tail: float, *, everywhere: bool) -> np.ndarray:
        ours, theirs = self._table[method], self._table[versus]
        # Where they are paired, one unseen agent can be the worst under one method and the best under the other.
        combined = np.hypot if _stream(ours, theirs, self._bootstrap) else np.add
        allowance = combined(self._allowance(method, tail, everywhere), self._allowance(versus, tail, everywhere)[::-1])
        values, seeds = self._values(method) - self._values(versus), min(len(ours.seeds), len(theirs.seeds))
        return self._bootstrap.limits(values, self.draws(method, versus), seeds, allowance, tail)

    def _unseen(self, method: Any, tail: float, everywhere: bool) -> np.ndarray:
        return metric_allowance(self._table[method].scores, self._values(method), tail, everywhere=everywhere)


def _stream(ours: Matrix, theirs: Matrix, bootstrap: Bootstrap) -> int:
    """The second method's stream of resamples, which is the first one's where they are paired."""
    return int(bootstrap.interval == "stratified" or ours.seeds != theirs.seeds)


def _improvement(ours: Matrix, theirs: Matrix, bootstrap: Bootstrap) -> np.ndarray:
    """Value, low and high of the probability of improvement."""
    first, second = ours.scores, theirs.scores
    wins = (np.sign(first.T[:, :, None] - second.T[:, None]) + 1) / 2  # (tasks, our seeds, their seeds)
    value, draws = _resampled_wins(wins, first, second, bootstrap, _stream(ours, theirs, bootstrap))
    seeds = min(len(first), len(second))
    if bootstrap.interval == "stratified":
        return np.append(value, percentile_limits(draws, seeds).clip(0, 1))
    by_task, gaps = wins.mean(axis=(1, 2)), first.mean(axis=0) - second.mean(axis=0)
    variance = first.var(axis=0) + second.var(axis=0)
    # Both sides' agents give evidence on who wins.
    allowances = (share_allowance(each, by_task, gaps, variance, TAIL, samples=2) for each in (first, second))
    ends = limits(np.array(value), student_margin(draws.std(axis=0), seeds), np.maximum(*allowances))
    return np.append(value, np.where(has_no_width(ends), np.nan, ends.clip(0, 1)))


def _resampled_wins(
    wins: np.ndarray, ours: np.ndarray, theirs: np.ndarray, bootstrap: Bootstrap, stream: int
) -> tuple[float, np.ndarray]:
    """The mean of `wins`, and its resamples."""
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

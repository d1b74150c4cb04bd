"""The arithmetic of core/td.py as fused loops, with hand-derived gradients. A test holds the two equal.

`table` is (rows, groups, choices, d) throughout: for each row and group, a d-vector for every choice. Results go into
the caller's arrays, since returning a new one from Numba costs more than these loops do on a small batch.
"""

import numpy as np
from numba import njit


@njit(cache=True, inline="always")
def _best_in_group(table: np.ndarray, row: int, group: int, weights: np.ndarray) -> tuple[int, np.float32]:
    best, highest = 0, np.float32(-np.inf)
    for choice in range(table.shape[2]):
        value = np.float32(0)
        for i in range(len(weights)):
            value += table[row, group, choice, i] * np.float32(weights[i])
        if value > highest:
            best, highest = choice, value
    return best, highest


@njit(cache=True)
def best_choice(table: np.ndarray, weights: np.ndarray) -> int:
    """The choice with the highest dot product in any group of the first row. Ties go to the lowest choice."""
    best, highest = _best_in_group(table, 0, 0, weights)
    for group in range(1, table.shape[1]):
        choice, value = _best_in_group(table, 0, group, weights)
        if value > highest or (value == highest and choice < best):
            best, highest = choice, value
    return best


@njit(cache=True)
def discounted_best(
    table: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    stops: np.ndarray,
    values: np.ndarray,
    value_rows: np.ndarray,
    discount: float,
    out: np.ndarray,
) -> None:
    """out (rows, groups, d) = offsets + discount × values at each group's best choice in `table`.

    Row n reads `values[value_rows[n]]`, and has no discounted part where `stops[n]` is set.
    """
    for row, source in enumerate(value_rows):
        factor = np.float32(0 if stops[row] else discount)
        for group in range(weights.shape[1]):
            best, _ = _best_in_group(table, row, group, weights[row, group])
            for i in range(weights.shape[2]):
                out[row, group, i] = offsets[row, i] + factor * values[source, group, best, i]


@njit(cache=True)
def squared_error(table: np.ndarray, choices: np.ndarray, wanted: np.ndarray, gradient: np.ndarray) -> float:
    """The mean squared error of each row's choice from `wanted` (rows, ≤ groups, d). It fills a zeroed `gradient`."""
    scale, total = np.float32(2 / wanted.size), 0.0
    for row, choice in enumerate(choices):
        for group in range(wanted.shape[1]):
            for i in range(wanted.shape[2]):
                error = table[row, group, choice, i] - wanted[row, group, i]
                gradient[row, group, choice, i] = scale * error
                total += error * error
    return total / wanted.size


@njit(cache=True)
def add_interval_error(
    table: np.ndarray, weights: np.ndarray, lower: np.ndarray, upper: np.ndarray, factor: float, gradient: np.ndarray
) -> float:
    """factor × the mean distance of the last group's dot products from [lower, upper]. It adds to `gradient`."""
    scale, total, last = factor / lower.size, 0.0, table.shape[1] - 1
    for row in range(lower.shape[0]):
        for choice in range(lower.shape[1]):
            value = 0.0
            for i in range(len(weights)):
                value += table[row, last, choice, i] * weights[i]
            below, above = lower[row, choice] - value, value - upper[row, choice]
            total += max(below, 0.0) + max(above, 0.0)
            for i in range(len(weights)):
                gradient[row, last, choice, i] += scale * (int(above > 0) - int(below > 0)) * weights[i]
    return scale * total


@njit(cache=True)
def claim_stale(fresh: np.ndarray, rows: np.ndarray, stale: np.ndarray) -> int:
    """Lists in `stale` the distinct rows that are not marked fresh, marks them, and returns their number."""
    count = 0
    for row in rows:
        if not fresh[row]:
            fresh[row] = True
            stale[count] = row
            count += 1
    return count

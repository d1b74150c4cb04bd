"""U = min Σ_i max(α_i Q_i, α_i C_i) subject to Σ_i α_i w_i = w', solved exactly.

Any basis of sources gives a feasible α, so the simplex method starts at once from the tableau that all states share.
Each source has an interval [low, high] between Q_i and C_i, and costs `high` a unit while α_i > 0 and `low` while
α_i < 0. The basis is optimal when the value that it implies for every other source lies in that source's interval.
"""

import numpy as np
from numba import njit

from cgpi_ray.kernels.basis import Basis

# An interval may be missed by this share of the terms that were summed, plus this share of the largest value.
_FEASIBLE, _ROUNDING = 1e-10, 1e-12
_PIVOT = 1e-11


def upper_bounds(q: np.ndarray, floors: np.ndarray, alpha: np.ndarray, basis: Basis) -> np.ndarray:
    """U (N, actions) from the sources' own values q (N, actions, sources) and the targets' coordinates (N, r)."""
    if len(basis.members) == len(floors):
        upper = np.zeros(q.shape[:2])
        _closed_form(q, floors, alpha, basis.members, basis.source_scale, upper)
        return upper
    return _solve_each(q, floors, alpha, basis.members, basis.source_scale, basis.tableau)


@njit(cache=True)
def _closed_form(
    q: np.ndarray, floors: np.ndarray, alpha: np.ndarray, members: np.ndarray, scale: np.ndarray, upper: np.ndarray
) -> None:
    """Independent sources leave only one α."""
    for n in range(len(q)):
        if np.isnan(alpha[n, 0]):
            upper[n] = np.inf
            continue
        for k, source in enumerate(members):
            weight = alpha[n, k] * scale[source]
            for action in range(q.shape[1]):
                upper[n, action] += max(weight * q[n, action, source], weight * floors[source])


@njit(cache=True, error_model="numpy")
def _solve_each(
    q: np.ndarray, floors: np.ndarray, start: np.ndarray, members: np.ndarray, scale: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    """Every programme starts cold, so its result does not depend on its neighbours in the batch."""
    rank, sources = shared.shape
    upper = np.full(q.shape[:2], np.inf)
    tableau, basis = np.empty_like(shared), np.empty_like(members)
    low, high, scratch = np.empty(sources), np.empty(sources), np.empty((2, sources))
    alpha, side, ratio = np.empty(rank), np.empty(rank), np.empty(rank)
    for n in range(len(q)):
        if np.isnan(start[n, 0]):
            continue
        for action in range(q.shape[1]):
            for j in range(sources):
                low[j] = min(q[n, action, j], floors[j]) * scale[j]
                high[j] = max(q[n, action, j], floors[j]) * scale[j]
            for k in range(rank):
                basis[k], alpha[k], side[k] = members[k], start[n, k], 1.0 if start[n, k] >= 0 else -1.0
                for j in range(sources):
                    tableau[k, j] = shared[k, j]
            upper[n, action] = _solve(tableau, basis, alpha, side, low, high, scratch, ratio)
    return upper


@njit(error_model="numpy", inline="always")
def _solve(
    tableau: np.ndarray,
    basis: np.ndarray,
    alpha: np.ndarray,
    side: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    scratch: np.ndarray,
    ratio: np.ndarray,
) -> float:
    patience, slack = 4 * len(low), 0.0
    for j in range(len(low)):
        slack = max(slack, -_ROUNDING * low[j], _ROUNDING * high[j])
    # α stays feasible throughout, so even the pivot limit would leave a valid bound.
    for pivots in range(50 * patience):
        # Taking sources in index order (Bland's rule) gets out of a stall on a degenerate corner.
        entering, direction, gain = _entering(tableau, basis, side, low, high, scratch, slack, pivots >= patience)
        if entering < 0:
            break
        leaving = _leaving(tableau, basis, alpha, side, low, high, ratio, entering, direction, gain)
        if leaving < 0:
            return np.inf  # the values contradict each other, and the programme falls without limit
        _pivot(tableau, alpha, entering, leaving)
        basis[leaving], side[leaving] = entering, direction
    total = 0.0
    for k in range(len(basis)):
        total += max(alpha[k] * low[basis[k]], alpha[k] * high[basis[k]])
    return total


@njit(error_model="numpy", inline="always")
def _entering(
    tableau: np.ndarray,
    basis: np.ndarray,
    side: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    scratch: np.ndarray,
    slack: float,
    first: bool,
) -> tuple[int, float, float]:
    """The source whose interval is missed by most, the sign its α takes, and U's fall per unit of that α."""
    rank, sources = tableau.shape
    for j in range(sources):
        scratch[0, j] = scratch[1, j] = 0
    for k in range(rank):
        cost = high[basis[k]] if side[k] > 0 else low[basis[k]]
        for j in range(sources):
            scratch[0, j] += tableau[k, j] * cost
            scratch[1, j] += abs(tableau[k, j] * cost)
    entering, gain = -1, 0.0
    for j in range(sources):
        miss = max(scratch[0, j] - high[j], low[j] - scratch[0, j]) - _FEASIBLE * scratch[1, j] - slack
        if miss > gain:
            entering, gain = j, miss
            if first:
                break
    return entering, 1.0 if scratch[0, entering] > high[entering] else -1.0, gain


@njit(error_model="numpy", inline="always")
def _leaving(
    tableau: np.ndarray,
    basis: np.ndarray,
    alpha: np.ndarray,
    side: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    ratio: np.ndarray,
    entering: int,
    direction: float,
    gain: float,
) -> int:
    """The basis row whose α reaches 0 where U stops falling. Rows that reach 0 earlier change sides."""
    for k in range(len(basis)):
        rate = side[k] * direction * tableau[k, entering]
        ratio[k] = max(side[k] * alpha[k], 0.0) / rate if rate > 0 else np.inf
    while True:
        nearest = 0
        for k in range(1, len(basis)):
            if ratio[k] < ratio[nearest]:
                nearest = k
        if ratio[nearest] == np.inf:
            return -1
        gain -= abs(tableau[nearest, entering]) * (high[basis[nearest]] - low[basis[nearest]])
        if gain <= 0:
            return nearest
        side[nearest], ratio[nearest] = -side[nearest], np.inf


@njit(error_model="numpy", inline="always")
def _pivot(tableau: np.ndarray, alpha: np.ndarray, entering: int, leaving: int) -> None:
    rank, sources = tableau.shape
    inverse = 1 / tableau[leaving, entering]
    alpha[leaving] *= inverse
    for j in range(sources):
        tableau[leaving, j] *= inverse
    for k in range(rank):
        factor = tableau[k, entering]
        if k != leaving and factor != 0:
            alpha[k] -= factor * alpha[leaving]
            for j in range(sources):
                entry = tableau[k, j] - factor * tableau[leaving, j]
                # What is left of a cancellation is rounding, and must never become a pivot.
                tableau[k, j] = entry if abs(entry) > _PIVOT * abs(tableau[k, j]) else 0.0

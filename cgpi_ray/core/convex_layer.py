"""The upper bound through cvxpylayers, the paper's solver."""

from functools import lru_cache

import cvxpy as cp
import numpy as np
import torch
from cvxpylayers.torch import CvxpyLayer

from cgpi_ray.kernels.basis import Basis

_FEASIBLE = 1e-6


def layer_upper_bounds(q: np.ndarray, floors: np.ndarray, target: np.ndarray, basis: Basis) -> np.ndarray:
    """U (N, actions) from the dual: max w'·y subject to min(Q_i, C_i) ≤ w_i·y ≤ max(Q_i, C_i).

    The default solver answers an infeasible or unbounded programme with finite garbage and no warning. So a target
    outside the span, the only unbounded case, never reaches it, and an answer counts only if it is feasible.
    """
    alpha = basis.coordinates(target[None])[0]
    if np.isnan(alpha[0]) or not q.size:
        return np.full(q.shape[:2], np.inf)
    values = q.reshape(-1, len(floors))
    low, high = np.minimum(values, floors) * basis.source_scale, np.maximum(values, floors) * basis.source_scale
    # The solver's tolerances are absolute, so each programme is brought to unit size.
    size = np.maximum(-low, high).max(axis=1, keepdims=True) + np.finfo(float).tiny
    low, high, direction = low / size, high / size, alpha / (np.abs(alpha).max() or 1)
    with torch.no_grad():
        (solution,) = _layer(basis.tableau.tobytes(), len(alpha))(*map(torch.from_numpy, (direction, low, high)))
    y = solution.numpy()
    implied = y @ basis.tableau
    feasible = ((low - _FEASIBLE <= implied) & (implied <= high + _FEASIBLE)).all(axis=1)
    return np.where(feasible, y @ alpha * size[:, 0], np.inf).reshape(q.shape[:2])


@lru_cache(maxsize=4)
def _layer(raw_tableau: bytes, rank: int) -> CvxpyLayer:
    sources = np.frombuffer(raw_tableau).reshape(rank, -1).T
    y, direction = cp.Variable(rank), cp.Parameter(rank)
    low, high = cp.Parameter(len(sources)), cp.Parameter(len(sources))
    programme = cp.Problem(cp.Maximize(direction @ y), [sources @ y >= low, sources @ y <= high])
    return CvxpyLayer(programme, parameters=[direction, low, high], variables=[y])

"""What the upper bound's linear programme needs from the sources. It is the same for every state."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.linalg import qr

_ROUNDING = 1e-13
_DEPENDENT = 1e-10
_OUTSIDE = 1e-9


class Basis(NamedTuple):
    """A well-conditioned set of r independent sources, after rescaling, and everything else in their terms."""

    members: np.ndarray
    """Their indices (r,)."""
    tableau: np.ndarray
    """Column j holds source j's coordinates (r, sources)."""
    source_scale: np.ndarray
    """(sources,)"""
    feature_scale: np.ndarray
    """(d,)"""
    to_coordinates: np.ndarray
    """(r, d)"""
    to_remainder: np.ndarray
    """The directions that the sources do not span (d − r, d)."""

    def coordinates(self, targets: np.ndarray) -> np.ndarray:
        """α (N, r) for targets (N, d); NaN for a target outside the sources' span."""
        alpha = np.zeros((len(targets), len(self.to_coordinates)))
        _coordinates(targets, self.feature_scale, self.to_coordinates, self.to_remainder, alpha)
        return alpha


def basis_of(sources: np.ndarray) -> Basis:
    return _basis(sources.tobytes(), sources.shape[1])


@lru_cache(maxsize=16)
def _basis(raw: bytes, d: int) -> Basis:
    sources = np.frombuffer(raw).reshape(-1, d)
    # Rescaling keeps the units of sources and features out of the rank, but must not magnify a cos(90°).
    source_scale = 1 / np.abs(sources).max(axis=1)
    scaled = sources * source_scale[:, None]
    scaled[np.abs(scaled) < _ROUNDING] = 0
    feature_scale = 1 / np.where(scaled.any(axis=0), np.abs(scaled).max(axis=0), 1)
    scaled *= feature_scale

    q, r, order = qr(scaled.T, pivoting=True)
    rank = int((np.abs(np.diag(r)) > _DEPENDENT * abs(r[0, 0])).sum())
    members = order[:rank].astype(np.int64)
    to_coordinates = np.linalg.solve(r[:rank, :rank], q[:, :rank].T)
    tableau = to_coordinates @ scaled.T
    tableau[np.abs(tableau) < _ROUNDING] = 0
    tableau[:, members] = np.eye(rank)
    arrays = members, tableau, source_scale, feature_scale, to_coordinates, q[:, rank:].T
    return Basis(*map(np.ascontiguousarray, arrays))


@njit(cache=True)
def _coordinates(
    targets: np.ndarray, scale: np.ndarray, to_coordinates: np.ndarray, to_remainder: np.ndarray, alpha: np.ndarray
) -> None:
    for n in range(len(targets)):
        size = 0.0
        for i in range(len(scale)):
            size = max(size, abs(targets[n, i] * scale[i]))
            for k in range(len(to_coordinates)):
                alpha[n, k] += to_coordinates[k, i] * targets[n, i] * scale[i]
        for direction in to_remainder:
            remainder = 0.0
            for i in range(len(scale)):
                remainder += direction[i] * targets[n, i] * scale[i]
            if abs(remainder) > _OUTSIDE * size:
                alpha[n] = np.nan

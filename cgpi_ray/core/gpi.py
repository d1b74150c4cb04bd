"""Generalised policy improvement (GPI) and constrained GPI, from successor features to action-values.

ψ(s, z)[a] is the discounted sum of features under the policy for task z, so ψ(s, z)[a]·w' is that policy's
action-value on a target task w'. With w_i for the source tasks:

    GPI:              act greedily on Q = max_z ψ(s, z)[a]·w'     (Barreto et al. 2017)
    constrained GPI:  act greedily on min(max(Q, L), U)           (Kim, Park and Kim 2022)

    L = max_i ψ(s, w_i)[a]·w'
    U = min Σ_i max(α_i Q_i, α_i C_i)  subject to  Σ_i α_i w_i = w',  where  Q_i = ψ(s, w_i)[a]·w_i

Shapes are written with N for states, P for policy vectors, S for sources, A for actions and d for features.
"""

import numpy as np

from cgpi_ray.kernels.basis import basis_of
from cgpi_ray.kernels.dots import group_dots, max_dot
from cgpi_ray.kernels.simplex import upper_bounds


def gpi_values(psi: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Q (N, A), for psi (N, P, A, d) and targets (N, d). Where the policies are the sources, it is L."""
    q = np.empty((len(psi), psi.shape[2]))
    max_dot(psi, targets, q)
    return q


def own_values(psi: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Q_i (N, A, S), each source's action-values on its own task, for psi (N, S, A, d) and sources (S, d)."""
    q = np.empty((len(psi), psi.shape[2], len(sources)))
    group_dots(psi, sources, q)
    return q


def value_floors(lowest_rewards: np.ndarray, gamma: float) -> np.ndarray:
    """C_i = r_min,i / (1 − γ). There is no horizon in it, as the values bootstrap through time limits."""
    return lowest_rewards / (1 - gamma)


class Bounds:
    """The upper bound U for one set of sources (S, d) and their floors C_i (S,)."""

    def __init__(self, sources: np.ndarray, floors: np.ndarray) -> None:
        self.sources, self._floors, self._basis = sources, floors, basis_of(sources)

    def upper(self, psi: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """U (N, A), for psi (N, S, A, d) and targets (N, d). It is +inf where the linear programme has no solution."""
        return upper_bounds(own_values(psi, self.sources), self._floors, self._basis.coordinates(targets), self._basis)


def constrained_values(q: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> np.ndarray:
    """min(max(Q, L), U). The lower bound comes first, so U wins where the two cross."""
    return np.minimum(np.maximum(q, lower), upper)


def greedy_actions(values: np.ndarray) -> np.ndarray:
    """The best action (N,) under values (N, A). Ties go to the lowest action."""
    return values.argmax(axis=1)

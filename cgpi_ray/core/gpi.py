"""Action-values from successor features, and the bounds L ≤ Q* ≤ U."""

from typing import Any

import numpy as np
from numba import njit

from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.kernels.basis import basis_of
from cgpi_ray.kernels.simplex import upper_bounds
from cgpi_ray.settings.arrays import finite_array, require_nonzero

SOLVERS = ("exact", "cvxpylayers")


@njit(cache=True)
def gpi_values(psi: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """max_z ψ(s, z)[a]·w' (N, actions), for psi (N, policies, actions, d) and targets (N, d). Over sources, it is L."""
    states, policies, actions, d = psi.shape
    values = np.full((states, actions), -np.inf)
    for n in range(states):
        for policy in range(policies):
            for action in range(actions):
                value = 0.0
                for i in range(d):
                    value += psi[n, policy, action, i] * targets[n, i]
                values[n, action] = max(values[n, action], value)
    return values


@njit(cache=True)
def own_values(psi: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Q_i = ψ(s, w_i)[a]·w_i (N, actions, sources), for psi (N, sources, actions, d)."""
    states, policies, actions, d = psi.shape
    values = np.empty((states, actions, policies))
    for n in range(states):
        for source in range(policies):
            for action in range(actions):
                value = 0.0
                for i in range(d):
                    value += psi[n, source, action, i] * sources[source, i]
                values[n, action, source] = value
    return values


def value_floors(lowest_rewards: np.ndarray, gamma: float) -> np.ndarray:
    """C_i = r_min,i / (1 − γ). There is no horizon in it, as the values bootstrap through time limits."""
    return lowest_rewards / (1 - gamma)


class Bounds:
    """U for one set of sources, on arrays that are known to be well formed."""

    def __init__(self, sources: np.ndarray, floors: np.ndarray) -> None:
        self.sources, self._floors, self._basis = sources, floors, basis_of(sources)

    def upper(self, psi: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """U (N, actions), for psi (N, sources, actions, d) and targets (N, d)."""
        return upper_bounds(own_values(psi, self.sources), self._floors, self._basis.coordinates(targets), self._basis)


def value_bounds(
    psi: Any, sources: Any, target: Any, floors: Any, *, solver: str = "exact"
) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds (..., actions) on the target's optimal action-values.

    psi (..., sources, actions, d) holds ψ(s, w_i); sources is (sources, d), target (d,) and floors (sources,).
    An entry that has no upper bound is +inf. `solver="cvxpylayers"` uses the paper's solver instead of ours.
    """
    if solver not in SOLVERS:
        raise unknown("solver", solver, SOLVERS)
    psi, sources = finite_array("psi", psi), finite_array("sources", sources)
    target, floors = finite_array("target", target), finite_array("floors", floors)
    if sources.ndim != 2 or not sources.size:
        raise UsageError(f"sources must have shape (sources, d); got {sources.shape}")
    require_nonzero(sources)
    count, d = sources.shape
    if psi.ndim < 3 or (psi.shape[-3], psi.shape[-1]) != (count, d):
        raise UsageError(
            f"psi must have shape (..., {count}, actions, {d}) to match sources {sources.shape}; got {psi.shape}"
        )
    if target.shape != (d,):
        raise UsageError(f"target must have shape ({d},); got {target.shape}")
    if floors.shape != (count,):
        raise UsageError(f"floors must have shape ({count},), one for each source; got {floors.shape}")

    shape = (*psi.shape[:-3], psi.shape[-2])
    psi = psi.reshape(int(np.prod(shape[:-1])), *psi.shape[-3:])
    targets = np.tile(target, (len(psi), 1))
    if solver == "exact":
        upper = Bounds(sources, floors).upper(psi, targets)
    else:
        from cgpi_ray.core.convex_layer import layer_upper_bounds  # loads torch and cvxpy

        upper = layer_upper_bounds(own_values(psi, sources), floors, target, basis_of(sources))
    return gpi_values(psi, targets).reshape(shape), upper.reshape(shape)

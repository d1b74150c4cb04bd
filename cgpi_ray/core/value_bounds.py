"""`value_bounds`: the bounds L and U on a user's own arrays, which it checks."""

from typing import Any

import numpy as np

from cgpi_ray.core.gpi import Bounds, gpi_values, own_values
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.kernels.basis import basis_of
from cgpi_ray.settings.vectors import finite_array, require_nonzero

SOLVERS = ("exact", "cvxpylayers")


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

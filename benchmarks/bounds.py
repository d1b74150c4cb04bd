"""`cgpi_ray.value_bounds` beside a bare cvxpylayers layer with its default solver, on feasible programmes."""

import cvxpy as cp
import numpy as np
import torch
from cvxpylayers.torch import CvxpyLayer
from timing import header, medians, row, seconds

import cgpi_ray

ACTIONS = 4


def compare(d, count, programmes):
    rng = np.random.default_rng(0)
    sources = np.eye(d) if count == d else rng.normal(size=(count, d))
    target, floors = rng.choice([-1.0, 1], d), -10 * np.abs(sources).sum(axis=1)
    # Like a real agent's, each source's features are a common part plus a gain in its own direction.
    psi = (
        rng.uniform(-3, 3, (programmes // ACTIONS, 1, ACTIONS, d))
        + rng.random((programmes // ACTIONS, count, ACTIONS, 1)) * sources[:, None]
    )
    q = np.einsum("nsad,sd->nas", psi, sources).reshape(-1, count)

    y, high = cp.Variable(d), cp.Parameter(count)
    layer = CvxpyLayer(cp.Problem(cp.Maximize(target @ y), [sources @ y >= floors, sources @ y <= high]), [high], [y])

    def theirs():
        with torch.no_grad():
            return layer(torch.from_numpy(q))[0].numpy() @ target

    def ours():
        return cgpi_ray.value_bounds(psi, sources, target, floors)[1].ravel()

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-4, atol=1e-4)
    return medians(
        lambda: seconds(theirs) / programmes, lambda: seconds(lambda: [ours() for _ in range(10)]) / 10 / programmes
    )


def main():
    header("upper bound", "batch", "cvxpylayers, µs each", "cgpi_ray, µs each", "ratio")
    for d, count in [(4, 4), (2, 50), (4, 8), (8, 16), (8, 64)]:
        for programmes in (1000, 10_000):
            theirs, ours = compare(d, count, programmes)
            name = f"d = {d}, {count} sources" + " (closed form)" * (count == d)
            row(name, f"{programmes:,}", f"{1e6 * theirs:.0f}", f"{1e6 * ours:.2f}", f"{theirs / ours:,.0f}×")

"""The test-time methods."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cgpi_ray.settings.errors import UsageError, unknown


class Method(NamedTuple):
    """Acts greedily on max_z ψ(s, z)·w' over its policy set, raised to L and lowered to U where it says so."""

    sources: bool
    target: bool
    lower: bool = False
    upper: bool = False

    @property
    def constrained(self) -> bool:
        return self.lower or self.upper

    @property
    def acts_like(self) -> "Method":
        """L is the sources' own GPI value, so raising values to it is the same as adding them to the policy set."""
        return self._replace(sources=self.sources or self.lower, lower=False)


METHODS = {
    "GPI-S": Method(sources=True, target=False),
    "GPI-T": Method(sources=False, target=True),
    "GPI-ST": Method(sources=True, target=True),
    "CGPI-S": Method(sources=True, target=False, lower=True, upper=True),
    "CGPI-T": Method(sources=False, target=True, lower=True, upper=True),
    "CGPI-ST": Method(sources=True, target=True, lower=True, upper=True),
    "CGPI-T-lower": Method(sources=False, target=True, lower=True),
    "CGPI-T-upper": Method(sources=False, target=True, upper=True),
}
THE_SIX = tuple(METHODS)[:6]
"""The paper's. The others are ablations."""

SHARES = ("action_change", "lower_bounded", "upper_bounded", "tied", "no_upper_bound")


def checked_methods(names: Iterable[str] | str | None) -> list[str]:
    given = THE_SIX if names is None else names.split(",") if isinstance(names, str) else names
    spelling = {name.lower(): name for name in METHODS}
    methods = list(dict.fromkeys(spelling.get(str(name).strip().lower(), name) for name in given))
    for name in methods:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
    if not methods:
        raise UsageError(f"methods is empty; choose from {', '.join(METHODS)}")
    return methods


def added_methods(names: Iterable[str] | str) -> list[str]:
    """Those to report beside the six, which are always played because they set the scale."""
    chosen = checked_methods(names) if names else []
    return [name for name in METHODS if name in chosen and name not in THE_SIX]


def decide(method: Method, lower: np.ndarray, own: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actions (N,) and this step's `SHARES` (N, 5), from L, ψ(s, w')·w' and U, each (N, actions)."""
    values = np.maximum(lower, own) if method.sources and method.target else lower if method.sources else own
    shares = np.zeros((len(values), len(SHARES)))
    scores = values
    if method.constrained:
        raised = np.maximum(values, lower) if method.lower else values
        scores = np.minimum(raised, upper) if method.upper else raised  # U wins where L > U
        shares[:, 0] = scores.argmax(axis=1) != values.argmax(axis=1)
        shares[:, 1] = (raised > values).mean(axis=1)
        shares[:, 2] = (scores < raised).mean(axis=1)
        shares[:, 4] = np.isinf(upper).mean(axis=1) if method.upper else 0
    actions = scores.argmax(axis=1)  # ties go to the lowest action
    shares[:, 3] = actions != scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1)
    return actions, shares

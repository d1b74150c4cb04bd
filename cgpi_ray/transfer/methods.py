"""The six test-time methods."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cgpi_ray.settings.errors import UsageError, unknown


class Method(NamedTuple):
    """Acts greedily on max_z ψ(s, z)·w' over its policy set, clamped to [L, U] if it is constrained."""

    sources: bool
    target: bool
    constrained: bool

    @property
    def acts_like(self) -> "Method":
        """L is the sources' own GPI value, so adding them to a constrained method's set changes no action."""
        return self._replace(sources=True) if self.constrained else self


METHODS = {
    f"{family}-{policies}": Method("S" in policies, "T" in policies, family == "CGPI")
    for family in ("GPI", "CGPI")
    for policies in ("S", "T", "ST")
}

SHARES = ("action_change", "lower_bounded", "upper_bounded", "tied", "no_upper_bound")


def checked_methods(names: Iterable[str] | str | None) -> list[str]:
    given = METHODS if names is None else names.split(",") if isinstance(names, str) else names
    methods = list(dict.fromkeys(str(name).strip().upper() for name in given))
    for name in methods:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
    if not methods:
        raise UsageError(f"methods is empty; choose from {', '.join(METHODS)}")
    return methods


def decide(method: Method, lower: np.ndarray, own: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actions (N,) and this step's `SHARES` (N, 5), from L, ψ(s, w')·w' and U, each (N, actions)."""
    values = np.maximum(lower, own) if method.sources and method.target else lower if method.sources else own
    shares = np.zeros((len(values), len(SHARES)))
    scores = values
    if method.constrained:
        raised = np.maximum(values, lower)
        scores = np.minimum(raised, upper)  # U wins where L > U
        shares[:, 0] = scores.argmax(axis=1) != values.argmax(axis=1)
        shares[:, 1] = (raised > values).mean(axis=1)
        shares[:, 2] = (scores < raised).mean(axis=1)
        shares[:, 4] = np.isinf(upper).mean(axis=1)
    actions = scores.argmax(axis=1)  # ties go to the lowest action
    shares[:, 3] = actions != scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1)
    return actions, shares

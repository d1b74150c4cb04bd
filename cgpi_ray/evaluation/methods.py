"""The test-time methods."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cgpi_ray.algorithms.base import POLICY, Algorithm
from cgpi_ray.core.gpi import constrained_values, greedy_actions
from cgpi_ray.errors import MisbehaviourError, UsageError, described

if TYPE_CHECKING:
    from cgpi_ray.evaluation.values import Values


class Method(NamedTuple):
    """Acts greedily on max_z ψ(s, z)·w' over its policy set, raised to L and lowered to U where it says so."""

    sources: bool
    target: bool
    lower: bool = False
    upper: bool = False
    blend: bool = False
    """Averages ψ over late checkpoints, and then adds both bounds to the constrained value."""
    rule: Callable[["Values"], Any] | None = None
    """A user's scores, in place of all that."""
    own_policy: bool = False
    """The agent gives no ψ, and chooses its actions itself."""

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
    "CGPI-blend": Method(sources=False, target=True, lower=True, upper=True, blend=True),
}
PAPER_METHODS = tuple(METHODS)[:6]
"""The paper's."""

OWN_POLICY = Method(sources=False, target=False, own_policy=True)

RANDOM, SPECIALIST = "random", "specialist"
REFERENCES = {RANDOM: Method(sources=False, target=False), SPECIALIST: METHODS["GPI-T"]}
"""With no policy in its set, a method plays at random. A specialist is GPI-T on an agent trained for the target."""

DIAGNOSTICS = ("action_change", "lower_bounded", "upper_bounded", "tied", "no_upper_bound")

BUILT_IN_METHODS = METHODS | {POLICY: OWN_POLICY} | REFERENCES


def require_own_method(algorithm: type[Algorithm]) -> None:
    if algorithm.method not in (known := [*METHODS, POLICY]):
        raise UsageError(f"{algorithm.__name__}.method must be one of {', '.join(known)}; got {algorithm.method!r}")
    if algorithm.method != POLICY and "gamma" not in algorithm.Settings.model_fields:
        raise UsageError(f"{algorithm.__name__}.Settings must have gamma, which the upper bound needs")


def decide(name: str, method: Method, values: "Values") -> tuple[np.ndarray, np.ndarray]:
    """The actions (N,) and this step's `DIAGNOSTICS` (N, 5)."""
    shares = np.zeros((len(values.target), len(DIAGNOSTICS)))
    if method.rule:
        unchanged = greedy_actions(values.q)
        scores = users_scores(name, method.rule, values)
        shares[:, 0] = greedy_actions(scores) != unchanged
    else:
        policies = [getattr(values, part) for part, used in (("lower", method.sources), ("q", method.target)) if used]
        scores = plain = np.maximum(*policies) if len(policies) > 1 else policies[0]
        if method.constrained:
            lower, upper = values.lower if method.lower else -np.inf, values.upper if method.upper else np.inf
            scores, raised = constrained_values(plain, lower, upper), np.maximum(plain, lower)
            shares[:, 1] = (raised > plain).mean(axis=1)
            shares[:, 2] = (scores < raised).mean(axis=1)
            shares[:, 4] = np.isinf(values.upper).mean(axis=1) if method.upper else 0
            if method.blend:
                bounded = np.isfinite(values.upper).all(axis=1, keepdims=True)
                scores = np.where(bounded, values.lower + values.upper + scores, scores)
            shares[:, 0] = greedy_actions(scores) != greedy_actions(plain)
    actions = greedy_actions(scores)
    shares[:, 3] = actions != scores.shape[1] - 1 - greedy_actions(scores[:, ::-1])
    return actions, shares


def users_scores(name: str, rule: Callable[["Values"], Any], values: "Values") -> np.ndarray:
    shape = values.q.shape
    try:
        scores = np.asarray(rule(values), float)
    except UsageError:
        raise
    except Exception as error:
        raise MisbehaviourError(
            f"method {name} raised {described(error)}; make it a function of one cgpi_ray.Values that returns "
            "scores (N, actions)"
        ) from error
    if scores.shape != shape:
        raise MisbehaviourError(f"method {name} must return scores of shape (N, actions) = {shape}; got {scores.shape}")
    if np.isnan(scores).any():
        raise MisbehaviourError(f"method {name} returned NaN; mind that values.upper is +inf where there is no bound")
    return scores

"""`Run`: everything that an agent's training depends on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cgpi_ray.algorithms.networks.kinds import MLP, NetworkKind, learns_features
from cgpi_ray.settings.schedule import averaged_steps, curve_steps
from cgpi_ray.study.files import key_of

PAPER = "usfa"

AlgorithmKind = str | dict[str, Any]
"""A built-in name, or the name of the user's algorithm with a hash of its code, and `external` if it trains itself."""


def is_external(kind: AlgorithmKind) -> bool:
    return isinstance(kind, dict) and "external" in kind


@dataclass(frozen=True)
class Run:
    """One agent's training. Steps are a position along a run, not part of it."""

    env: dict[str, Any]
    sources: list[list[float]]
    hyperparameters: dict[str, Any]
    seed: int
    fork: int = 0
    """The step at which a constrained run leaves its plain parent."""
    lowest_rewards: list[float] | None = None
    """What a constrained run's bounds rest on."""
    network: NetworkKind = MLP
    algorithm: AlgorithmKind = PAPER

    @cached_property
    def parent(self) -> "Run | None":
        plain = self.hyperparameters | {"constraint": 0.0}
        return replace(self, hyperparameters=plain, fork=0, lowest_rewards=None) if self.fork else None

    @cached_property
    def definition(self) -> dict[str, Any]:
        definition = {
            "env": self.env,
            "sources": self.sources,
            "network": self.network,
            "hyperparameters": self.hyperparameters,
            "seed": self.seed,
        }
        if self.algorithm != PAPER:
            definition["algorithm"] = self.algorithm
        if self.parent:
            definition |= {"parent": {"run": self.parent.key, "step": self.fork}, "lowest_rewards": self.lowest_rewards}
        return definition

    @cached_property
    def key(self) -> str:
        return key_of(self.definition)

    @property
    def is_external(self) -> bool:
        return is_external(self.algorithm)

    def curve_steps(self, until: int) -> list[int]:
        """Where it is measured on the way to `until`. An External is seen only at its end."""
        return [until] if self.is_external else curve_steps(until)

    def late_steps(self, until: int) -> list[int]:
        """Those whose weights make up the agent at `until`, which comes last."""
        if self.is_external:
            return []
        # The meaning of learned features moves between checkpoints, so those are not averaged.
        return [until] if learns_features(self.network) else [*averaged_steps(until), until]

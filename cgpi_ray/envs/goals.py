"""Environments without φ: the task is a goal g, the reward is a scalar, and the features are learned."""

from dataclasses import dataclass
from typing import ClassVar, Self

import gymnasium
import numpy as np

from cgpi_ray.settings.hyperparameters import Hyperparameters

_FRAMES_STACKED = 4


@dataclass(frozen=True)
class Goals:
    CHOSEN: ClassVar = Hyperparameters(lr=1e-5, replay_size=65_536, batch_size=16, gamma=0.99)
    """The paper's choice for DeepMind Lab."""

    sources: np.ndarray
    targets: np.ndarray
    stack: int
    """The observations that the network sees at once."""
    exact: bool
    """Whether an episode can be replayed from its seed and actions."""

    @classmethod
    def of(cls, env: gymnasium.Env) -> Self | None:
        if not env.has_wrapper_attr("source_goals"):
            return None
        sources, targets, exact = map(env.get_wrapper_attr, ("source_goals", "target_goals", "exact"))
        return cls(sources, targets, _FRAMES_STACKED if len(env.observation_space.shape or ()) == 3 else 1, exact)

"""Zero-shot transfer with successor features and constrained GPI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from cgpi_ray.usercode.imports import ignoring_study_code

if TYPE_CHECKING:
    from cgpi_ray.algorithms.base import Algorithm, Transition
    from cgpi_ray.algorithms.constrained import ConstrainedUSFA
    from cgpi_ray.algorithms.external import External
    from cgpi_ray.algorithms.learned_features import LearnedFeatureUSFA
    from cgpi_ray.algorithms.networks.mlp_module import MLP
    from cgpi_ray.algorithms.replay import Batch
    from cgpi_ray.algorithms.usfa import USFA
    from cgpi_ray.cli.sweep import Sweep
    from cgpi_ray.core.value_bounds import value_bounds
    from cgpi_ray.envs.spec import Env
    from cgpi_ray.errors import SweepError, UsageError
    from cgpi_ray.evaluation.agent import Agent
    from cgpi_ray.evaluation.evaluate import evaluate
    from cgpi_ray.evaluation.values import Values
    from cgpi_ray.experiment.reader import Study
    from cgpi_ray.experiment.training import train
    from cgpi_ray.experiment.variants import Variant
    from cgpi_ray.stats.aggregates import aggregate, performance_profiles
    from cgpi_ray.stats.differences import differences
    from cgpi_ray.tracking.agents import load_agent

__all__ = [
    "MLP",
    "USFA",
    "Agent",
    "Algorithm",
    "Batch",
    "ConstrainedUSFA",
    "Env",
    "External",
    "LearnedFeatureUSFA",
    "Study",
    "Sweep",
    "SweepError",
    "Transition",
    "UsageError",
    "Values",
    "Variant",
    "aggregate",
    "differences",
    "evaluate",
    "load_agent",
    "performance_profiles",
    "train",
    "value_bounds",
]

# Loaded on first use, so that importing the package does not pay for torch, Ray or MLflow.
_HOMES = {
    "Agent": "evaluation.agent",
    "Algorithm": "algorithms.base",
    "Batch": "algorithms.replay",
    "ConstrainedUSFA": "algorithms.constrained",
    "Env": "envs.spec",
    "External": "algorithms.external",
    "LearnedFeatureUSFA": "algorithms.learned_features",
    "MLP": "algorithms.networks.mlp_module",
    "Study": "experiment.reader",
    "Sweep": "cli.sweep",
    "SweepError": "errors",
    "Transition": "algorithms.base",
    "USFA": "algorithms.usfa",
    "UsageError": "errors",
    "Values": "evaluation.values",
    "Variant": "experiment.variants",
    "aggregate": "stats.aggregates",
    "differences": "stats.differences",
    "evaluate": "evaluation.evaluate",
    "load_agent": "tracking.agents",
    "performance_profiles": "stats.aggregates",
    "train": "experiment.training",
    "value_bounds": "core.value_bounds",
}

# Gymnasium's checker would warn that the reward is a vector.
gymnasium.register(
    "cgpi_ray/Reacher-v0", "cgpi_ray.envs.builtin.reacher:Reacher", max_episode_steps=500, disable_env_checker=True
)
gymnasium.register(
    "cgpi_ray/Scavenger-v0",
    "cgpi_ray.envs.builtin.scavenger:Scavenger",
    max_episode_steps=50,
    disable_env_checker=True,
    kwargs={"d": 4},
)
gymnasium.register(
    "cgpi_ray/Room-v0", "cgpi_ray.envs.builtin.room.task:Room", max_episode_steps=50, disable_env_checker=True
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cgpi_ray' has no attribute {name!r}")
    with ignoring_study_code():  # the current folder may be a study from someone else
        return getattr(import_module(f"cgpi_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

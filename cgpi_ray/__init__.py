"""Zero-shot transfer with successor features and constrained GPI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from cgpi_ray.settings.imports import ignoring_study_code

if TYPE_CHECKING:
    from cgpi_ray.bounds.values import value_bounds
    from cgpi_ray.envs.recipe import Env
    from cgpi_ray.settings.errors import SweepError, UsageError
    from cgpi_ray.stats.aggregates import aggregate, performance_profiles
    from cgpi_ray.stats.differences import differences
    from cgpi_ray.sweep.declaration import Sweep
    from cgpi_ray.sweep.reader import Study
    from cgpi_ray.tracking.agents import load_agent
    from cgpi_ray.transfer.evaluation import evaluate
    from cgpi_ray.transfer.values import Values
    from cgpi_ray.usfa.agent import Agent, train

__all__ = [
    "Agent",
    "Env",
    "Study",
    "Sweep",
    "SweepError",
    "UsageError",
    "Values",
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
    "Agent": "usfa.agent",
    "Env": "envs.recipe",
    "Values": "transfer.values",
    "Study": "sweep.reader",
    "Sweep": "sweep.declaration",
    "SweepError": "settings.errors",
    "UsageError": "settings.errors",
    "aggregate": "stats.aggregates",
    "differences": "stats.differences",
    "evaluate": "transfer.evaluation",
    "load_agent": "tracking.agents",
    "performance_profiles": "stats.aggregates",
    "train": "usfa.agent",
    "value_bounds": "bounds.values",
}

# Gymnasium's checker would warn that the reward is a vector.
gymnasium.register(
    "cgpi_ray/Reacher-v0", "cgpi_ray.envs.reacher:Reacher", max_episode_steps=500, disable_env_checker=True
)
gymnasium.register(
    "cgpi_ray/Scavenger-v0",
    "cgpi_ray.envs.scavenger:Scavenger",
    max_episode_steps=50,
    disable_env_checker=True,
    kwargs={"d": 4},
)
gymnasium.register("cgpi_ray/Room-v0", "cgpi_ray.envs.room.task:Room", max_episode_steps=50, disable_env_checker=True)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cgpi_ray' has no attribute {name!r}")
    with ignoring_study_code():  # the current folder may be a study from someone else
        return getattr(import_module(f"cgpi_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Zero-shot transfer with successor features and constrained GPI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from cgpi_ray.usercode.imports import ignoring_study_code

if TYPE_CHECKING:
    from cgpi_ray.cli.sweep import Sweep
    from cgpi_ray.core.gpi import value_bounds
    from cgpi_ray.envs.spec import Env
    from cgpi_ray.errors import SweepError, UsageError
    from cgpi_ray.evaluation.agent import Agent, train
    from cgpi_ray.evaluation.evaluate import evaluate
    from cgpi_ray.evaluation.values import Values
    from cgpi_ray.experiment.reader import Study
    from cgpi_ray.stats.aggregates import aggregate, performance_profiles
    from cgpi_ray.stats.differences import differences
    from cgpi_ray.tracking.agents import load_agent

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
    "Agent": "evaluation.agent",
    "Env": "envs.spec",
    "Values": "evaluation.values",
    "Study": "experiment.reader",
    "Sweep": "cli.sweep",
    "SweepError": "errors",
    "UsageError": "errors",
    "aggregate": "stats.aggregates",
    "differences": "stats.differences",
    "evaluate": "evaluation.evaluate",
    "load_agent": "tracking.agents",
    "performance_profiles": "stats.aggregates",
    "train": "evaluation.agent",
    "value_bounds": "core.gpi",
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

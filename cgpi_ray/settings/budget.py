"""How much work is asked for."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from cgpi_ray.errors import UsageError
from cgpi_ray.settings.base import Settings, optional
from cgpi_ray.settings.numbers import Count, Whole
from cgpi_ray.settings.space import MAX_CONFIGURATIONS

# Reported seeds count from 0 and tuning seeds from here, so the two never meet.
FIRST_TUNING_SEED = 10_000
MAX_EPISODES = 20_000_000
"""Rows in one table of results, which is held in memory."""

Steps = Annotated[Count, Field(le=1_000_000_000)]
Seeds = Annotated[Count, Field(le=FIRST_TUNING_SEED)]
Episodes = Annotated[Count, Field(le=10_000)]


def require_table_fits(episodes: int) -> None:
    if episodes > MAX_EPISODES:
        raise UsageError(
            f"that is {episodes:,} episodes of results and the limit is {MAX_EPISODES:,}; use fewer targets or episodes"
        )


def fork_step(steps: int) -> int:
    """Where constrained training leaves the plain run."""
    return steps // 2


class Training(Settings):
    steps: Steps
    seed: Whole = Field(ge=0)


class Playing(Settings):
    episodes: Episodes


class Budget(Settings):
    steps: Steps
    seeds: Seeds
    tuning_steps: Steps
    tuning_seeds: Seeds
    episodes: Episodes
    search: Literal["grid", "halving", "optuna"]
    samples: Annotated[Count, Field(le=MAX_CONFIGURATIONS)] | None = optional()
    """The configurations that Optuna suggests in all."""
    round_size: Count | None = optional()
    """How many of them it suggests at a time."""


class Machines(Settings):
    address: str | None
    cpus: Count | None = Field(le=4096)
    checkpoint_seconds: float = Field(ge=0)
    resources: dict[str, Annotated[float, Field(gt=0)]]
    gpu_share: float = Field(ge=0, le=1)
    files: list[Path]

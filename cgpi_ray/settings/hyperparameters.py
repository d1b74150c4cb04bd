"""The settings of training."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.settings.base import Settings, optional
from cgpi_ray.settings.numbers import Count


def _typed_widths(value: Any) -> Any:
    if isinstance(value, str):
        return re.split(r"[xX×]", value)
    return [value] if isinstance(value, Integral) else value


Widths = Annotated[tuple[Annotated[Count, Field(le=8192)], ...], BeforeValidator(_typed_widths)]


class Hyperparameters(Settings):
    """The defaults are the paper's choice for Reacher. A built-in environment brings its own."""

    hidden: Widths = Field(default=(128, 256), min_length=1, max_length=16)
    """Widths of the ReLU hidden layers."""
    lr: float = Field(default=1e-4, gt=0)
    """Adam's learning rate."""
    target_period: Count = 500
    """Updates between copies of the target network."""
    replay_size: Count = Field(default=2048, le=100_000_000)
    """Transitions kept."""
    learning_starts: Count | None = optional()
    """The step of the first update. By default, the one that fills the replay buffer."""
    batch_size: Count = Field(default=32, le=16_384)
    """Transitions an update, drawn with replacement."""
    epsilon: float = Field(default=0.1, ge=0, le=1)
    """The share of random actions in training."""
    policy_samples: Count = Field(default=5, le=256)
    """Policy vectors z drawn a step."""
    policy_std: float = Field(default=0.1, ge=0)
    """Their standard deviation around the source task."""
    gamma: float = Field(default=0.9, ge=0, lt=1)
    """The discount."""
    constraint: float = Field(default=0.0, ge=0)
    """The weight of the bounds' loss over the second half of the budget. 0 is plain training."""

    @property
    def first_update(self) -> int:
        return self.learning_starts or self.replay_size

    def require_updates(self, steps: int, budget: str = "steps") -> None:
        """Otherwise an untrained agent would pass for a result."""
        if steps < self.first_update:
            cause = "learning_starts" if self.learning_starts else "replay_size, as learning_starts is not set"
            raise UsageError(
                f"no update would be made: learning starts at step {self.first_update:,} ({cause}) and {budget} is "
                f"{steps:,}; raise {budget} or lower learning_starts"
            )

    def plain(self) -> "Hyperparameters":
        return self.model_copy(update={"constraint": 0.0})

    def changed(self, values: Mapping[str, Any]) -> "Hyperparameters":
        for name in values:
            if name not in Hyperparameters.model_fields:
                raise unknown("hyperparameter", name, Hyperparameters.model_fields)
        return self.checked(**self.model_dump() | dict(values))

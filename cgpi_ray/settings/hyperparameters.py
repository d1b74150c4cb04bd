"""The settings of training: the base of every algorithm's, and those of the paper's USFA."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.settings.base import Settings, optional
from cgpi_ray.settings.numbers import Count


def _parse_widths(value: Any) -> Any:
    if isinstance(value, str):
        return re.split(r"[xX×]", value)
    return [value] if isinstance(value, Integral) else value


Widths = Annotated[tuple[Annotated[Count, Field(le=8192)], ...], BeforeValidator(_parse_widths)]
Discount = Annotated[float, Field(ge=0, lt=1)]


class AlgorithmSettings(Settings):
    """An algorithm's settings. Each field has a default, and can be an axis of a sweep."""

    @property
    def first_update(self) -> int:
        """The step at which learning begins. A setting named `learning_starts` tells it."""
        return getattr(self, "learning_starts", None) or 1

    def starting_by(self, step: int) -> Self:
        """These settings, changed so that a short trial run reaches the updates at about this step."""
        step = self._enough_for_a_batch(step)
        return self.model_copy(update={"learning_starts": step}) if self.first_update > step else self

    def _enough_for_a_batch(self, step: int) -> int:
        size = getattr(self, "batch_size", 0)
        return max(step, size) if isinstance(size, int) else step

    def require_updates(self, steps: int, budget: str = "steps") -> None:
        """Otherwise an untrained agent would pass for a result."""
        if steps < self.first_update:
            is_set = getattr(self, "learning_starts", None)
            cause = "learning_starts" if is_set else "replay_size, as learning_starts is not set"
            raise UsageError(
                f"no update would be made: learning starts at step {self.first_update:,} ({cause}) and {budget} is "
                f"{steps:,}; raise {budget} or lower learning_starts"
            )

    def changed(self, values: Mapping[str, Any]) -> Self:
        for name in values:
            if name not in type(self).model_fields:
                raise unknown("hyperparameter", name, type(self).model_fields)
        return self.checked(**dict(self) | dict(values))


class Hyperparameters(AlgorithmSettings):
    """The USFA's settings. The defaults are the paper's choice for Reacher; a built-in environment brings its own."""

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
    gamma: Discount = 0.9
    """The discount."""
    constraint: float = Field(default=0.0, ge=0)
    """The weight of the bounds' loss over the second half of the budget. 0 is plain training."""

    @property
    def first_update(self) -> int:
        return self.learning_starts or self.replay_size

    def starting_by(self, step: int) -> Self:
        """The buffer also wraps around and the target network is copied, so that a trial run meets both."""
        step = self._enough_for_a_batch(step)
        shortened = {name: min(getattr(self, name), step) for name in ("replay_size", "target_period")}
        return self.model_copy(update=shortened | {"learning_starts": None})

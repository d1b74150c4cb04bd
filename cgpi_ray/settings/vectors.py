"""Arrays from users."""

from typing import Any

import numpy as np

from cgpi_ray.errors import UsageError


def finite_array(argument: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise UsageError(f"{argument} must be an array of numbers: {error}") from None
    if not np.isfinite(array).all():
        raise UsageError(f"{argument} holds NaN or infinity")
    return array


def require_nonzero(sources: np.ndarray) -> None:
    zero = np.flatnonzero(~sources.any(axis=1))
    if len(zero):
        raise UsageError(f"sources[{zero[0]}] is a zero vector, which is no task")

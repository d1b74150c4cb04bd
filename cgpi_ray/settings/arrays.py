"""Arrays from users."""

from typing import Any

import numpy as np

from cgpi_ray.settings.errors import UsageError


def finite_array(argument: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise UsageError(f"{argument} must be an array of numbers: {error}") from None
    if not np.isfinite(array).all():
        raise UsageError(f"{argument} holds NaN or infinity")
    return array

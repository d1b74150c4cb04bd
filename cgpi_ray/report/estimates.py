"""An estimate and its interval as text."""

import math

NO_SPREAD = "the seeds agree on the difference exactly, so nothing shows how far another could differ"
"""Why a difference over enough seeds has no interval."""


def estimate_text(value: float, low: float, high: float, sign: str = "") -> str:
    if math.isnan(value):
        return "–"
    return f"{value:{sign}z.2f}" + ("" if math.isnan(low) else f" [{low:.2f}, {high:.2f}]")

"""Learning curves, as a run stores them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

Curve = dict[int, dict[str, Any]]
"""By step: `source_returns` (one a source), `logged` (running counts and totals), `diagnostics` and `origin`."""

_LAST_EVALUATIONS = 5


def source_score(curve: Curve) -> float:
    """The mean source return over the last five evaluations, of those in the run's second half."""
    late = [point["source_returns"] for step, point in curve.items() if 2 * step > max(curve)]
    return float(np.mean(late[-_LAST_EVALUATIONS:]))


def curve_rows(curve: Curve) -> Iterator[dict[str, float]]:
    """`steps`, the mean `source_return`, each logged name's mean since the point before, and the diagnostics."""
    before: dict[str, list[float]] = {}
    for step, point in curve.items():
        row = {"steps": step, "source_return": float(np.mean(point["source_returns"])), "loss": np.nan}
        for name, (count, total) in sorted(point["logged"].items()):
            earlier_count, earlier_total = before.get(name, (0, 0.0))
            row[name] = (total - earlier_total) / (count - earlier_count) if count > earlier_count else np.nan
        yield row | point["diagnostics"]
        before = point["logged"]

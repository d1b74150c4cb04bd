"""Configurations in order of source score."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cgpi_ray.stats.intervals import mean_interval


class Ranking:
    """Further trained comes first, then the higher mean. Failures come last, and ties keep the grid's order."""

    def __init__(self, configs: Iterable[str]) -> None:
        self._scores: dict[str, dict[int, np.ndarray]] = {config: {} for config in configs}
        self._failures: dict[str, str] = {}

    def score(self, config: str, steps: int, seeds: list[float]) -> None:
        self._scores[config][steps] = np.array(seeds)

    def fail(self, config: str, cause: str) -> None:
        self._failures[config] = cause

    def order(self) -> list[str]:
        def standing(config: str) -> tuple[float, ...]:
            if config in self._failures or not self._scores[config]:
                return (1 + (config in self._failures),)
            steps = max(self._scores[config])
            return 0, -steps, -self._scores[config][steps].mean()

        return sorted(self._scores, key=standing)

    def leaders(self) -> list[str]:
        return [config for config in self.order() if config not in self._failures]

    def table(self) -> pd.DataFrame:
        """One is tied with the best unless, at its last rung, the paired interval of their gap lies below zero."""
        order, rows = self.order(), []
        for rank, config in enumerate(order, 1):
            steps, estimate, tied = max(self._scores[config], default=0), [math.nan] * 3, None
            if steps and config not in self._failures:
                own = self._scores[config][steps]
                # A winner that was called back after others failed may have skipped this rung.
                gap = own - self._scores[order[0]].get(steps, math.nan)
                estimate, gap_high = mean_interval(own).tolist(), mean_interval(gap)[2]
                tied = None if math.isnan(gap_high) else bool(gap_high >= 0)
            rows.append((rank, config, steps, *estimate, tied, self._failures.get(config, "")))
        table = pd.DataFrame(
            rows, columns=["rank", "config", "steps", "source_score", "low", "high", "tied_with_best", "failure"]
        )
        return table.astype({"tied_with_best": "boolean"})

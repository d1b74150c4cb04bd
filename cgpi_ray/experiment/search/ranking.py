"""Configurations in order of source score."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cgpi_ray.stats.intervals import mean_interval
from cgpi_ray.stats.ties import could_be_best


class Ranking:
    """Further trained comes first, then the higher mean. Failures come last, and ties keep the grid's order."""

    def __init__(self, configs: Iterable[str]) -> None:
        self._scores: dict[str, dict[int, np.ndarray]] = {config: {} for config in configs}
        self._failures: dict[str, str] = {}

    def enter(self, configs: Iterable[str]) -> None:
        for config in configs:
            self._scores.setdefault(config, {})

    def means(self) -> dict[str, float]:
        """In the order of entry. A failure is the worst there can be."""
        return {
            config: float(scores[max(scores)].mean()) if scores and config not in self._failures else -math.inf
            for config, scores in self._scores.items()
        }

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

    def _ties(self) -> dict[tuple[str, int], bool]:
        """By configuration and rung, among the sound configurations that reached that rung."""
        ties: dict[tuple[str, int], bool] = {}
        leaders = self.leaders()
        for steps in {steps for config in leaders for steps in self._scores[config]}:
            rivals = [config for config in leaders if steps in self._scores[config]]
            tied = could_be_best(np.array([self._scores[config][steps] for config in rivals]))
            if tied is not None:
                ties |= {(config, steps): bool(each) for config, each in zip(rivals, tied, strict=True)}
        return ties

    def table(self) -> pd.DataFrame:
        ties, rows = self._ties(), []
        # Source returns have no fixed scale, so the whole search shows what an agent can score.
        seen = [score for config in self.leaders() for seeds in self._scores[config].values() for score in seeds]
        bounds = min(seen, default=0), max(seen, default=0)
        for rank, config in enumerate(self.order(), 1):
            steps, estimate = max(self._scores[config], default=0), [math.nan] * 3
            if steps and config not in self._failures:
                estimate = mean_interval(self._scores[config][steps], bounds).tolist()
            tied = True if rank == 1 and ties else ties.get((config, steps))
            rows.append((rank, config, steps, *estimate, tied, self._failures.get(config, "")))
        table = pd.DataFrame(
            rows, columns=["rank", "config", "steps", "source_score", "low", "high", "tied_with_best", "failure"]
        )
        return table.astype({"tied_with_best": "boolean"})

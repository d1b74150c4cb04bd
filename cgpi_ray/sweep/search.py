"""Which agents are trained, and which configuration wins. Only source tasks are ever looked at."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.errors import SweepError
from cgpi_ray.settings.space import label
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Entry, Problem
from cgpi_ray.study.results import Outcome, source_score
from cgpi_ray.study.runs import RunFiles
from cgpi_ray.study.stages import Stage, stages


class Search:
    """Walks one problem's stages. Every decision reads whole stages from the folder, so no timing can sway it."""

    def __init__(self, folder: Folder, problem: Problem, budget: Budget) -> None:
        self._folder, self.problem = folder, problem
        self.ahead = stages(problem, budget)
        """The stages not yet begun."""
        self.failures: dict[tuple[str, str, int], str] = {}
        self.evaluation_failures: dict[tuple[str, str, int], str] = {}
        """Kept apart, so that nothing that happens on a target task can reach selection."""
        self._entries: dict[tuple[str, str, int], Entry] = {}
        self._evaluated: list[Entry] = []
        self._ranking = dict.fromkeys(problem.configurations, (0, math.nan, ""))

    def walk(self) -> Iterator[tuple[Stage, list[Entry]]]:
        """Yields each stage's agents. Resume it once each is trained or has its entry in `failures`."""
        while self.ahead:
            stage = self.ahead.pop(0)
            entries = [
                self.problem.entry(values, stage.role, seed, stage.stop, stage.budget)
                for values in self._configurations(stage)
                for seed in stage.seeds
            ]
            yield stage, entries
            if not stage.shared:
                self._entries |= {entry.place: entry for entry in entries}
                self._evaluated += entries * stage.evaluated
                if stage.role == "tuning":
                    self._judge(entries, len(stage.seeds))

    def _configurations(self, stage: Stage) -> list[dict[str, Any]]:
        leaders = [self.problem.configurations[name] for name, (*_, failure) in self._ranking.items() if not failure]
        if not leaders:
            name, (*_, failure) = next(iter(self._ranking.items()))
            raise SweepError(f"every configuration failed on {self.problem.name}; {name}: {failure}")
        if stage.role == "reported":
            leaders = leaders[:1]
        if not self.problem.constrained:
            return leaders[: stage.configs]
        plain = list({label(twin): twin for twin in (values | {"constraint": 0.0} for values in leaders)}.values())
        return plain if stage.shared else plain + leaders if stage.role == "reported" else leaders[: stage.configs]

    def _judge(self, entries: list[Entry], seeds: int) -> None:
        for first in range(0, len(entries), seeds):
            own = entries[first : first + seeds]
            failure = next((self.failures[entry.place] for entry in own if entry.place in self.failures), "")
            curves = (RunFiles(self._folder, entry.run).curve(entry.steps) for entry in own)
            score = math.nan if failure else float(np.mean([source_score(curve) for curve in curves]))
            self._ranking[own[0].config] = own[0].steps, score, failure
        position = {name: index for index, name in enumerate(self.problem.configurations)}

        def standing(name: str) -> tuple[float, ...]:
            steps, score, failure = self._ranking[name]
            return (1, position[name]) if failure else (0, -steps, -score, position[name])

        self._ranking = {name: self._ranking[name] for name in sorted(self._ranking, key=standing)}

    def outcome(self) -> Outcome:
        entries, failures = list(self._entries.values()), self.failures | self.evaluation_failures
        lost = [entry for entry in entries if entry.role == "reported" and entry.place in failures]
        if lost:
            # Statistics over the surviving seeds would flatter the method.
            raise SweepError(
                f"{len(lost)} of the reported agents failed, so nothing is scored; {lost[0]}: {failures[lost[0].place]}"
            )
        rows = [(rank, name, *standing) for rank, (name, standing) in enumerate(self._ranking.items(), 1)]
        ranking = pd.DataFrame(rows, columns=["rank", "config", "steps", "source_score", "failure"])
        evaluated = [entry for entry in self._evaluated if entry.place not in failures]
        return Outcome(self.problem, ranking, entries, failures, evaluated)

"""Which agents are trained, and which configuration wins. Only source tasks are ever looked at."""

import dataclasses
from collections.abc import Iterator

from cgpi_ray.errors import SweepError
from cgpi_ray.experiment.search.ranking import Ranking
from cgpi_ray.experiment.search.suggestions import Suggestions
from cgpi_ray.experiment.stages import Stage, stages
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Entry, Evaluation, Place, Problem, Request, specialists
from cgpi_ray.study.results import Outcome, source_score
from cgpi_ray.study.runs import RunFiles


class Search:
    """Walks one problem's stages. Every decision reads whole stages from the folder, so no timing can sway it."""

    def __init__(self, folder: Folder, request: Request, problem: Problem) -> None:
        self._folder, self._request, self.problem = folder, request, problem
        self.ahead = stages(request, problem)
        """The stages not yet begun."""
        self.failures: dict[Place, str] = {}
        self.evaluation_failures: dict[Place, str] = {}
        """Kept apart, so that nothing that happens on a target task can reach selection."""
        self._entries: dict[Place, tuple[Entry, Stage]] = {}
        self._ranking = Ranking([] if request.budget.samples else problem.configurations)
        self._suggestions = Suggestions(folder, request, problem)

    def require_suggestions(self) -> None:
        """That all of Optuna's rounds are stored, as they are for a finished request."""
        for stage in self.ahead:
            if stage.round is not None:
                self._suggestions.require_stored(stage.round)

    def walk(self) -> Iterator[tuple[Stage, list[Entry]]]:
        """Yields each stage's agents. Resume it once each is trained or has its entry in `failures`."""
        while self.ahead:
            stage = self.ahead.pop(0)
            configs = self._configurations(stage)
            groups = [
                [self._request.entry(self.problem, config, stage.role, seed, stage.stop) for seed in stage.seeds]
                for config in configs
            ]
            entries = [entry for group in groups for entry in group]
            if not stage.shared:
                self._entries |= {entry.place: (entry, stage) for entry in entries}
            yield stage, entries
            if stage.role == "tuning" and not stage.shared:
                for group in groups:
                    self._judge(group)

    def _configurations(self, stage: Stage) -> list[str]:
        if stage.round is None:
            configs = self._ranking.leaders()[: None if stage.role == "tuning" else 1]
        else:
            configs = self._suggestions.round(stage.round, self._ranking.means())[: stage.configs]
            self._ranking.enter(configs)
        if stage.role == "specialist":
            return [name for winner in configs for name in specialists(self.problem, winner)]
        twins = list(dict.fromkeys(map(self.problem.plain_twin, configs))) if self.problem.is_constrained else []
        return twins if stage.shared else twins + configs if stage.role == "reported" else configs[: stage.configs]

    def _judge(self, seeds: list[Entry]) -> None:
        config, steps = seeds[0].config, seeds[0].steps
        if failure := next((self.failures[entry.place] for entry in seeds if entry.place in self.failures), ""):
            self._ranking.fail(config, failure)
            return
        curves = [RunFiles(self._folder, entry.run).curve(steps) for entry in seeds]
        if all(steps in curve for curve in curves):
            self._ranking.score(config, steps, [source_score(curve) for curve in curves])

    def outcome(self) -> Outcome:
        failures = self.failures | self.evaluation_failures
        if not self._ranking.leaders():
            worst = self._ranking.table().iloc[0]
            raise SweepError(
                f"every configuration failed on {self.problem.name}; {worst['config']}: {worst['failure']}"
            )
        lost = [entry for entry, _ in self._entries.values() if entry.role != "tuning" and entry.place in failures]
        if lost:
            # Statistics over the surviving seeds would flatter the method.
            raise SweepError(
                f"{len(lost)} of the reported agents failed, so nothing is scored; {lost[0]}: {failures[lost[0].place]}"
            )
        # For the same reason, a configuration with a failed seed is not scored at all.
        failed = {entry.config for entry, _ in self._entries.values() if entry.place in failures}
        sound = [
            (entry, stage)
            for entry, stage in self._entries.values()
            if entry.role != "tuning" or entry.config not in failed
        ]
        return self._outcome([(entry, each) for entry, stage in sound for each in stage.evaluations])

    def provisional_outcome(self) -> Outcome | None:
        """From the agents that are complete. Until a reported one is, the leading configuration's seeds stand in."""
        tuning: dict[str, list[Entry]] = {}
        complete = []
        for entry, stage in self._entries.values():
            files = RunFiles(self._folder, entry.run)
            if entry.role == "tuning":
                tuning.setdefault(entry.config, []).append(entry)
            if (
                entry.role != "specialist"
                and stage.evaluations
                and all(files.has_returns(each.step, each.key) for each in stage.evaluations)
            ):
                complete += [(entry, each) for each in stage.evaluations]
        for seeds in tuning.values():
            self._judge(seeds)
        if not complete:
            return None
        if any(entry.role == "reported" for entry, _ in complete):
            return self._outcome(complete)
        leader = min((entry.config for entry, _ in complete), key=self._ranking.order().index)
        stand_ins = {
            entry.place: dataclasses.replace(entry, role="reported") for entry, _ in complete if entry.config == leader
        }
        outcome = self._outcome([(stand_ins.get(entry.place, entry), each) for entry, each in complete])
        return dataclasses.replace(
            outcome, entries=[stand_ins.get(entry.place, entry) for entry in outcome.entries if entry.role == "tuning"]
        )

    def _outcome(self, evaluated: list[tuple[Entry, Evaluation]]) -> Outcome:
        entries = [entry for entry, _ in self._entries.values()]
        return Outcome(
            self.problem, self._ranking.table(), entries, self.failures | self.evaluation_failures, evaluated
        )

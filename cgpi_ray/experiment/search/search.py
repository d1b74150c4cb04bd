"""Which agents are trained, and which configuration wins. Only source tasks are ever looked at."""

import dataclasses
from collections.abc import Iterator

from cgpi_ray.errors import SweepError
from cgpi_ray.experiment.search.ranking import Ranking
from cgpi_ray.experiment.search.suggestions import Suggestions
from cgpi_ray.experiment.stages import Stage, stages
from cgpi_ray.settings.space import Configuration
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Evaluation, Place, Request, Trial
from cgpi_ray.study.results import Outcome
from cgpi_ray.study.runs.curves import source_score
from cgpi_ray.study.runs.files import RunFiles


class Search:
    """A walk through one arm's stages. Every decision reads whole stages from the folder, so no timing can sway it."""

    def __init__(self, folder: Folder, request: Request, arm: Arm) -> None:
        self._folder, self._request, self.arm = folder, request, arm
        self.ahead = stages(request, arm)
        """The stages not yet begun."""
        self.failures: dict[Place, str] = {}
        self.evaluation_failures: dict[Place, str] = {}
        """Kept apart, so that nothing that happens on a target task can reach selection."""
        self._trials: dict[Place, tuple[Trial, Stage]] = {}
        self._ranking, self._known = Ranking([]), dict[str, Configuration]()
        self._enter([] if request.budget_of(arm).samples else arm.configurations)
        self._suggestions = Suggestions(folder, request, arm)

    def require_suggestions(self) -> None:
        """That all of Optuna's rounds are stored, as they are for a finished request."""
        for stage in self.ahead:
            if stage.round is not None:
                self._suggestions.require_stored(stage.round)

    def walk(self) -> Iterator[tuple[Stage, list[Trial]]]:
        """Yields each stage's agents. Resume it once each is trained or has its entry in `failures`."""
        while self.ahead:
            stage = self.ahead.pop(0)
            configs = self._configurations(stage)
            groups = [
                [self._request.trial(self.arm, config, stage.role, seed, stage.stop) for seed in stage.seeds]
                for config in configs
            ]
            trials = [trial for group in groups for trial in group]
            if not stage.shared:
                self._trials |= {trial.place: (trial, stage) for trial in trials}
            yield stage, trials
            if stage.role == "tuning" and not stage.shared:
                for group in groups:
                    self._judge(group)

    def _configurations(self, stage: Stage) -> list[Configuration]:
        if stage.round is None:
            configs = [self._known[name] for name in self._ranking.leaders()[: None if stage.role == "tuning" else 1]]
        else:
            configs = self._enter(self._suggestions.round(stage.round, self._ranking.means())[: stage.configs])
        if stage.role == "specialist":
            return [Configuration(winner.items, task) for winner in configs for task in range(len(self.arm.targets))]
        twins = (
            list({twin.label: twin for twin in map(self.arm.plain_twin, configs)}.values()) if self.arm.forks else []
        )
        if stage.shared:
            return twins
        return twins * self.arm.reports_twin + configs if stage.role == "reported" else configs[: stage.configs]

    def _enter(self, configs: list[Configuration]) -> list[Configuration]:
        self._known |= {config.label: config for config in configs}
        self._ranking.enter(config.label for config in configs)
        return configs

    def _judge(self, seeds: list[Trial]) -> None:
        config, steps = seeds[0].config.label, seeds[0].steps
        if failure := next((self.failures[trial.place] for trial in seeds if trial.place in self.failures), ""):
            self._ranking.fail(config, failure)
            return
        curves = [RunFiles(self._folder, trial.run).curve(steps) for trial in seeds]
        if all(steps in curve for curve in curves):
            self._ranking.score(config, steps, [source_score(curve) for curve in curves])

    def outcome(self) -> Outcome:
        failures = self.failures | self.evaluation_failures
        if not self._ranking.leaders():
            worst = self._ranking.table().iloc[0]
            of = f" of {self.arm.algorithm.name}" * (len(self._request.suites[self.arm.name]) > 1)
            raise SweepError(
                f"every configuration{of} failed on {self.arm.name}; {worst['config']}: {worst['failure']}"
            )
        lost = [trial for trial, _ in self._trials.values() if trial.role != "tuning" and trial.place in failures]
        if lost:
            # Statistics over the surviving seeds would flatter the method.
            raise SweepError(
                f"{len(lost)} of the reported agents failed, so nothing is scored; {lost[0]}: {failures[lost[0].place]}"
            )
        # For the same reason, a configuration with a failed seed is not scored at all.
        failed = {trial.config.label for trial, _ in self._trials.values() if trial.place in failures}
        sound = [
            (trial, stage)
            for trial, stage in self._trials.values()
            if trial.role != "tuning" or trial.config.label not in failed
        ]
        return self._outcome([(trial, each) for trial, stage in sound for each in stage.evaluations])

    def provisional_outcome(self) -> Outcome | None:
        """From the agents that are complete. Until a reported one is, the leading configuration's seeds stand in."""
        tuning: dict[str, list[Trial]] = {}
        complete = []
        for trial, stage in self._trials.values():
            files = RunFiles(self._folder, trial.run)
            if trial.role == "tuning":
                tuning.setdefault(trial.config.label, []).append(trial)
            if (
                trial.role != "specialist"
                and stage.evaluations
                and all(files.has_returns(each.step, each.key) for each in stage.evaluations)
            ):
                complete += [(trial, each) for each in stage.evaluations]
        for seeds in tuning.values():
            self._judge(seeds)
        if not complete:
            return None
        if any(trial.role == "reported" for trial, _ in complete):
            return self._outcome(complete)
        leader = min((trial.config.label for trial, _ in complete), key=self._ranking.order().index)
        stand_ins = {
            trial.place: dataclasses.replace(trial, role="reported")
            for trial, _ in complete
            if trial.config.label == leader
        }
        outcome = self._outcome([(stand_ins.get(trial.place, trial), each) for trial, each in complete])
        return dataclasses.replace(
            outcome, trials=[stand_ins.get(trial.place, trial) for trial in outcome.trials if trial.role == "tuning"]
        )

    def _outcome(self, evaluated: list[tuple[Trial, Evaluation]]) -> Outcome:
        trials = [trial for trial, _ in self._trials.values()]
        ranking = self._ranking.table()
        ranking.insert(0, "algorithm", [self.arm.algorithm_of(self._known[name]) for name in ranking["config"]])
        return Outcome(self.arm, ranking, trials, self.failures | self.evaluation_failures, evaluated)

"""The work that a request still needs, and the one place where finished work is written down."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cgpi_ray.envs.environment import Environment
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Entry, Request
from cgpi_ray.study.results import Outcome
from cgpi_ray.study.runs import RunFiles
from cgpi_ray.study.stages import Stage, work_in
from cgpi_ray.sweep.search import Search
from cgpi_ray.sweep.work import Job, Parcel
from cgpi_ray.usfa.learner import DivergedError

ATTEMPTS = 3
"""Crashes in a row, with no checkpoint between them, after which an agent counts as failed for this command."""


@dataclass(eq=False)
class Goal:
    """An agent that is not yet trained, or not yet evaluated."""

    entry: Entry
    stage: Stage
    search: Search
    files: RunFiles
    step: int = 0
    crashes: int = 0


@dataclass
class Tally:
    """What this command has done so far."""

    steps: int = 0
    training_seconds: float = 0.0
    evaluations: int = 0
    evaluation_seconds: float = 0.0


class Agenda:
    """Building one only reads the folder."""

    def __init__(
        self, folder: Folder, request: Request, envs: Mapping[str, Environment], checkpoint_seconds: float
    ) -> None:
        self._folder, self._envs, self._checkpoint_seconds = folder, envs, checkpoint_seconds
        self._episodes = request.budget.episodes
        self._evaluation = {problem.name: problem.evaluation_key(self._episodes) for problem in request.problems}
        self.to_train: deque[Goal] = deque()
        self.to_evaluate: deque[Goal] = deque()
        self.tally = Tally()
        self.on_training: Callable[[Entry, bool], None] = lambda entry, finished: None
        self.searches = [Search(folder, problem, request.budget) for problem in request.problems]
        self.planned = work_in(stage for search in self.searches for stage in search.ahead)
        self._walks: dict[Search, Iterator[tuple[Stage, list[Entry]]]] = {
            search: search.walk() for search in self.searches
        }
        self._untrained: dict[Search, set[Goal]] = {search: set() for search in self.searches}
        self._unevaluated: set[Goal] = set()
        for search in self.searches:
            self._advance(search)

    @property
    def training_is_over(self) -> bool:
        return not self._walks

    @property
    def is_over(self) -> bool:
        return self.training_is_over and not self._unevaluated

    def left(self, search: Search) -> tuple[int, int]:
        """Training steps and evaluations. Stages that wait on a selection count in full."""
        steps, evaluations = work_in(search.ahead)
        steps += sum(goal.entry.steps - goal.step for goal in self._untrained[search])
        evaluations += sum(goal.stage.evaluated for goal in self._untrained[search])
        return steps, evaluations + sum(goal.search is search for goal in self._unevaluated)

    def outcomes(self) -> list[Outcome]:
        return [search.outcome() for search in self.searches]

    def _advance(self, search: Search) -> None:
        while not self._untrained[search]:
            stage, entries = next(self._walks[search], (None, []))
            if stage is None:
                del self._walks[search]
                return
            # In key order, cheap and costly configurations are mixed, so the time left is soon right.
            for entry in sorted(entries, key=lambda entry: entry.run.key):
                goal = Goal(entry, stage, search, RunFiles(self._folder, entry.run))
                if (needed := self._first_step_needed(goal)) is None:
                    self._trained(goal)
                else:
                    goal.step = max(goal.files.checkpoint_step(needed), stage.start)
                    self._untrained[search].add(goal)
                    self.to_train.append(goal)

    def _first_step_needed(self, goal: Goal) -> int | None:
        """The earliest step at which something is missing from the folder."""
        files, steps = goal.files, goal.entry.steps
        if files.diverged(steps):
            return None
        lacks_fork = goal.stage.shared and not files.has_fork(steps)
        lacks_weights = goal.stage.evaluated and not files.has_weights(steps)
        return files.first_unmeasured(steps) or (steps if lacks_fork or lacks_weights else None)

    def _trained(self, goal: Goal) -> None:
        entry = goal.entry
        if step := goal.files.diverged(entry.steps):
            goal.search.failures[entry.place] = str(DivergedError(step))
        elif goal.stage.evaluated and not goal.files.has_returns(entry.steps, self._evaluation[entry.problem.name]):
            goal.crashes = 0
            self._unevaluated.add(goal)
            self.to_evaluate.append(goal)

    def job(self, goal: Goal) -> Job:
        entry = goal.entry
        goal.step, checkpoint = goal.files.checkpoint(self._first_step_needed(goal) or entry.steps)
        return Job(self._envs[entry.problem.name], entry.run, entry.steps, checkpoint, self._checkpoint_seconds)

    def receive(self, goal: Goal, parcel: Parcel) -> None:
        if parcel.crash:
            if self._gives_up(goal, parcel.crash, self.to_train, goal.search.failures):
                self._leave_training(goal)
            return
        # The checkpoint goes last: training resumes from it, so all that came before must be on disk.
        for step, weights in parcel.weights.items():
            goal.files.add_weights(step, weights)
        if parcel.curve:
            goal.files.add_to_curve(parcel.curve)
        if parcel.diverged:
            goal.files.mark_diverged(parcel.diverged)
        if parcel.checkpoint:
            forks = goal.stage.shared and parcel.last
            (goal.files.add_fork if forks else goal.files.add_checkpoint)(parcel.step, parcel.checkpoint)
            goal.crashes = 0
        self.tally.steps += parcel.step - goal.step
        self.tally.training_seconds += parcel.seconds
        goal.step = parcel.step
        if not goal.stage.shared:
            self.on_training(goal.entry, parcel.last)
        if parcel.last:
            self._trained(goal)
            self._leave_training(goal)

    def _leave_training(self, goal: Goal) -> None:
        self._untrained[goal.search].remove(goal)
        self._advance(goal.search)

    def _gives_up(self, goal: Goal, crash: str, queue: deque[Goal], failures: dict[tuple[str, str, int], str]) -> bool:
        goal.crashes += 1
        if goal.crashes < ATTEMPTS:
            queue.appendleft(goal)
            return False
        failures[goal.entry.place] = f"crashed {ATTEMPTS} times: {crash}"
        return True

    def evaluation(self, goal: Goal) -> tuple[Any, ...]:
        """The arguments of `play_targets`."""
        entry, problem = goal.entry, goal.entry.problem
        weights = goal.files.weights(entry.steps)
        return self._envs[problem.name], entry.run, weights, problem.lowest_rewards, problem.targets, self._episodes

    def receive_returns(self, goal: Goal, returns: pd.DataFrame, seconds: float) -> None:
        goal.files.add_returns(goal.entry.steps, self._evaluation[goal.entry.problem.name], returns)
        self.tally.evaluations += 1
        self.tally.evaluation_seconds += seconds
        self._unevaluated.remove(goal)

    def evaluation_crashed(self, goal: Goal, crash: str) -> None:
        if self._gives_up(goal, f"in evaluation, {crash}", self.to_evaluate, goal.search.evaluation_failures):
            self._unevaluated.remove(goal)

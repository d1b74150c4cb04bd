"""Requests: one command's environments, grid, budget and seeds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator

from cgpi_ray.settings.budget import Budget, fork_step
from cgpi_ray.settings.errors import Settings
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.space import Space, checked_space, grid, label
from cgpi_ray.study.files import key_of
from cgpi_ray.study.runs import Run
from cgpi_ray.study.schedule import transfer_steps
from cgpi_ray.transfer.methods import THE_SIX

_EARLIER_ENV_STEPS = 1500
"""On each target, an earlier checkpoint plays only the episodes that fit in this many steps."""

Role = Literal["tuning", "reported"]
Place = tuple[str, str, int]
"""Environment, configuration and seed."""


class Problem(Settings):
    """One environment of a request. Selection and normalisation never cross problems."""

    name: str
    env: dict[str, Any]
    sources: list[list[float]]
    lowest_rewards: list[float]
    targets: list[list[float]]
    defaults: Hyperparameters
    space: Annotated[Space, AfterValidator(checked_space)]

    @cached_property
    def configurations(self) -> dict[str, dict[str, Any]]:
        """Each one's axis values, by name."""
        return {label(values): values for values in grid(self.space)}

    @cached_property
    def plain_twins(self) -> dict[str, str]:
        """For each constrained configuration, the name of the one that it forks from."""
        return {
            name: label(values | {"constraint": 0.0})
            for name, values in self.configurations.items()
            if values.get("constraint")
        }

    @cached_property
    def settings(self) -> dict[str, Hyperparameters]:
        """Of every configuration and plain twin."""
        settings = {name: self.defaults.changed(values) for name, values in self.configurations.items()}
        return settings | {twin: settings[name].plain() for name, twin in self.plain_twins.items()}

    @cached_property
    def tasks_key(self) -> str:
        return key_of([self.targets, self.lowest_rewards])


@dataclass(frozen=True)
class Entry:
    """A run's place in a request, and how far the request takes it."""

    problem: Problem
    config: str
    role: Role
    run: Run
    steps: int

    @property
    def place(self) -> Place:
        return self.problem.name, self.config, self.run.seed

    def __str__(self) -> str:
        return f"{self.problem.name} {self.config} seed {self.run.seed}"


class Evaluation(NamedTuple):
    """One table of returns."""

    step: int
    methods: tuple[str, ...]
    episodes: int
    key: str


class Request(Settings):
    problems: list[Problem]
    budget: Budget
    added_methods: list[str]
    """Reported beside the six, on their scale."""
    stored_only: bool = False
    """Nothing is trained, and only the reported agents' final weights are evaluated."""

    # These describe a request and do not identify it.
    name: str
    budget_name: str
    command: str
    commit: str

    @cached_property
    def key(self) -> str:
        return key_of(self.model_dump(mode="json", exclude={"name", "budget_name", "command", "commit"}))

    def steps(self, role: Role) -> int:
        return self.budget.tuning_steps if role == "tuning" else self.budget.steps

    def entry(self, problem: Problem, config: str, role: Role, seed: int, steps: int) -> Entry:
        settings = problem.settings[config]
        fork, lowest = (fork_step(self.steps(role)), problem.lowest_rewards) if settings.constraint else (0, None)
        return Entry(problem, config, role, Run(problem.env, problem.sources, settings, seed, fork, lowest), steps)

    def entry_of(self, row: Any) -> Entry:
        """From a row of the agents table."""
        problem = next(problem for problem in self.problems if problem.name == row.env)
        return self.entry(problem, row.config, row.role, int(row.seed), int(row.steps))

    def evaluations(self, problem: Problem, role: Role) -> list[Evaluation]:
        """What is played for an agent that reaches its whole budget."""
        last, episodes = self.steps(role), self.budget.episodes
        wanted = [] if role == "tuning" and self.stored_only else [(last, THE_SIX, episodes)]
        if role == "reported":
            wanted += [(last, (name,), episodes) for name in self.added_methods]
        if role == "reported" and not self.stored_only:
            fewer = min(episodes, math.ceil(_EARLIER_ENV_STEPS / (problem.env["horizon"] or 1)))
            wanted += [(step, THE_SIX, fewer) for step in transfer_steps(last)]
        return [
            Evaluation(step, methods, count, key_of([problem.tasks_key, methods, count]))
            for step, methods, count in wanted
        ]

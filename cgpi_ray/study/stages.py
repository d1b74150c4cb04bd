"""The stages that a request goes through. They follow from the request alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cgpi_ray.settings.budget import FIRST_TUNING_SEED, Budget, fork_step
from cgpi_ray.study.request import Problem, Role

HALVING_FACTOR, MAX_CUTS = 3, 3


@dataclass(frozen=True)
class Stage:
    """Configurations × seeds, trained from `start` to `stop`. The next stage waits for all of them."""

    role: Role
    configs: int
    seeds: range
    start: int
    stop: int
    budget: int
    shared: bool = False
    """The plain first half, trained once for all the constrained runs that fork from it."""

    @property
    def evaluated(self) -> bool:
        return self.stop == self.budget

    @property
    def agents(self) -> int:
        return self.configs * len(self.seeds)


def stages(problem: Problem, budget: Budget) -> list[Stage]:
    """The whole plan, which is known before any result."""
    count = len(problem.configurations)
    plan: list[Stage] = []

    def add(role: Role, seeds: range, steps: int, plain_configs: int, rungs: list[tuple[int, int]]) -> None:
        start = fork_step(steps) * problem.constrained
        if start:
            plan.append(Stage(role, plain_configs, seeds, 0, start, steps, shared=True))
        for configs, stop in rungs:
            plan.append(Stage(role, configs, seeds, start, stop, steps))
            start = stop

    if count > 1:
        seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + budget.tuning_seeds)
        plain_configs = count // len(problem.space.get("constraint", [0]))
        add("tuning", seeds, budget.tuning_steps, plain_configs, _rungs(problem, budget))
    add("reported", range(budget.seeds), budget.steps, 1, [(1 + problem.constrained, budget.steps)])
    return plan


def _rungs(problem: Problem, budget: Budget) -> list[tuple[int, int]]:
    """How many configurations train to which step."""
    count, steps = len(problem.configurations), budget.tuning_steps
    start = fork_step(steps) * problem.constrained
    cuts = int(np.clip(math.log(count + 0.5, HALVING_FACTOR), 1, MAX_CUTS)) if budget.search == "halving" else 0
    stops = {start + (steps - start) // HALVING_FACTOR**cut for cut in range(1, cuts + 1)}
    # A configuration that has not begun to learn cannot be judged.
    earliest = max(start, *problem.space.get("replay_size", [problem.defaults.replay_size]))
    stops = {stop for stop in stops if stop > earliest} | {steps}
    return [(math.ceil(count / HALVING_FACTOR**cut), stop) for cut, stop in enumerate(sorted(stops))]


def work_in(plan: Iterable[Stage]) -> tuple[int, int]:
    """Training steps and evaluations."""
    costs = [(stage.agents * (stage.stop - stage.start), stage.agents * stage.evaluated) for stage in plan]
    return sum(steps for steps, _ in costs), sum(evaluations for _, evaluations in costs)

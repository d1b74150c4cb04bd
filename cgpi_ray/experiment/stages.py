"""The stages that a request goes through. They follow from the request alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cgpi_ray.evaluation.methods import SPECIALIST
from cgpi_ray.settings.budget import FIRST_TUNING_SEED, Budget, fork_step
from cgpi_ray.settings.schedule import next_measured
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.request import Evaluation, Request, Role

_THINNING, _MAX_CUTS = 3, 3


@dataclass(frozen=True)
class Stage:
    """Configurations × seeds, trained from `start` to `stop`. The next stage waits for all of them."""

    role: Role
    configs: int
    seeds: range
    start: int
    stop: int
    evaluations: tuple[Evaluation, ...] = ()
    shared: bool = False
    """The plain first half, trained once for all the constrained runs that fork from it."""
    round: int | None = None
    """Which of Optuna's rounds gives the configurations."""

    @property
    def agents(self) -> int:
        return self.configs * len(self.seeds)

    @property
    def evaluation_count(self) -> int:
        """Up to the fork, a constrained winner is its twin, and is played once for both."""
        return sum(len(self.seeds) if each.step <= self.start else self.agents for each in self.evaluations)


def stages(request: Request, arm: Arm) -> list[Stage]:
    """The whole plan, which is known before any result."""
    budget, forks = request.budget_of(arm), arm.forks
    plan: list[Stage] = []

    def add(
        role: Role, seeds: range, plain_configs: int, rungs: list[tuple[int, int]], index: int | None = None
    ) -> None:
        start = fork_step(request.steps(arm, role)) if forks and plain_configs else 0
        if start and not request.stored_only:
            plan.append(Stage(role, plain_configs, seeds, 0, start, shared=True, round=index))
        for configs, stop in rungs:
            evaluations = request.evaluations(arm, role) if stop == request.steps(arm, role) else []
            plan.append(Stage(role, configs, seeds, start, stop, tuple(evaluations), round=index))
            start = stop

    tuning_seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + budget.tuning_seeds)
    if budget.samples and budget.round_size:
        for index, done in enumerate(range(0, budget.samples, budget.round_size)):
            count = min(budget.round_size, budget.samples - done)
            add("tuning", tuning_seeds, count, [(count, budget.tuning_steps)], index)
    elif len(arm.configurations) > 1:
        twins = len({arm.plain_twin(config).label for config in arm.configurations}) if forks else 0
        add("tuning", tuning_seeds, twins, _rungs(arm, budget))
    add("reported", range(budget.seeds), 1, [(1 + arm.reports_twin, budget.steps)])
    if SPECIALIST in request.added_methods_of(arm):
        add("specialist", range(budget.seeds), 0, [(len(arm.targets), budget.steps)])
    return plan


def _rungs(arm: Arm, budget: Budget) -> list[tuple[int, int]]:
    count, steps = len(arm.configurations), budget.tuning_steps
    if budget.search != "halving":
        return [(count, steps)]
    start = fork_step(steps) if arm.forks else 0
    return halving_rungs(count, start, steps, arm.first_update)


def halving_rungs(count: int, start: int, steps: int, first_update: int) -> list[tuple[int, int]]:
    """How many configurations train to which step. Each rung doubles the steps and keeps a third."""
    cuts = int(np.clip(math.log(count + 0.5, _THINNING), 1, _MAX_CUTS))
    stops = {next_measured(start + (steps - start) // 2**cut) for cut in range(1, cuts + 1)}
    # A configuration that has not begun to learn cannot be judged.
    stops = {stop for stop in stops if max(start, first_update) < stop < steps} | {steps}
    return [(math.ceil(count / _THINNING**cut), stop) for cut, stop in enumerate(sorted(stops))]


def work_in(plan: Iterable[Stage]) -> tuple[int, int]:
    """Training steps and evaluations."""
    costs = [(stage.agents * (stage.stop - stage.start), stage.evaluation_count) for stage in plan]
    return sum(steps for steps, _ in costs), sum(evaluations for _, evaluations in costs)

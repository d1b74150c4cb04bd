"""Requests: one command's environments, algorithms, search spaces, budget and seeds."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from cgpi_ray.evaluation.choice import applies, standard_methods
from cgpi_ray.evaluation.methods import METHODS, SPECIALIST
from cgpi_ray.settings.base import Settings, optional
from cgpi_ray.settings.budget import Budget, fork_step
from cgpi_ray.settings.schedule import transfer_steps
from cgpi_ray.settings.space import Configuration
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.code_refs import CodeRefs
from cgpi_ray.study.files import key_of
from cgpi_ray.study.migrations import labelled_configuration
from cgpi_ray.study.runs.run import PAPER, Run, is_external

_EARLIER_ENV_STEPS, _EARLIER_FRAMES = 1500, 100
"""On each target, an earlier checkpoint plays only the episodes that fit in this many steps."""

Role = Literal["tuning", "reported", "specialist"]
Place = tuple[str, str, str, int]
"""Environment, algorithm, the configuration's label and seed."""


@dataclass(frozen=True)
class Trial:
    """A run's place in a request, and how far the request takes it."""

    arm: Arm
    config: Configuration
    role: Role
    run: Run
    steps: int

    @property
    def algorithm(self) -> str:
        return self.arm.algorithm_of(self.config)

    @cached_property
    def place(self) -> Place:
        return self.arm.name, self.algorithm, self.config.label, self.run.seed

    @property
    def lowest_rewards(self) -> list[float] | None:
        """A specialist has another source, and no use for the upper bound."""
        return self.arm.lowest_rewards if self.config.task is None else None

    @property
    def targets(self) -> list[list[float]]:
        return self.arm.targets if self.config.task is None else self.run.sources

    @property
    def config_values(self) -> str:
        """The configuration as JSON, for the agents table."""
        return json.dumps(
            self.config.values | ({} if self.config.task is None else {"specialist.task": self.config.task})
        )

    def __str__(self) -> str:
        algorithm = f" {self.algorithm}" * (self.arm.algorithm.name != PAPER)
        return f"{self.arm.name}{algorithm} {self.config.label} seed {self.run.seed}"


class Evaluation(NamedTuple):
    """One table of returns."""

    step: int
    methods: tuple[str, ...]
    episodes: int
    key: str

    def weight_steps(self, run: Run) -> list[int]:
        blends = any(METHODS[name].blend for name in self.methods if name in METHODS)
        return run.late_steps(self.step)[0 if blends else -1 :]


class Request(Settings):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    # The aliases are the names that studies store.
    arms: list[Arm] = Field(validation_alias="problems", serialization_alias="problems")
    budget: Budget
    added_methods: list[str]
    """Reported beside the six, on their scale."""
    method_code: dict[str, str] = optional({})
    """A hash of each one that is the user's."""
    stored_only: bool = False
    """Nothing is trained, and only the reported agents' final weights are evaluated."""

    # These describe a request and do not identify it.
    name: str
    budget_name: str
    command: str
    commit: str
    code_refs: CodeRefs = Field(CodeRefs(), validation_alias="whereabouts", serialization_alias="whereabouts")

    @cached_property
    def key(self) -> str:
        return key_of(self.model_dump(mode="json", exclude={"name", "budget_name", "command", "commit", "code_refs"}))

    @property
    def suites(self) -> dict[str, list[Arm]]:
        """The arms on each environment."""
        return {
            name: [arm for arm in self.arms if arm.name == name]
            for name in dict.fromkeys(arm.name for arm in self.arms)
        }

    def budget_of(self, arm: Arm) -> Budget:
        return self.budget.model_copy(update=arm.tuning)

    def search_key(self, arm: Arm) -> str:
        """What Optuna's suggestions depend on."""
        trained = arm.model_dump(mode="json", include={"env", "sources", "defaults", "space", "network"})
        trained |= {} if arm.algorithm.kind == PAPER else {"algorithm": arm.algorithm.kind}
        budget = self.budget_of(arm)
        return key_of([trained, budget.tuning_steps, budget.tuning_seeds, budget.round_size])

    def steps(self, arm: Arm, role: Role) -> int:
        return self.budget_of(arm).tuning_steps if role == "tuning" else self.budget.steps

    def trial(self, arm: Arm, config: Configuration, role: Role, seed: int, steps: int) -> Trial:
        settings, network = arm.trained(config)
        sources, fork, lowest = arm.sources, 0, None
        if config.task is not None:
            sources, settings = [arm.targets[config.task]], settings | ({"constraint": 0.0} if arm.forks else {})
        elif arm.forks and settings["constraint"]:
            fork, lowest = fork_step(self.steps(arm, role)), arm.lowest_rewards
        return Trial(
            arm, config, role, Run(arm.env, sources, settings, seed, fork, lowest, network, arm.algorithm.kind), steps
        )

    def arm_of(self, env: str, algorithm: str) -> Arm:
        """From the names in a table."""
        arms = self.suites[env]
        named = (arm for arm in arms if arm.algorithm.name == algorithm)
        twinned = (arm for arm in arms if arm.reports_twin and f"constrained-{arm.algorithm.name}" == algorithm)
        return next(named, None) or next(twinned)

    def trial_of(self, row: Any) -> Trial:
        """From a row of the agents table."""
        arm = self.arm_of(row.env, row.algorithm)
        if row.config_values:
            values = json.loads(row.config_values)
            task = values.pop("specialist.task", None)
            config = Configuration.of(values, task)
        else:
            config = labelled_configuration(row.config, arm.space)
        return self.trial(arm, config, row.role, int(row.seed), int(row.steps))

    def added_methods_of(self, arm: Arm) -> list[str]:
        """Those that its agents can play, and its own method if that is not a standard one."""
        own = arm.algorithm.method
        names = dict.fromkeys([*self.added_methods, own])
        return [name for name in names if applies(name, own) and name not in standard_methods(own)]

    def methods_of(self, arm: Arm) -> list[str]:
        return [*standard_methods(arm.algorithm.method), *self.added_methods_of(arm)]

    def evaluations(self, arm: Arm, role: Role) -> list[Evaluation]:
        """What is played for an agent that reaches its whole budget."""
        last, episodes, standard = self.steps(arm, role), self.budget.episodes, standard_methods(arm.algorithm.method)
        if role == "specialist":
            return [
                Evaluation(
                    last, (SPECIALIST,), episodes, key_of([SPECIALIST, episodes, *filter(None, [arm.played_by])])
                )
            ]
        wanted = [] if role == "tuning" and self.stored_only else [(last, standard, episodes)]
        if role == "reported":
            wanted += [(last, (name,), episodes) for name in self.added_methods_of(arm) if name != SPECIALIST]
        if role == "reported" and not self.stored_only and not is_external(arm.algorithm.kind):
            most = _EARLIER_FRAMES if arm.learns_features else _EARLIER_ENV_STEPS
            fewer = min(episodes, math.ceil(most / (arm.env["horizon"] or 1)))
            wanted += [(step, standard, fewer) for step in transfer_steps(last)]
        return [Evaluation(step, methods, count, self._key(arm, methods, count)) for step, methods, count in wanted]

    def _key(self, arm: Arm, methods: tuple[str, ...], episodes: int) -> str:
        code = [self.method_code[name] for name in methods if name in self.method_code]
        return key_of([arm.tasks_key, methods, episodes, *code])

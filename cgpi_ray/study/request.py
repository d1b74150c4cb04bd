"""Requests: one command's environments, grid, budget and seeds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, ConfigDict, Field

from cgpi_ray.algorithms.networks.choice import MLP, Kind, learns_features, with_settings
from cgpi_ray.evaluation.methods import METHODS, PAPER_METHODS, SPECIALIST
from cgpi_ray.settings.base import Settings, optional
from cgpi_ray.settings.budget import Budget, fork_step
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.schedule import transfer_steps
from cgpi_ray.settings.space import Space, checked_space, grid, is_owned, label, landmarks, owned_by, values_in
from cgpi_ray.study.code_refs import CodeRefs
from cgpi_ray.study.files import key_of
from cgpi_ray.study.runs import Run

_FOR_TASK = ", specialist for task "
_EARLIER_ENV_STEPS, _EARLIER_FRAMES = 1500, 100
"""On each target, an earlier checkpoint plays only the episodes that fit in this many steps."""

Role = Literal["tuning", "reported", "specialist"]
Place = tuple[str, str, int]
"""Environment, configuration and seed."""


class Arm(Settings):
    """One environment of a request. Selection and normalisation never cross problems."""

    name: str
    env: dict[str, Any]
    sources: list[list[float]]
    lowest_rewards: list[float]
    targets: list[list[float]]
    defaults: Hyperparameters
    space: Annotated[Space, AfterValidator(checked_space)]
    network: Kind = optional(MLP)
    played_by: str | None = optional()
    """The code that plays the stored agents, where the study has no record of the code that trained them."""

    def changed(self, **fields: Any) -> "Arm":
        return Arm(**dict(self.model_dump(), **fields))

    @cached_property
    def configurations(self) -> list[str]:
        """The grid's. Optuna's are known only as it suggests them."""
        return [label(values) for values in grid(self.space)]

    @cached_property
    def is_constrained(self) -> bool:
        return any(landmarks(self.space).get("constraint", []))

    @property
    def latest_starter(self) -> Hyperparameters:
        """The defaults, with those values of the space that put off the first update the longest."""
        axes = {name: axis for name, axis in self.space.items() if name in ("replay_size", "learning_starts")}
        return max(map(self.defaults.changed, grid(axes)), key=lambda settings: settings.first_update)

    @cached_property
    def learns_features(self) -> bool:
        return learns_features(self.network)

    @cached_property
    def _trained(self) -> dict[str, tuple[Hyperparameters, Kind]]:
        return {}

    def values(self, config: str) -> dict[str, Any]:
        return values_in(config, self.space)

    def plain_twin(self, config: str) -> str:
        """The configuration that a constrained one forks from."""
        return label(self.values(config) | {"constraint": 0.0})

    def trained(self, config: str) -> tuple[Hyperparameters, Kind]:
        """The configuration's hyperparameters and network."""
        if config not in self._trained:
            values = self.values(config)
            settings = self.defaults.changed({name: value for name, value in values.items() if not is_owned(name)})
            self._trained[config] = settings, with_settings(self.network, owned_by("network", values))
        return self._trained[config]

    @cached_property
    def tasks_key(self) -> str:
        return key_of([self.targets, self.lowest_rewards, *filter(None, [self.played_by])])


@dataclass(frozen=True)
class Trial:
    """A run's place in a request, and how far the request takes it."""

    arm: Arm
    config: str
    role: Role
    run: Run
    steps: int
    task: int | None = None
    """The target that a specialist is trained on."""

    @property
    def place(self) -> Place:
        return self.arm.name, self.config, self.run.seed

    @property
    def lowest_rewards(self) -> list[float] | None:
        """A specialist has another source, and no use for the upper bound."""
        return self.arm.lowest_rewards if self.task is None else None

    def __str__(self) -> str:
        return f"{self.arm.name} {self.config} seed {self.run.seed}"


class Evaluation(NamedTuple):
    """One table of returns."""

    step: int
    methods: tuple[str, ...]
    episodes: int
    key: str

    def weight_steps(self, run: Run) -> list[int]:
        blends = any(METHODS[name].blend for name in self.methods if name in METHODS)
        return run.late_steps(self.step) if blends else [self.step]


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

    def search_key(self, arm: Arm) -> str:
        """What Optuna's suggestions depend on."""
        trained = arm.model_dump(mode="json", exclude={"name", "targets", "lowest_rewards", "played_by"})
        return key_of([trained, self.budget.tuning_steps, self.budget.tuning_seeds, self.budget.round_size])

    def steps(self, role: Role) -> int:
        return self.budget.tuning_steps if role == "tuning" else self.budget.steps

    def trial(self, arm: Arm, config: str, role: Role, seed: int, steps: int) -> Trial:
        if role == "specialist":
            winner, _, task = config.rpartition(_FOR_TASK)
            settings, network = arm.trained(winner)
            run = Run(arm.env, [arm.targets[int(task)]], settings.plain(), seed, network=network)
            return Trial(arm, config, role, run, steps, int(task))
        settings, network = arm.trained(config)
        fork, lowest = (fork_step(self.steps(role)), arm.lowest_rewards) if settings.constraint else (0, None)
        run = Run(arm.env, arm.sources, settings, seed, fork, lowest, network)
        return Trial(arm, config, role, run, steps)

    def trial_of(self, row: Any) -> Trial:
        """From a row of the agents table."""
        arm = next(arm for arm in self.arms if arm.name == row.env)
        return self.trial(arm, row.config, row.role, int(row.seed), int(row.steps))

    def evaluations(self, arm: Arm, role: Role) -> list[Evaluation]:
        """What is played for an agent that reaches its whole budget."""
        last, episodes = self.steps(role), self.budget.episodes
        if role == "specialist":
            return [
                Evaluation(
                    last, (SPECIALIST,), episodes, key_of([SPECIALIST, episodes, *filter(None, [arm.played_by])])
                )
            ]
        wanted = [] if role == "tuning" and self.stored_only else [(last, PAPER_METHODS, episodes)]
        if role == "reported":
            wanted += [(last, (name,), episodes) for name in self.added_methods if name != SPECIALIST]
        if role == "reported" and not self.stored_only:
            most = _EARLIER_FRAMES if arm.learns_features else _EARLIER_ENV_STEPS
            fewer = min(episodes, math.ceil(most / (arm.env["horizon"] or 1)))
            wanted += [(step, PAPER_METHODS, fewer) for step in transfer_steps(last)]
        return [Evaluation(step, methods, count, self._key(arm, methods, count)) for step, methods, count in wanted]

    def _key(self, arm: Arm, methods: tuple[str, ...], episodes: int) -> str:
        code = [self.method_code[name] for name in methods if name in self.method_code]
        return key_of([arm.tasks_key, methods, episodes, *code])


def specialists(arm: Arm, winner: str) -> list[str]:
    """A configuration for each target."""
    return [f"{winner}{_FOR_TASK}{task}" for task in range(len(arm.targets))]

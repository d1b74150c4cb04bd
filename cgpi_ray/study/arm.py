"""`Arm`: one algorithm on one environment's tasks, with its search space."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.algorithms.networks.kinds import MLP, NetworkKind, learns_features, with_settings
from cgpi_ray.settings.base import Settings, optional
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.space import (
    Configuration,
    Space,
    grid,
    is_owned,
    landmarks,
    latest_starter,
    owned_by,
    stored_space,
)
from cgpi_ray.study.files import key_of
from cgpi_ray.study.runs.run import PAPER, AlgorithmKind


class TaskSuite(Settings):
    """An environment with its sources and targets. All the algorithms on it share one scale."""

    name: str
    env: dict[str, Any]
    sources: list[list[float]]
    lowest_rewards: list[float]
    targets: list[list[float]]


class AlgorithmRecord(Settings):
    """What a study must know of an algorithm to plan and score it without its code."""

    name: str = PAPER
    """What the tables call it."""
    kind: AlgorithmKind = PAPER
    method: str = "CGPI-T"
    """Its own way to act."""
    forks: bool | None = None
    """Whether its runs fork from plain ones. For the paper's plain USFA, a `constraint` axis decides."""
    first_update: int | None = None
    """The latest step at which any configuration starts to learn, unless the paper's settings tell it."""


class Arm(TaskSuite):
    """Each arm is tuned on its own, so selection never crosses algorithms or environments."""

    defaults: dict[str, Any]
    space: Annotated[Space, AfterValidator(stored_space)]
    network: NetworkKind = optional(MLP)
    algorithm: AlgorithmRecord = optional(AlgorithmRecord())
    tuning: dict[str, Any] = optional({})
    """Where its budget differs from the request's, as it has nothing to tune or needs another kind of search."""
    played_by: str | None = optional()
    """The code that plays the stored agents, where the study has no record of the code that trained them."""

    def changed(self, **fields: Any) -> "Arm":
        return Arm(**dict(self.model_dump(), **fields))

    @cached_property
    def configurations(self) -> list[Configuration]:
        """The grid's. Optuna's are known only as it suggests them."""
        return list(map(Configuration.of, grid(self.space)))

    @cached_property
    def reports_twin(self) -> bool:
        """Whether it has a `constraint` axis on the plain USFA, whose winner is reported beside its plain twin."""
        return self.algorithm.forks is None and any(landmarks(self.space).get("constraint", []))

    @property
    def forks(self) -> bool:
        return self.reports_twin or bool(self.algorithm.forks)

    @property
    def first_update(self) -> int:
        return self.algorithm.first_update or latest_starter(Hyperparameters(**self.defaults), self.space).first_update

    @property
    def learns_features(self) -> bool:
        return learns_features(self.network)

    @property
    def gives_psi(self) -> bool:
        return self.algorithm.method != POLICY

    def algorithm_of(self, config: Configuration) -> str:
        """The name in the tables. A plain twin and its constrained winner count as two algorithms."""
        return f"{'constrained-' * bool(self.reports_twin and config.values['constraint'])}{self.algorithm.name}"

    def plain_twin(self, config: Configuration) -> Configuration:
        """The configuration that a constrained one forks from."""
        return Configuration.of(config.values | {"constraint": 0.0})

    def trained(self, config: Configuration) -> tuple[dict[str, Any], NetworkKind]:
        """The configuration's settings, as a run stores them, and its network."""
        settings = dict(self.defaults)
        for name, value in config.items:
            if not is_owned(name) and (name, value) != ("learning_starts", None):
                # A range of whole numbers may lie on a setting that is not one.
                is_float = isinstance(settings.get(name), float) and type(value) is int
                settings[name] = float(value) if is_float else value
            elif name in settings:
                settings[name] = None
        return settings, with_settings(self.network, owned_by("network", config.values))

    @cached_property
    def tasks_key(self) -> str:
        return key_of([self.targets, self.lowest_rewards, *filter(None, [self.played_by])])

"""`Algorithm`: the interface between a way of learning and the framework that runs it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from cgpi_ray.algorithms.attributes.restoring import restore_attributes
from cgpi_ray.algorithms.attributes.saving import saved_attributes
from cgpi_ray.algorithms.networks.psi import Psi
from cgpi_ray.algorithms.randomness import Stream, generator
from cgpi_ray.arrays import Arrays
from cgpi_ray.errors import DivergedError, UsageError
from cgpi_ray.settings.hyperparameters import AlgorithmSettings, Discount

if TYPE_CHECKING:
    from cgpi_ray.envs.info import EnvInfo

POLICY = "policy"
"""The test-time method of an algorithm that predicts no successor features, and simply acts."""
_CURVE_COLUMNS = ("env", "algorithm", "config", "role", "seed", "steps", "source_return", "env_steps")
_PAPERS_MODULES = {f"cgpi_ray.algorithms.{name}" for name in ("base", "usfa", "constrained", "learned_features")}


class Transition(NamedTuple):
    """One step of the environment."""

    obs: np.ndarray
    action: int
    phi: np.ndarray
    """The features φ (d,). Where tasks are goals, it is the scalar reward."""
    next_obs: np.ndarray
    terminated: bool
    truncated: bool
    """Whether a time limit ended the episode. Values bootstrap through such a step."""


class CurrentEpisode(Protocol):
    """The training episode in which the next action is taken."""

    @property
    def number(self) -> int: ...

    @property
    def steps(self) -> int: ...

    @property
    def goal(self) -> np.ndarray | None: ...


class Chunked(Protocol):
    """A buffer too large to copy into every checkpoint. Its full parts are stored once each, beside them."""

    def live_chunks(self) -> range: ...

    def chunk(self, index: int) -> Arrays: ...

    def load_chunk(self, index: int, arrays: Arrays) -> None: ...


@dataclass(frozen=True)
class RunContext:
    """All that an algorithm is told of its run. It is not told the budget, so a longer run extends a shorter one."""

    settings: Any
    sources: np.ndarray
    obs_shape: tuple[int, ...]
    actions: int
    network: Callable[..., Any] | None = None
    """The user's `network=`, with its settings."""
    seed: int = 0
    device: str = "cpu"
    obs_dtype: Any = np.float32
    fork: int = 0
    """The step at which a forked run leaves its parent."""
    lowest_rewards: np.ndarray | None = None


class BasicSettings(AlgorithmSettings):
    gamma: Discount = 0.9
    """The discount, which the upper bound needs too."""


class Algorithm(ABC):
    """A way to act and learn. Subclass it with `build_network`, `act` and `learn`, and usually `setup` and `Settings`.

    The framework steps the environment, seeds every generator, and saves all attributes in each checkpoint. A trained
    agent is `self.network` and nothing else.
    """

    Settings: ClassVar[type[AlgorithmSettings]] = BasicSettings
    """Subclass it to declare more settings. A run's values are in `self.settings`."""
    method: ClassVar[str] = "GPI-T"
    """The test-time method that is its own way to act. With "policy", the network scores actions, not ψ."""
    unsaved: ClassVar[tuple[str, ...]] = ()
    """The attributes to leave out of checkpoints, such as an open file. `setup` makes them again on resuming."""
    forks: ClassVar[bool] = False
    """Whether a run with a `constraint` continues the one without it from half the budget."""

    psi_network: Psi
    """`network` on NumPy arrays. The framework sets it, and `episode`, before `setup`."""
    episode: CurrentEpisode

    def __init__(self, context: RunContext) -> None:
        """It only notes the run's facts, since a stored agent needs `build_network` and nothing that `setup` makes."""
        self.context, self.settings, self.device = context, context.settings, context.device
        self.sources, self.d = context.sources.copy(), context.sources.shape[1]
        self.obs_shape, self.actions = context.obs_shape, context.actions
        self.rng = generator(context.seed, Stream.ALGORITHM)
        self.steps = 0
        """The environment steps so far. In `learn`, it already counts the one that is given."""
        self.logged: dict[str, list[float]] = {}
        """For each name given to `log`, the count and the total of its values."""
        self._not_saved = {*vars(self), "_not_saved", "psi_network", "episode", *np.ravel(self.unsaved).tolist()} - {
            "rng"
        }

    @abstractmethod
    def build_network(self) -> Any:
        """A new torch module from obs (N, *obs_shape) and z (N, d) to ψ (N, actions, d)."""

    def setup(self) -> None:  # noqa: B027
        """Makes what training needs besides `self.network`, such as an optimiser and a replay buffer."""

    @abstractmethod
    def act(self, obs: np.ndarray) -> int:
        """The action to take in training, for a float32 observation of shape `obs_shape`."""

    @abstractmethod
    def learn(self, transition: Transition) -> None:
        """Is called after every step with what came of the action."""

    @property
    def network(self) -> Any:
        """The module from `build_network`."""
        return self.psi_network.module

    def log(self, **numbers: Any) -> None:
        """Adds to the learning curve. Each point holds the mean of a name's numbers since the point before."""
        for name, value in numbers.items():
            totals = self.logged.get(name) or self.logged.setdefault(checked_curve_name(name), [0, 0.0])
            count, total = (1, value) if type(value) is float else _count_and_total(value)
            totals[0] += count
            totals[1] += total
            if not math.isfinite(total) and name == "loss":
                raise DivergedError(self.steps)

    def diagnostics(self) -> dict[str, float]:
        """Numbers that are measured once for each point of the learning curve. This must change no state."""
        return {}

    def state(self) -> Arrays:
        """What a checkpoint keeps. It finds all attributes by itself, so a subclass seldom needs to override it."""
        return saved_attributes(self._saved())

    def load_state(self, state: Arrays) -> None:
        """Is called after `setup` when a run resumes."""
        saved = self._saved()
        restored = restore_attributes(state, saved)
        for name in saved.keys() - restored.keys():
            delattr(self, name)
        vars(self).update({name: value for name, value in restored.items() if name != "network"})

    def _saved(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in self._not_saved}
        return own if "network" in self._not_saved else {"network": self.network} | own

    def chunked(self) -> Chunked | None:
        return None

    @classmethod
    def training_bytes(cls, env: "EnvInfo", settings: Any) -> int:
        """About how much memory a run needs, so that one which cannot fit is refused at once."""
        return 0

    @classmethod
    def overrides(cls, name: str) -> bool:
        """Whether this method comes from outside the paper's learner, so that no compiled twin stands for it."""
        return getattr(getattr(cls, name), "__module__", "") not in _PAPERS_MODULES

    @classmethod
    def is_papers(cls) -> bool:
        """Whether it is one of the three forms of the paper's USFA, unchanged."""
        return cls.__module__ in _PAPERS_MODULES


def checked_curve_name(name: str) -> str:
    if name in _CURVE_COLUMNS or not (name.isascii() and name.isidentifier()) or len(name) > 100:
        raise UsageError(
            f"an algorithm cannot log {name!r}: use letters, digits and _, and none of {', '.join(_CURVE_COLUMNS)}"
        )
    return name


def _count_and_total(value: Any) -> tuple[int, float]:
    numbers = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value, float)
    return numbers.size, float(numbers.sum())

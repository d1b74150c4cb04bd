"""What a task is in an environment: weights on the features φ, or a goal."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import gymnasium
import numpy as np

from cgpi_ray.envs.tasks import MAX_SOURCES, MAX_TARGETS, Tasks, distinct, source_tasks, target_tasks, task_set
from cgpi_ray.errors import UsageError

_FRAMES_STACKED = 4
_SOURCE_STEPS, _SOURCE_GOAL_EPISODES = 1000, 24


class TaskSpace(ABC):
    """The tasks of one environment, each a vector of `d` numbers."""

    d: int
    exact = True
    """Whether an episode can be replayed from its seed and actions."""

    @abstractmethod
    def sources(self, given: Tasks | None) -> np.ndarray:
        """The training tasks (tasks, d) that the user has named, or else the default ones."""

    @abstractmethod
    def targets(self, given: Tasks | None) -> np.ndarray: ...

    @abstractmethod
    def goals(self, tasks: np.ndarray) -> np.ndarray | None:
        """What `reset` must be told of these tasks, if anything."""

    @abstractmethod
    def reward_weights(self, tasks: np.ndarray) -> np.ndarray:
        """For each task, the weights that turn what `step` returns into its reward."""

    @abstractmethod
    def source_episodes(self, sources: int, horizon: int | None) -> int:
        """About how many episodes on each source make one point of a learning curve."""


@dataclass
class WeightTasks(TaskSpace):
    """A task is a vector w, and its reward is φ·w."""

    d: int

    def sources(self, given: Tasks | None) -> np.ndarray:
        return source_tasks(given, self.d)

    def targets(self, given: Tasks | None) -> np.ndarray:
        return target_tasks(given, self.d)

    def goals(self, tasks: np.ndarray) -> None:
        return None

    def reward_weights(self, tasks: np.ndarray) -> np.ndarray:
        return tasks

    def source_episodes(self, sources: int, horizon: int | None) -> int:
        return _SOURCE_STEPS // (horizon or 100)


class GoalTasks(TaskSpace):
    """A task is a goal g, which `reset` is given. The reward is a scalar, so an agent must learn its features."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._sources, self._targets, self.exact = map(env.get_wrapper_attr, ("source_goals", "target_goals", "exact"))
        self.d = self._sources.shape[1]
        self.stack = _FRAMES_STACKED if len(env.observation_space.shape or ()) == 3 else 1
        """The observations that the network sees at once."""

    def sources(self, given: Tasks | None) -> np.ndarray:
        return self._checked("sources", self._sources if given is None else given, MAX_SOURCES)

    def targets(self, given: Tasks | None) -> np.ndarray:
        return distinct(self._checked("targets", self._targets if given is None else given, MAX_TARGETS))

    def _checked(self, argument: str, given: Tasks, limit: int) -> np.ndarray:
        goals = task_set(argument, given, self.d, limit)
        if np.abs(goals).max() > 1:
            raise UsageError(f"{argument} are goals here, with coordinates from -1 to 1; got {np.abs(goals).max():g}")
        return goals

    def goals(self, tasks: np.ndarray) -> np.ndarray:
        return tasks

    def reward_weights(self, tasks: np.ndarray) -> np.ndarray:
        return np.ones((len(tasks), 1))

    def source_episodes(self, sources: int, horizon: int | None) -> int:
        return _SOURCE_GOAL_EPISODES // sources

"""What the rest of the package knows about an environment, however the user named it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from cgpi_ray.envs.checks import probing
from cgpi_ray.envs.checks.rewards import NoFloorError, RewardChecker, given_box, users_lowest
from cgpi_ray.envs.checks.steps import StepChecker
from cgpi_ray.envs.factory import EnvFactory, layers_of
from cgpi_ray.envs.observations import Observations
from cgpi_ray.envs.seeding import borrowed_generators
from cgpi_ray.envs.spec import EnvLike
from cgpi_ray.envs.task_spaces import TaskSpace, WeightTasks
from cgpi_ray.envs.vector import BuiltIn, GymnasiumVectorEnv, ReplayedVectorEnv, VectorEnv
from cgpi_ray.errors import MisbehaviourError, UsageError, described
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.usercode.identity.format1 import format1_digest

_FINGERPRINT_STEPS, _FINGERPRINT_FRAMES = 1000, 100
_INSTANCES, _ENGINES = 160, 2
_CHOSEN_FOR_GOALS = Hyperparameters(lr=1e-5, replay_size=65_536, batch_size=16, gamma=0.99)
"""The paper's choice for DeepMind Lab."""


class EnvInfo:
    """An environment's spaces, horizon and reward limits, read from one instance. It can travel to workers."""

    def __init__(self, env: EnvLike) -> None:
        self.make = EnvFactory(env)
        try:
            with borrowed_generators(), ExitStack() as instances:
                self._read(self.make.fit(self.make()), instances)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"env {self.make.label} could not be made, reset and stepped: {described(error)}"
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_two_rollouts"}

    def _read(self, probe: Any, instances: ExitStack) -> None:
        instances.callback(probe.close)
        core, layers = probe.unwrapped, list(layers_of(probe))
        self.name, self._settings = self.make.name, self.make.settings
        self.gives_features = self.make.goal_tasks is None
        """Whether its reward is φ. Otherwise its tasks are goals."""
        self.actions = int(probe.action_space.n)
        self.observations = Observations(probe.observation_space, as_given=not self.gives_features)
        self.checker = StepChecker(self.name, self.observations)
        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
        self.horizon: int | None = min(limits, default=None)
        # A user's subclass or wrapper may change what a step does, which native vector stepping would miss.
        self._native = (
            isinstance(core, BuiltIn)
            and type(core).__module__.startswith("cgpi_ray.")
            and all(type(layer) in (TimeLimit, OrderEnforcing) for layer in layers)
        )
        self._has_own_floors = self._native and not self._settings.keys() & {"reward_bounds", "lowest_rewards"}
        packaged = all(type(each).__module__.startswith(("cgpi_ray.", "gymnasium.")) for each in (core, *layers))
        self.is_ours = packaged and self.make.is_by_id
        """Whether it needs none of the user's code."""
        self.instances = _INSTANCES if self.gives_features else _ENGINES
        """How many episodes may be played side by side."""
        self.feature_box: Box | None = None
        """The limits on φ, where they are known."""
        self.tasks: TaskSpace = self.make.goal_tasks or self._read_features(probe, instances)
        self.d = self.tasks.d
        usual = Hyperparameters() if self.gives_features else _CHOSEN_FOR_GOALS
        self.defaults = core.chosen if isinstance(core, BuiltIn) else usual
        """The paper's hyperparameters for it."""

    def _read_features(self, probe: Any, instances: ExitStack) -> WeightTasks:
        self.checker.reset(probe, 0)
        phi = self.checker.step(probe, 0)[1]
        if phi.ndim != 1 or not phi.size:
            raise UsageError(
                f"env {self.name} must give the feature vector φ as its reward, and gave {phi.tolist()}: "
                "supply φ with cgpi_ray.Env(env, features=lambda next_obs, reward: [...])"
            )
        if not self.is_ours:
            other = instances.enter_context(self.make())
            if is_single := other.unwrapped is probe.unwrapped:
                instances.pop_all()
                self.make.keep_open()
            if is_single or probing.share_state(self.checker, probe, other):
                self.instances = 1
        if "reward_bounds" in self._settings:
            self.feature_box = given_box(self._settings["reward_bounds"], len(phi))
        elif probe.has_wrapper_attr("reward_space") and "features" not in self._settings:
            box = probe.get_wrapper_attr("reward_space")
            self.feature_box = box if isinstance(box, Box) and box.shape == phi.shape else None
        return WeightTasks(len(phi))

    def action_number(self, action: Any) -> int | None:
        """An action of the user's as an int, whether it is a tensor or a NumPy number. None if it is no action."""
        with suppress(TypeError, ValueError, RuntimeError):
            (number,) = np.ravel(action.cpu() if hasattr(action, "cpu") else action).tolist()
            if number in range(self.actions):
                return int(number)
        return None

    def _built_in(self) -> BuiltIn:
        core = self.make().unwrapped
        assert isinstance(core, BuiltIn)
        return core

    def vector_env(self) -> VectorEnv:
        if self._native:
            return self._built_in().vector_env()
        return (ReplayedVectorEnv if self.is_doubted else GymnasiumVectorEnv)(self.make, self.checker)

    @property
    def is_doubted(self) -> bool:
        """Whether it is the user's, and its episodes can be played again to check it."""
        return not self.is_ours and self.tasks.exact

    def lowest_rewards(self, sources: np.ndarray) -> np.ndarray:
        """r_min (sources,): the lowest reward that one step can give on each source."""
        if not self.gives_features:
            return np.zeros(len(sources))
        if self._has_own_floors:
            return self._built_in().lowest_rewards(sources)
        return users_lowest(self.name, self.feature_box, self._settings.get("lowest_rewards"), sources)

    def known_lowest_rewards(self, sources: np.ndarray) -> np.ndarray | None:
        try:
            return self.lowest_rewards(sources)
        except NoFloorError:
            return None

    def reward_checker(self, sources: np.ndarray, lowest_rewards: np.ndarray | None) -> RewardChecker | None:
        """None where there is nothing to doubt. A learned reward below its floor is counted in training instead."""
        doubted = self.gives_features and not self._has_own_floors
        return RewardChecker(self.name, sources, lowest_rewards) if doubted else None

    def require_ending(self) -> None:
        if not self.horizon:
            with self._probe() as env:
                if not probing.always_ends(self.checker, env):
                    raise self.endless()

    def require_floors_hold(self, sources: np.ndarray) -> None:
        """On a short random rollout. Training and evaluation go on checking."""
        if check := self.reward_checker(sources, self.lowest_rewards(sources)):
            check(np.zeros(0), self._two_rollouts[0].rewards)

    def endless(self) -> UsageError:
        return MisbehaviourError(
            f"env {self.name} has no time limit, and an episode did not end in {probing.MAX_EPISODE_STEPS:,} steps: "
            "give one with cgpi_ray.Env(env, horizon=200)"
        )

    @cached_property
    def definition(self) -> dict[str, Any]:
        """Its name and arguments, and what it is seen to do. A study adds the identity of its code."""
        fingerprint = self.fingerprint()
        if any(rollout.fingerprint != fingerprint for rollout in self._two_rollouts):
            raise UsageError(
                f"env {self.name} gave two different rollouts from one seed, so its runs could not be resumed: "
                "reset all of its state in reset, and draw its randomness from self.np_random, after "
                "super().reset(seed=seed)"
            )
        definition = self.make.identity | {"horizon": self.horizon}
        if encoding := self.observations.encoding:
            definition["inputs"] = format1_digest(encoding)
        return definition | {"fingerprint": fingerprint}

    def fingerprint(self) -> str:
        return self._rollouts(1)[0].fingerprint

    def episode_digest(self, task: list[float], actions: list[int]) -> str:
        """A hash of what it returns for these actions, from the reset that evaluation's first episode has."""
        with self._probe() as env:
            return probing.episode_digest(self.checker, env, 0, self.tasks.goals(np.array(task)), actions)

    @cached_property
    def _two_rollouts(self) -> list[probing.Rollout]:
        """From one instance, so that state which outlives a reset shows."""
        return self._rollouts(2)

    def _rollouts(self, count: int) -> list[probing.Rollout]:
        steps = _FINGERPRINT_STEPS if self.gives_features else _FINGERPRINT_FRAMES * self.tasks.exact
        with self._probe() as env:
            return [probing.rollout(self.checker, env, steps) for _ in range(count)]

    @contextmanager
    def _probe(self) -> Iterator[gymnasium.Env]:
        with borrowed_generators(), self.make() as env:
            yield env

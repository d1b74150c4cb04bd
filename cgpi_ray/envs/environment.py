"""What the rest of the package knows about an environment, however the user named it."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import FrameStackObservation, OrderEnforcing, PassiveEnvChecker, TimeLimit

from cgpi_ray.envs import probing
from cgpi_ray.envs.adapters import FeatureReward, NumberedActions, action_table
from cgpi_ray.envs.batch import Batch, BuiltIn, GymnasiumBatch
from cgpi_ray.envs.floors import NoFloorError, Watch, given_box, users_lowest
from cgpi_ray.envs.goals import Goals
from cgpi_ray.envs.names import named, self_contained
from cgpi_ray.envs.observations import Observations
from cgpi_ray.envs.recipe import Env, EnvLike
from cgpi_ray.envs.seeding import borrowed_generators, global_state
from cgpi_ray.settings.errors import MisbehaviourError, Settings, UsageError, described
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.lookup import find, is_installed
from cgpi_ray.settings.numbers import Count

_FINGERPRINT_STEPS, _FINGERPRINT_FRAMES = 1000, 100
_INSTANCES, _ENGINES = 160, 2


class _Limit(Settings):
    horizon: Count | None


class Environment:
    """A checked recipe for an environment. It holds no instance, so it can travel to workers."""

    def __init__(self, env: EnvLike) -> None:
        recipe = Env(env)
        self.name, factory = (
            (recipe.env.strip(), named(recipe.env.strip())) if isinstance(recipe.env, str) else ("", recipe.env)
        )
        if isinstance(factory, Env):
            recipe = factory.changed(recipe.settings | recipe.arguments)
            factory = named(recipe.env.strip()) if isinstance(recipe.env, str) else recipe.env
        if not callable(factory):
            raise UsageError(f"env must be a name, a Gymnasium id or a function that makes one; got {factory!r}")
        self._factory, self._settings, self._given = factory, recipe.settings, recipe.arguments
        self._wrappers: list[Callable[[gymnasium.Env], gymnasium.Env]] = []
        self._horizon = _Limit.checked(horizon=self._settings.get("horizon")).horizon
        try:
            with self._probe() as bare:
                self._identify(bare.unwrapped)
                self._read(self._adapted(bare))
        except UsageError:
            raise
        except Exception as error:
            name = self.name or getattr(factory, "__name__", "")
            raise UsageError(f"env {name} could not be made, reset and stepped: {described(error)}") from error

    def make(self, **arguments: Any) -> gymnasium.Env:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")
            env = self._factory(**self._given | arguments)
        if not isinstance(env, gymnasium.Env):
            raise UsageError(f"env must make a gymnasium.Env; it made {env!r}")
        for layer in _layers(env):
            if isinstance(layer.env, PassiveEnvChecker):  # it would warn that the reward is a vector
                layer.env = layer.env.env
            if isinstance(layer, TimeLimit) and self._horizon:
                layer._max_episode_steps = self._horizon
        for wrapper in self._wrappers:
            env = wrapper(env)
        return env

    def _identify(self, core: gymnasium.Env) -> None:
        self._id = core.spec.id if core.spec else type(core).__qualname__
        self._arguments = (core.spec.kwargs if core.spec else _bound_arguments(self._factory)) | self._given
        self.name = self.name or self._id
        self._spec = self_contained(gymnasium.registry[self._id]) if self._id in gymnasium.registry else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_two_rollouts"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A factory may call gymnasium.make with an id that only the user's script has registered."""
        vars(self).update(state)
        if self._spec:
            gymnasium.registry.setdefault(self._id, self._spec)

    def _adapted(self, env: gymnasium.Env) -> gymnasium.Env:
        self.goals = Goals.of(env)
        if features := self._settings.get("features"):
            function = find(features, "features") if isinstance(features, str) else features
            self._wrappers.append(partial(FeatureReward, features=function))
        try:
            table = action_table(env.action_space, self._settings.get("action_grid"))
        except UsageError as error:
            raise UsageError(f"env {self.name}: {error}") from None
        if table is not None:
            self._wrappers.append(partial(NumberedActions, table=table))
        if self._horizon and not any(isinstance(layer, TimeLimit) for layer in _layers(env)):
            self._wrappers.append(partial(TimeLimit, max_episode_steps=self._horizon))
        if self.goals:
            self._wrappers.append(partial(FrameStackObservation, stack_size=self.goals.stack))
        for wrapper in self._wrappers:
            env = wrapper(env)
        return env

    def _read(self, probe: Any) -> None:
        core, layers = probe.unwrapped, list(_layers(probe))
        self.actions = int(probe.action_space.n)
        self.observations = Observations(probe.observation_space, as_given=bool(self.goals))
        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
        self.horizon: int | None = min(limits, default=None)
        # A user's subclass or wrapper may change what a step does, which a native batch would miss.
        self._native = (
            isinstance(core, BuiltIn)
            and type(core).__module__.startswith("cgpi_ray.")
            and all(type(layer) in (TimeLimit, OrderEnforcing, PassiveEnvChecker) for layer in layers)
        )
        self._has_own_floors = self._native and not self._settings.keys() & {"reward_bounds", "lowest_rewards"}
        self._is_packaged = all(
            type(each).__module__.startswith(("cgpi_ray.", "gymnasium.")) for each in (core, *layers)
        )
        if self.goals:
            self.d, self.defaults, self.instances = self.goals.sources.shape[1], Goals.CHOSEN, _ENGINES
            return
        self.defaults = core.chosen if isinstance(core, BuiltIn) else Hyperparameters()

        before = global_state()
        obs, phi = self.observations.array(probe.reset(seed=0)[0]), np.asarray(probe.step(0)[1])
        self.instances = _INSTANCES if global_state() == before else 1
        """How many episodes may be played side by side."""
        if obs.size != self.observations.size:
            raise UsageError(f"env {self.name} gave an observation of shape {obs.shape}: correct its observation_space")
        if phi.ndim != 1 or not phi.size:
            raise UsageError(
                f"env {self.name} must give the feature vector φ as its reward, and gave {phi.tolist()}: "
                "supply φ with cgpi_ray.Env(env, features=lambda next_obs, reward: [...])"
            )
        self.d, self._box = len(phi), None
        if "reward_bounds" in self._settings:
            self._box = given_box(self._settings["reward_bounds"], self.d)
        elif probe.has_wrapper_attr("reward_space") and "features" not in self._settings:
            box = probe.get_wrapper_attr("reward_space")
            self._box = box if isinstance(box, Box) and box.shape == (self.d,) else None

    @property
    def is_ours(self) -> bool:
        """Whether it needs none of the user's code."""
        by_id = getattr(self._factory, "func", None) is gymnasium.make
        return self._is_packaged and by_id and "features" not in self._settings

    def _built_in(self) -> BuiltIn:
        core = self.make().unwrapped
        assert isinstance(core, BuiltIn)
        return core

    def make_for_rendering(self) -> gymnasium.Env:
        env = self.make()
        if env.render_mode != "rgb_array" and "rgb_array" in env.metadata.get("render_modes", []):
            env.close()
            try:
                env = self.make(render_mode="rgb_array")
            except TypeError:  # a factory without that argument
                env = self.make()
                env.unwrapped.render_mode = "rgb_array"
        if env.render_mode != "rgb_array":
            raise UsageError(f"env {self.name} cannot be drawn: it needs render_mode='rgb_array'")
        return env

    def batch(self) -> Batch:
        return self._built_in().batch() if self._native else GymnasiumBatch(self.make, self.observations.array)

    def lowest_rewards(self, sources: np.ndarray) -> np.ndarray:
        """r_min (sources,): the lowest reward that one step can give on each source."""
        if self.goals:
            return np.zeros(len(sources))
        if self._has_own_floors:
            return self._built_in().lowest_rewards(sources)
        return users_lowest(self.name, self._box, self._settings.get("lowest_rewards"), sources)

    def known_lowest_rewards(self, sources: np.ndarray) -> np.ndarray | None:
        try:
            return self.lowest_rewards(sources)
        except NoFloorError:
            return None

    def watch(self, sources: np.ndarray, lowest_rewards: np.ndarray | None) -> Watch | None:
        """None where there is nothing to doubt. A learned reward below its floor is counted in training instead."""
        return None if self.goals or self._has_own_floors else Watch(self.name, sources, lowest_rewards)

    def require_ending(self) -> None:
        if not self.horizon:
            with self._probe() as env:
                if not probing.always_ends(env):
                    raise self.endless()

    def require_floors_hold(self, sources: np.ndarray) -> None:
        """On a short random rollout. Training and evaluation go on watching."""
        if watch := self.watch(sources, self.lowest_rewards(sources)):
            watch(np.zeros(0), self._two_rollouts[0].rewards)

    def endless(self) -> UsageError:
        return MisbehaviourError(
            f"env {self.name} has no time limit, and an episode did not end in {probing.MAX_EPISODE_STEPS:,} steps: "
            "give one with cgpi_ray.Env(env, horizon=200)"
        )

    @cached_property
    def definition(self) -> dict[str, Any]:
        """What makes two environments the same. Editing rewards changes it; editing a comment does not."""
        fingerprint = self.fingerprint()
        if any(rollout.fingerprint != fingerprint for rollout in self._two_rollouts):
            raise UsageError(
                f"env {self.name} gave two different rollouts from one seed, so its runs could not be resumed: "
                "reset all of its state in reset, and draw its randomness from self.np_random, after "
                "super().reset(seed=seed)"
            )
        definition = {"id": self._id, "arguments": _plain(self._arguments), "horizon": self.horizon}
        if encoding := self.observations.encoding:
            definition["inputs"] = hashlib.sha256(b"".join(map(bytes, encoding.values()))).hexdigest()[:16]
        return definition | {"fingerprint": fingerprint}

    def fingerprint(self) -> str:
        return self._rollouts(1)[0].fingerprint

    @cached_property
    def _two_rollouts(self) -> list[probing.Rollout]:
        """From one instance, so that state which outlives a reset shows."""
        return self._rollouts(2)

    def _rollouts(self, count: int) -> list[probing.Rollout]:
        steps = _FINGERPRINT_FRAMES * self.goals.exact if self.goals else _FINGERPRINT_STEPS
        with self._probe() as env:
            return [probing.rollout(self.name, env, self.observations, steps) for _ in range(count)]

    @contextmanager
    def _probe(self) -> Iterator[gymnasium.Env]:
        with borrowed_generators(), self.make() as env:
            yield env


def _layers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _bound_arguments(factory: Callable[..., gymnasium.Env]) -> dict[str, Any]:
    if not isinstance(factory, partial):
        return {}
    return {str(position): value for position, value in enumerate(factory.args)} | factory.keywords


def _plain(value: Any) -> Any:
    """JSON data. Other objects count by name only, as their repr may hold an address; the rollout sees the rest."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str) and is_installed(value):
        return Path(value).name  # a package's data file, which moves with the virtual environment
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)

"""Makes instances of an environment, wrapped so that actions are numbers and the reward is φ."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import FrameStackObservation, PassiveEnvChecker, TimeLimit

from cgpi_ray.envs.adapters import FeatureReward, KeptOpen, NumberedActions, action_table
from cgpi_ray.envs.mujoco_log import redirecting_mujoco_warnings
from cgpi_ray.envs.names import named, self_contained
from cgpi_ray.envs.spec import SETTINGS, Env, EnvLike
from cgpi_ray.envs.task_spaces import GoalTasks
from cgpi_ray.errors import UsageError, require_accepted
from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.numbers import Count
from cgpi_ray.usercode.identity.format1 import format1_digest
from cgpi_ray.usercode.identity.instances import code_held_by
from cgpi_ray.usercode.lookup import find, is_installed


class _Limit(Settings):
    horizon: Count | None


class EnvFactory:
    """A callable that makes instances of one environment. It holds none, so it can travel to workers."""

    def __init__(self, env: EnvLike) -> None:
        described = Env(env)
        self.name = described.env.strip() if isinstance(described.env, str) else ""
        factory = named(self.name) if isinstance(described.env, str) else described.env
        if isinstance(factory, Env):
            described = Env(factory, **described.settings | described.arguments)
            factory = named(described.env.strip()) if isinstance(described.env, str) else described.env
        if not callable(factory):
            raise UsageError(f"env must be a name, a Gymnasium id or a function that makes one; got {factory!r}")
        self.label = self.name or getattr(factory, "__name__", "")
        """For errors, until an instance gives the name."""
        by_id = getattr(factory, "func", None) is gymnasium.make
        constructor = getattr(next(iter(getattr(factory, "args", ())), None), "entry_point", None) if by_id else factory
        if callable(constructor):
            require_accepted("env", constructor, described.arguments, also=SETTINGS)
        self.is_by_id = by_id and "features" not in described.settings
        self._factory, self.settings, self._arguments = factory, described.settings, described.arguments
        self._horizon = _Limit.checked(horizon=self.settings.get("horizon")).horizon
        self._wrappers: list[Callable[[gymnasium.Env], gymnasium.Env]] = []
        self._spec: Any = None
        features = self.settings.get("features")
        self._features = find(features, "features") if isinstance(features, str) else features
        self._made_of: dict[str, Any] = {}

    @property
    def code(self) -> dict[str, Any]:
        """All that decides what an instance does, by name. `fit` adds what only an instance shows."""
        factory: Any = self._factory.func if isinstance(self._factory, partial) else self._factory
        bound = _bound_arguments(self._factory)
        if factory is gymnasium.make and isinstance(spec := bound.get("0"), EnvSpec):
            factory, bound = spec.entry_point, spec.kwargs | {name: bound[name] for name in bound.keys() - {"0"}}
        arguments = {f"the argument {name}": value for name, value in sorted((bound | self._arguments).items())}
        return {"its code": factory, "features": self._features} | arguments | self._made_of

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made_of": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A factory may call gymnasium.make with an id that only the user's script has registered."""
        vars(self).update(state)
        if self._spec:
            gymnasium.registry.setdefault(self._spec.id, self._spec)

    def __call__(self, **arguments: Any) -> gymnasium.Env:
        with warnings.catch_warnings(), redirecting_mujoco_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")
            env = self._factory(**self._arguments | arguments)
        if not isinstance(env, gymnasium.Env):
            raise UsageError(f"env must make a gymnasium.Env; it made {env!r}")
        for layer in layers_of(env):
            if isinstance(layer.env, PassiveEnvChecker):  # it would warn that the reward is a vector
                layer.env = layer.env.env
            if isinstance(layer, TimeLimit) and self._horizon:
                layer._max_episode_steps = self._horizon
        return self._wrapped(env)

    def _wrapped(self, env: gymnasium.Env) -> gymnasium.Env:
        for wrapper in self._wrappers:
            env = wrapper(env)
        return env

    def fit(self, first: gymnasium.Env) -> gymnasium.Env:
        """Chooses the wrappers from the first instance, and puts them on it."""
        spec = first.unwrapped.spec
        given = (spec.kwargs if spec else _bound_arguments(self._factory)) | self._arguments
        self.identity = {"id": spec.id if spec else type(first.unwrapped).__qualname__, "arguments": _plain(given)}
        self.name = self.name or self.identity["id"]
        self.goal_tasks = GoalTasks(first) if first.has_wrapper_attr("source_goals") else None
        if spec and spec.id in gymnasium.registry:
            self._spec = self_contained(gymnasium.registry[spec.id])
        self._made_of = {"its classes": [type(each) for each in (*layers_of(first), first.unwrapped)]}
        self._made_of["its parts"] = code_held_by(first)
        if self._spec:
            wrappers = [(each.entry_point, each.kwargs) for each in self._spec.additional_wrappers]
            self._made_of["its registration"] = [self._spec.entry_point, self._spec.kwargs, wrappers]
        if self._features:
            self._wrappers.append(partial(FeatureReward, features=self._features))
        try:
            table = action_table(first.action_space, self.settings.get("action_grid"))
        except UsageError as error:
            raise UsageError(f"env {self.name}: {error}") from None
        if table is not None:
            self._wrappers.append(partial(NumberedActions, table=table))
            self.identity["actions"] = format1_digest(table)
        if self._horizon and not any(isinstance(layer, TimeLimit) for layer in layers_of(first)):
            self._wrappers.append(partial(TimeLimit, max_episode_steps=self._horizon))
        if self.goal_tasks:
            self._wrappers.append(partial(FrameStackObservation, stack_size=self.goal_tasks.stack))
        return self._wrapped(first)

    def keep_open(self) -> None:
        """For a factory that returns one instance every time."""
        self._wrappers.append(KeptOpen)

    def for_rendering(self) -> gymnasium.Env:
        env = self()
        if env.render_mode != "rgb_array" and "rgb_array" in env.metadata.get("render_modes", []):
            env.close()
            try:
                env = self(render_mode="rgb_array")
            except TypeError:  # a factory without that argument
                env = self()
                env.unwrapped.render_mode = "rgb_array"
        if env.render_mode != "rgb_array":
            raise UsageError(
                f"env {self.name} cannot be drawn: it needs render(), and 'rgb_array' in metadata['render_modes']"
            )
        return env


def layers_of(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _bound_arguments(factory: Callable[..., gymnasium.Env]) -> dict[str, Any]:
    if not isinstance(factory, partial):
        return {}
    return {str(position): value for position, value in enumerate(factory.args)} | factory.keywords


def _plain(value: Any) -> Any:
    """JSON data. Other objects are only named here; the environment's identity has their content."""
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

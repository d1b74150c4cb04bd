"""What the rest of the package knows about an environment, however the user named it."""

import dataclasses
import hashlib
import importlib
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from cgpi_ray.envs.batch import Batch, BuiltIn, GymnasiumBatch, lowest_in_box
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters

EnvLike = str | Callable[[], gymnasium.Env]

_FINGERPRINT_STEPS, _FINGERPRINT_EPISODE = 1000, 100


class Environment:
    """A checked recipe for an environment. It holds no instance, so it can travel to workers."""

    def __init__(self, env: EnvLike) -> None:
        if isinstance(env, str):
            self.name, self.make = env.strip(), _named_factory(env.strip())
        elif callable(env):
            self.name, self.make = "", env
        else:
            raise UsageError(f"env must be a name, a Gymnasium id or a function that makes one; got {env!r}")
        probe = self.make()
        if not isinstance(probe, gymnasium.Env):
            raise UsageError(f"env must make a gymnasium.Env; it made {probe!r}")
        with probe:
            self._read(probe)

    def _read(self, probe: gymnasium.Env) -> None:
        core, layers = probe.unwrapped, list(_wrappers(probe))
        self._id = core.spec.id if core.spec else type(core).__qualname__
        self._arguments = core.spec.kwargs if core.spec else _bound_arguments(self.make)
        self.name = self.name or self._id

        actions, observations = probe.action_space, probe.observation_space
        if not isinstance(actions, Discrete) or actions.start != 0:
            raise UsageError(f"env {self.name} needs Discrete actions that count from 0; it has {actions}")
        if not isinstance(observations, Box):
            raise UsageError(f"env {self.name} needs Box observations; wrap it in FlattenObservation")
        self.actions, self.obs_shape = int(actions.n), observations.shape
        self.obs_size = int(np.prod(self.obs_shape))

        probe.reset(seed=0)
        phi = np.asarray(probe.step(0)[1])
        if phi.ndim != 1:
            raise UsageError(f"env {self.name} must return the feature vector φ as its reward; it returned {phi!r}")
        self.d = len(phi)
        self._features = probe.get_wrapper_attr("reward_space") if probe.has_wrapper_attr("reward_space") else None

        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
        self.horizon: int | None = min(limits, default=None)
        self.defaults = core.chosen if isinstance(core, BuiltIn) else Hyperparameters()
        # A user's subclass or wrapper may change what a step does, which a native batch would miss.
        self._native = (
            isinstance(core, BuiltIn)
            and type(core).__module__.startswith("cgpi_ray.")
            and all(type(layer) in (TimeLimit, OrderEnforcing, PassiveEnvChecker) for layer in layers)
        )

    @property
    def is_ours(self) -> bool:
        """Whether it needs none of the user's code."""
        return self._native and getattr(self.make, "func", None) is gymnasium.make

    def _built_in(self) -> BuiltIn:
        core = self.make().unwrapped
        assert isinstance(core, BuiltIn)
        return core

    def make_for_rendering(self) -> gymnasium.Env:
        env = self.make()
        if env.render_mode != "rgb_array" and "rgb_array" in env.metadata.get("render_modes", []) and env.spec:
            env.close()
            env = gymnasium.make(env.spec, render_mode="rgb_array")
        if env.render_mode != "rgb_array":
            raise UsageError(f"env {self.name} cannot be drawn: it needs render_mode='rgb_array'")
        return env

    def batch(self) -> Batch:
        return self._built_in().batch() if self._native else GymnasiumBatch(self.make, self.d)

    def lowest_rewards(self, sources: np.ndarray) -> np.ndarray:
        """r_min (sources,): the lowest reward that one step can give on each source."""
        if self._native:
            return self._built_in().lowest_rewards(sources)
        if isinstance(self._features, Box) and self._features.shape == (self.d,):
            # An episode that terminates is worth 0 from then on, and any user's environment may.
            lowest = np.minimum(lowest_in_box(self._features, sources), 0)
            if np.isfinite(lowest).all():
                return lowest
        raise UsageError(
            f"the upper bound needs finite limits on φ: give env {self.name} "
            f"`reward_space = gymnasium.spaces.Box(low, high, ({self.d},))`"
        )

    @cached_property
    def definition(self) -> dict[str, Any]:
        """What makes two environments the same. Editing rewards changes it; editing a comment does not."""
        fingerprint = self.fingerprint()
        if fingerprint != self.fingerprint():
            raise UsageError(
                f"env {self.name} gave two different rollouts from one seed, so its runs could not be resumed: "
                "draw all of its randomness from self.np_random, after super().reset(seed=seed)"
            )
        return {
            "id": self._id,
            "arguments": _plain(self._arguments),
            "horizon": self.horizon,
            "fingerprint": fingerprint,
        }

    def fingerprint(self) -> str:
        """A hash of a short seeded rollout, in float32 so that the last bits of a simulator do not count."""
        digest = hashlib.sha256(repr((self.actions, self.obs_shape)).encode())
        # RandomState's stream, unlike Generator's, is frozen across NumPy versions.
        actions = np.random.RandomState(0).randint(self.actions, size=_FINGERPRINT_STEPS)
        with self.make() as env:
            ended = True
            for step, action in enumerate(actions.tolist()):
                if ended or step % _FINGERPRINT_EPISODE == 0:
                    digest.update(np.asarray(env.reset(seed=step)[0], np.float32).tobytes())
                obs, phi, terminated, truncated, _ = env.step(action)
                seen = np.concatenate(
                    [np.ravel(obs), np.ravel(np.asarray(phi)), [terminated, truncated]], dtype=np.float32
                )
                if not np.isfinite(seen).all():
                    raise UsageError(f"env {self.name} returned NaN or infinity in an observation or in φ")
                digest.update(seen.tobytes())
                ended = terminated or truncated
        return digest.hexdigest()[:16]


def _named_factory(name: str) -> Callable[[], gymnasium.Env]:
    module, _, env_id = name.rpartition(":")
    arguments: dict[str, Any] = {}
    if env_id.lower() == "reacher":
        env_id = "cgpi_ray/Reacher-v0"
    elif scavenger := re.fullmatch(r"scavenger-(\d+)", env_id.lower()):
        env_id, arguments = "cgpi_ray/Scavenger-v0", {"d": int(scavenger[1])}
    try:
        if module and callable(factory := getattr(importlib.import_module(module), env_id, None)):
            return factory
        spec = gymnasium.spec(env_id)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise UsageError(
            f"env {name!r} is not 'reacher', 'scavenger-D' (as in 'scavenger-4') or a Gymnasium id: {error}"
        ) from None
    return partial(gymnasium.make, _self_contained(spec), disable_env_checker=True, **arguments)


def _self_contained(spec: EnvSpec) -> EnvSpec:
    """Workers have neither the driver's registry nor its __main__, so the spec carries the class itself."""
    if isinstance(spec.entry_point, str):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _wrappers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _bound_arguments(factory: Callable[[], gymnasium.Env]) -> dict[str, Any]:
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
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)

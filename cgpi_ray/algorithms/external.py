"""`External`: an agent from another library, and the environment on which it is trained."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from cgpi_ray.algorithms.randomness import Stream, episode_seed, generator
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.seeding import borrowed_generators, seed_globals
from cgpi_ray.errors import MisbehaviourError, UsageError
from cgpi_ray.heartbeat import HEARTBEAT

Policy = Callable[[Any, np.ndarray], Any]


@dataclass(frozen=True)
class External:
    """An agent that trains itself: `train(env, seed, steps)` returns `policy(obs, w)`, which returns an action.

    Further keywords of `train` are its settings, and can be axes of a sweep.
    """

    train: Callable[..., Policy]

    def setting_names(self) -> list[str]:
        try:
            signature = inspect.signature(self.train)
            signature.bind_partial(None, 0, 0)
        except (TypeError, ValueError):
            raise UsageError(
                f"External needs a function of (env, seed, steps) that returns policy(obs, w); got {self.train!r}"
            ) from None
        parameters = list(signature.parameters.values())[3:]
        return [each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]

    def trained(
        self, env: EnvInfo, sources: np.ndarray, seed: int, steps: int, settings: Mapping[str, Any]
    ) -> tuple[Policy, int]:
        """The policy, and the environment steps that it took."""
        from cgpi_ray.algorithms.networks.modules import steady_torch

        with steady_torch(), borrowed_generators(), TrainingEnv(env, sources, seed) as world:
            seed_globals(int(generator(seed, Stream.GLOBALS).integers(2**31)))
            world.action_space.seed(seed)
            policy = self.train(world, seed, steps, **settings)
        if not callable(policy):
            raise MisbehaviourError(f"an External's function must return policy(obs, w); it returned {policy!r:.80}")
        return policy, world.steps


class TrainingEnv(gymnasium.Env):
    """The environment as an MO-Gymnasium one: its reward is φ, and its actions are numbered.

    It picks its own reset seeds, so that no agent trains on the episodes that it is evaluated on.
    """

    def __init__(self, info: EnvInfo, sources: np.ndarray, seed: int) -> None:
        self._env, self._seed, self._episodes = info.make(), seed, 0
        self.observation_space, self.action_space = self._env.observation_space, self._env.action_space
        self.reward_space = info.feature_box or gymnasium.spaces.Box(-np.inf, np.inf, (info.d,), np.float32)
        self.reward_dim, self.sources, self.steps = info.d, sources, 0
        self.spec = gymnasium.envs.registration.EnvSpec(info.make.identity["id"].replace("<locals>.", ""))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._episodes += 1
        return self._env.reset(seed=episode_seed(self._seed, self._episodes - 1))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.steps += 1
        HEARTBEAT.steps += 1
        obs, phi, terminated, truncated, info = self._env.step(int(action))
        return obs, np.array(phi, np.float32), terminated, truncated, info

    def close(self) -> None:
        self._env.close()

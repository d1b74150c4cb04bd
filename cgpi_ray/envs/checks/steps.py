"""Resetting and stepping an environment, with a check of the form of all that it returns."""

from typing import Any

import gymnasium
import numpy as np

from cgpi_ray.envs.observations import Observations
from cgpi_ray.envs.seeding import seeded_reset
from cgpi_ray.errors import MisbehaviourError, described
from cgpi_ray.heartbeat import HEARTBEAT

_STEP = "(observation, φ, terminated, truncated, info)"


class StepChecker:
    """NumPy would broadcast a wrong shape in silence. The first observation and reward set the shapes for all."""

    def __init__(self, name: str, observations: Observations) -> None:
        self.name, self.observations = name, observations
        self._obs_shape: tuple[int, ...] | None = None
        self._reward_shape: tuple[int, ...] | None = None

    def reset(self, env: gymnasium.Env, seed: int, goal: np.ndarray | None = None) -> np.ndarray:
        result = seeded_reset(env, seed, goal)
        if not isinstance(result, tuple | list) or len(result) != 2 or not isinstance(result[1], dict | None):
            raise self._mistake(f"must return (observation, info) from reset; it returned {_sketch(result)}")
        return self._observation(result[0], "reset")

    def step(self, env: gymnasium.Env, action: int) -> tuple[np.ndarray, np.ndarray, bool, bool]:
        """Copies of the observation and the reward, then terminated and truncated."""
        HEARTBEAT.steps += 1
        try:
            obs, reward, terminated, truncated, _ = env.step(action)
        except (TypeError, ValueError) as error:
            if "unpack" not in str(error):  # a wrapper may be the first to take the values apart
                raise
            raise self._mistake(f"must return five values from step, {_STEP}: {described(error)}") from error
        try:
            phi = np.array(reward, float)
        except (TypeError, ValueError):
            raise self._mistake(f"returned a reward that is not numbers: {_sketch(reward)}") from None
        if phi.shape != self._reward_shape:
            if self._reward_shape is not None:
                raise self._mistake(
                    f"returned the reward {_sketch(reward)} of shape {phi.shape}, where earlier ones had shape "
                    f"{self._reward_shape}: return the whole of φ on every step"
                )
            self._reward_shape = phi.shape
        try:
            terminated, truncated = bool(terminated), bool(truncated)
        except ValueError:
            raise self._mistake(f"must return one boolean each for terminated and truncated, in {_STEP}") from None
        return self._observation(obs, "step"), phi, terminated, truncated

    def _observation(self, obs: Any, method: str) -> np.ndarray:
        if obs is None:
            raise self._mistake(f"returned None from {method} in place of an observation")
        try:
            array = self.observations.array(obs)
        except (TypeError, ValueError, LookupError) as error:
            raise self._mistake(
                f"returned an observation from {method} that does not fit {self.observations.space}: {error!r}"
            ) from None
        if array.shape == self._obs_shape:
            return array
        if self._obs_shape is None and array.size == self.observations.size:
            self._obs_shape = array.shape
        wanted = self.observations.shape if self._obs_shape is None else self._obs_shape
        if array.squeeze().shape != tuple(side for side in wanted if side != 1):
            raise self._mistake(
                f"returned an observation of shape {array.shape} from {method}, in place of {wanted}: "
                "give every observation the shape of its observation_space"
            )
        return array.reshape(wanted)

    def _mistake(self, text: str) -> MisbehaviourError:
        return MisbehaviourError(f"env {self.name} {text}")


def _sketch(value: Any) -> str:
    return " ".join(repr(value).split())[:80]

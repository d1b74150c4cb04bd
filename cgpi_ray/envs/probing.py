"""What short rollouts tell about an environment."""

import hashlib
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from cgpi_ray.envs.floors import not_finite
from cgpi_ray.envs.observations import Observations
from cgpi_ray.envs.seeding import seeded_reset

MAX_EPISODE_STEPS = 10_000
"""Of an environment without a horizon."""
_EPISODE, _STUBBORN_ACTIONS = 100, 8


class Rollout(NamedTuple):
    fingerprint: str
    """A hash of all that was seen, in float32 so that the last bits of a simulator do not count."""
    rewards: np.ndarray
    """(steps, d)"""


def rollout(name: str, env: gymnasium.Env, observations: Observations, steps: int) -> Rollout:
    """Of seeded random play."""
    digest, ended, rewards = hashlib.sha256(repr((_count(env), observations.shape)).encode()), True, []
    for step, action in enumerate(_random_actions(env, steps)):
        if ended or step % _EPISODE == 0:
            if not np.isfinite(first := observations.array(seeded_reset(env, step)).ravel()).all():
                raise not_finite(name, first)
            digest.update(first.tobytes())
        obs, phi, terminated, truncated, _ = env.step(action)
        flat = observations.array(obs).ravel()
        rewards.append(np.array(phi, float, ndmin=1))
        seen = np.concatenate([flat, rewards[-1], [terminated, truncated]], dtype=np.float32)
        if not np.isfinite(seen).all():
            raise not_finite(name, flat)
        digest.update(seen.tobytes())
        ended = terminated or truncated
    return Rollout(digest.hexdigest()[:16], np.array(rewards))


def always_ends(env: gymnasium.Env) -> bool:
    """Under random play, and under one repeated action, which is how an untrained agent plays."""
    repeated = ([action] * MAX_EPISODE_STEPS for action in range(min(_count(env), _STUBBORN_ACTIONS)))
    for actions in (*repeated, _random_actions(env, MAX_EPISODE_STEPS)):
        seeded_reset(env, 0)
        if not any(any(env.step(action)[2:4]) for action in actions):
            return False
    return True


def _count(env: Any) -> int:
    return int(env.action_space.n)


def _random_actions(env: gymnasium.Env, steps: int) -> list[int]:
    # RandomState's stream, unlike Generator's, is frozen across NumPy versions.
    return np.random.RandomState(0).randint(_count(env), size=steps).tolist()

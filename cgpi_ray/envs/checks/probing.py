"""What short rollouts tell about an environment."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from cgpi_ray.envs.checks.rewards import not_finite
from cgpi_ray.envs.checks.steps import StepChecker
from cgpi_ray.envs.seeding import global_state

MAX_EPISODE_STEPS = 10_000
"""Of an environment without a horizon."""
_EPISODE, _STUBBORN_ACTIONS, _INTERLEAVED_STEPS = 100, 8, 16


class Rollout(NamedTuple):
    fingerprint: str
    """A hash of all that was seen, in float32 so that the last bits of a simulator do not count."""
    rewards: np.ndarray
    """(steps, d)"""


def rollout(checker: StepChecker, env: gymnasium.Env, steps: int) -> Rollout:
    """Of seeded random play."""
    digest, ended, rewards = hashlib.sha256(repr((_count(env), checker.observations.shape)).encode()), True, []
    for step, action in enumerate(_random_actions(env, steps)):
        if ended or step % _EPISODE == 0:
            if not np.isfinite(first := checker.reset(env, step).ravel()).all():
                raise not_finite(checker.name, first)
            digest.update(first.tobytes())
        obs, phi, terminated, truncated = checker.step(env, action)
        rewards.append(phi.ravel())
        if not np.isfinite(seen := _in_one_row(obs, phi, terminated, truncated)).all():
            raise not_finite(checker.name, obs.ravel())
        digest.update(seen.tobytes())
        ended = terminated or truncated
    return Rollout(digest.hexdigest()[:16], np.array(rewards))


def episode_digest(
    checker: StepChecker, env: gymnasium.Env, seed: int, goal: np.ndarray | None, actions: Iterable[int]
) -> str:
    """A hash, like a fingerprint, of one episode with these actions."""
    digest = hashlib.sha256(checker.reset(env, seed, goal).tobytes())
    for action in actions:
        obs, phi, terminated, truncated = checker.step(env, action)
        digest.update(_in_one_row(obs, phi, terminated, truncated).tobytes())
        if terminated or truncated:
            break
    return digest.hexdigest()[:16]


def _in_one_row(obs: np.ndarray, phi: np.ndarray, terminated: bool, truncated: bool) -> np.ndarray:
    return np.concatenate([obs.ravel(), phi.ravel(), [terminated, truncated]], dtype=np.float32)


def share_state(checker: StepChecker, env: gymnasium.Env, other: gymnasium.Env) -> bool:
    """Whether an episode goes another way when a second instance is played between its steps."""
    actions = _random_actions(env, _INTERLEAVED_STEPS)

    def interleaved() -> Iterable[int]:
        checker.reset(other, _EPISODE)
        for action, another in zip(actions, reversed(actions), strict=True):
            if any(checker.step(other, another)[2:]):
                checker.reset(other, 2 * _EPISODE)
            yield action

    checker.reset(env, 0)
    before = global_state()
    checker.step(env, actions[0])
    if global_state() != before:
        return True
    alone = episode_digest(checker, env, 0, None, actions)
    try:
        return episode_digest(checker, env, 0, None, interleaved()) != alone
    except Exception:  # such as a step past the end of the episode that the other one ended
        return True


def always_ends(checker: StepChecker, env: gymnasium.Env) -> bool:
    """Under random play, and under one repeated action, which is how an untrained agent plays."""
    repeated = ([action] * MAX_EPISODE_STEPS for action in range(min(_count(env), _STUBBORN_ACTIONS)))
    for actions in (*repeated, _random_actions(env, MAX_EPISODE_STEPS)):
        checker.reset(env, 0)
        if not any(any(checker.step(env, action)[2:]) for action in actions):
            return False
    return True


def _count(env: Any) -> int:
    return int(env.action_space.n)


def _random_actions(env: gymnasium.Env, steps: int) -> list[int]:
    # RandomState's stream, unlike Generator's, is frozen across NumPy versions.
    return np.random.RandomState(0).randint(_count(env), size=steps).tolist()

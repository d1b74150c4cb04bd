"""What short rollouts tell about an environment."""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from cgpi_ray.envs.floors import not_finite

MAX_EPISODE_STEPS = 10_000
"""Of an environment without a horizon."""
_EPISODE, _STUBBORN_ACTIONS = 100, 8


def fingerprint(name: str, env: gymnasium.Env, array: Callable[[Any], np.ndarray], shape: tuple, steps: int) -> str:
    """A hash of a seeded rollout, in float32 so that the last bits of a simulator do not count."""
    digest, ended = hashlib.sha256(repr((_count(env), shape)).encode()), True
    for step, action in enumerate(_random_actions(env, steps)):
        if ended or step % _EPISODE == 0:
            if not np.isfinite(first := array(env.reset(seed=step)[0])).all():
                raise not_finite(name, first.ravel())
            digest.update(first.tobytes())
        obs, phi, terminated, truncated, _ = env.step(action)
        flat = array(obs).ravel()
        seen = np.concatenate([flat, np.ravel(np.asarray(phi)), [terminated, truncated]], dtype=np.float32)
        if not np.isfinite(seen).all():
            raise not_finite(name, flat)
        digest.update(seen.tobytes())
        ended = terminated or truncated
    return digest.hexdigest()[:16]


def some_features(env: gymnasium.Env, steps: int) -> np.ndarray:
    """φ (steps, d) under random play."""
    features, ended = [], True
    for step, action in enumerate(_random_actions(env, steps)):
        if ended:
            env.reset(seed=step)
        _, phi, terminated, truncated, _ = env.step(action)
        features.append(np.array(phi, float))
        ended = terminated or truncated
    return np.array(features)


def always_ends(env: gymnasium.Env) -> bool:
    """Under random play, and under one repeated action, which is how an untrained agent plays."""
    repeated = ([action] * MAX_EPISODE_STEPS for action in range(min(_count(env), _STUBBORN_ACTIONS)))
    for actions in (*repeated, _random_actions(env, MAX_EPISODE_STEPS)):
        env.reset(seed=0)
        if not any(any(env.step(action)[2:4]) for action in actions):
            return False
    return True


def _count(env: Any) -> int:
    return int(env.action_space.n)


def _random_actions(env: gymnasium.Env, steps: int) -> list[int]:
    # RandomState's stream, unlike Generator's, is frozen across NumPy versions.
    return np.random.RandomState(0).randint(_count(env), size=steps).tolist()


def global_randomness() -> tuple[Any, ...]:
    name, keys, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), (name, list(keys), *rest)


@contextmanager
def keeping_global_randomness() -> Iterator[None]:
    """An environment may seed and use the global generators, and then another instance would disturb its episode."""
    python, numpy = global_randomness()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002

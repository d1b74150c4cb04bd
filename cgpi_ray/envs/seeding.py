"""Some environments draw from Python's, NumPy's or torch's global generator. Seeding those makes them repeatable."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

State = tuple[Any, Any, bytes | None]


def _torch_generator() -> Any:
    """None until torch is loaded, as only then can anything draw from it."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if generator := _torch_generator():
        generator.manual_seed(seed)


def seeded_reset(env: gymnasium.Env, seed: int, goal: np.ndarray | None = None) -> Any:
    """What `env.reset` returns. Call it inside `borrowed_generators`."""
    generator = _torch_generator()
    seed_globals(seed)
    result = env.reset(seed=seed) if goal is None else env.reset(seed=seed, options={"goal": goal})
    return result if generator is _torch_generator() else seeded_reset(env, seed, goal)  # this reset loaded torch


def global_state() -> State:
    name, keys, *rest = np.random.get_state()  # noqa: NPY002
    generator = _torch_generator()
    torch_state = generator and generator.get_state().numpy().tobytes()
    return random.getstate(), (name, np.asarray(keys).tolist(), *rest), torch_state


def set_global_state(state: State) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002
    if state[2]:
        _torch_generator().set_state(sys.modules["torch"].from_numpy(np.frombuffer(state[2], np.uint8).copy()))


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """Leaves the global generators as it found them."""
    state = global_state()
    try:
        yield
    finally:
        set_global_state(state)

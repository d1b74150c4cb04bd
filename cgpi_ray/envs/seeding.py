"""Some environments draw from Python's or NumPy's global generator. Seeding those too makes them repeatable."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

State = tuple[Any, Any]


def seeded_reset(env: gymnasium.Env, seed: int, goal: np.ndarray | None = None) -> Any:
    """The first observation. Call it inside `borrowed_generators`."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    return (env.reset(seed=seed) if goal is None else env.reset(seed=seed, options={"goal": goal}))[0]


def global_state() -> State:
    name, keys, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), (name, np.asarray(keys).tolist(), *rest)


def set_global_state(state: State) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """Leaves the global generators as it found them."""
    state = global_state()
    try:
        yield
    finally:
        set_global_state(state)

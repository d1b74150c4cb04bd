"""Every random number of a run, as a function of its seed and step. A checkpoint needs no generator state."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cgpi_ray.settings.hyperparameters import Hyperparameters

BLOCK_STEPS = 256
"""Steps drawn at once, because a NumPy call costs more than the numbers it draws."""


class Stream(IntEnum):
    WEIGHTS = 0
    STEPS = 1
    EPISODES = 2
    CONSTRAINT = 3
    GOALS = 4
    RANDOM_PLAY = 5


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, index)))


def episode_seed(seed: int, episode: int) -> int:
    """A training episode's reset seed. Evaluation keeps the seeds below 2^20 to itself."""
    return int(generator(seed, Stream.EPISODES, episode).integers(2**20, 2**31))


def episode_source(seed: int, episode: int, sources: int) -> int:
    """Where rewards are sparse, one source holds for a whole episode."""
    return int(generator(seed, Stream.GOALS, episode).integers(sources))


class Draws(NamedTuple):
    """One entry per step of a block."""

    task: np.ndarray
    """The source w (steps, d)."""
    policies: np.ndarray
    """z ~ N(w, σ² I), of shape (steps, policies, d)."""
    random_action: list[int]
    """-1 where the step is greedy."""
    minibatch: np.ndarray
    """Replay slots (steps, batch)."""


def draw_block(seed: int, block: int, sources: np.ndarray, actions: int, settings: Hyperparameters) -> Draws:
    rng = generator(seed, Stream.STEPS, block)
    task = sources[rng.integers(len(sources), size=BLOCK_STEPS)]
    noise = rng.standard_normal((BLOCK_STEPS, settings.policy_samples, sources.shape[1]))
    explores = rng.random(BLOCK_STEPS) < settings.epsilon
    return Draws(
        task=task.astype(np.float32),
        policies=(task[:, None] + settings.policy_std * noise).astype(np.float32),
        random_action=np.where(explores, rng.integers(actions, size=BLOCK_STEPS), -1).tolist(),
        minibatch=rng.integers(_filled_slots(block, settings), size=(BLOCK_STEPS, settings.batch_size)),
    )


def _filled_slots(block: int, settings: Hyperparameters) -> int | np.ndarray:
    """How many slots each step of the block may sample from."""
    first, size = block * BLOCK_STEPS + 1, settings.replay_size
    if max(first, settings.first_update) >= size:
        return size
    return np.minimum(np.arange(first, first + BLOCK_STEPS), size)[:, None]


def draw_spanned_tasks(seed: int, block: int, sources: np.ndarray) -> np.ndarray:
    """w' = Σ α_i w_i with α ~ U[-1, 1], of shape (steps, d). A stream of its own leaves the other draws unmoved."""
    alpha = generator(seed, Stream.CONSTRAINT, block).uniform(-1, 1, (BLOCK_STEPS, len(sources)))
    return np.einsum("ns,sd->nd", alpha, sources)

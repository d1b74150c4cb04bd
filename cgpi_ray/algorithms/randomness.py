"""A run's random numbers, in separate streams that all follow from its seed."""

from enum import IntEnum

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
    ALGORITHM = 6
    GLOBALS = 7


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, index)))


def episode_seed(seed: int, episode: int) -> int:
    """A training episode's reset seed. Evaluation keeps the seeds below 2^20 to itself."""
    return int(generator(seed, Stream.EPISODES, episode).integers(2**20, 2**31))


def episode_source(seed: int, episode: int, sources: int) -> int:
    """Where rewards are sparse, one source holds for a whole episode."""
    return int(generator(seed, Stream.GOALS, episode).integers(sources))


class StepDraws:
    """The random numbers of the paper's training step, each a function of the seed and of the step, counted from 0."""

    def __init__(self, seed: int, sources: np.ndarray, actions: int, settings: Hyperparameters) -> None:
        self._seed, self._sources, self._actions, self._settings = seed, sources, actions, settings
        self._block, self._source = -1, np.zeros(0)
        self._spanned: np.ndarray | None = None

    def _row(self, step: int) -> int:
        if step // BLOCK_STEPS != self._block:
            self._draw(step // BLOCK_STEPS)
        return step % BLOCK_STEPS

    def _draw(self, block: int) -> None:
        rng, sources, settings = generator(self._seed, Stream.STEPS, block), self._sources, self._settings
        self._block, self._spanned = block, None
        self._tasks = sources[rng.integers(len(sources), size=BLOCK_STEPS)]
        self._noise = settings.policy_std * rng.standard_normal(
            (BLOCK_STEPS, settings.policy_samples, sources.shape[1])
        )
        self._policies = (self._tasks[:, None] + self._noise).astype(np.float32)
        self._chances = rng.random(BLOCK_STEPS).tolist()
        self._random_actions = rng.integers(self._actions, size=BLOCK_STEPS).tolist()
        self._slots = rng.integers(_filled_slots(block, settings), size=(BLOCK_STEPS, settings.batch_size))

    def source(self, step: int) -> np.ndarray:
        """A source w (d,), drawn uniformly."""
        row = self._row(step)
        self._source = self._tasks[row]
        return self._source

    def around(self, w: np.ndarray, step: int) -> np.ndarray:
        """w plus the step's `noise`, in float32. For the step's own source, that is computed already."""
        row = self._row(step)
        return self._policies[row] if w is self._source else (w + self._noise[row]).astype(np.float32)

    def noise(self, step: int) -> np.ndarray:
        """z − w (policies, d), drawn from N(0, σ² I)."""
        row = self._row(step)
        return self._noise[row]

    def random_action(self, step: int, epsilon: float) -> int | None:
        """A uniformly drawn action with probability ε, and otherwise None."""
        row = self._row(step)
        return self._random_actions[row] if self._chances[row] < epsilon else None

    def slots(self, step: int) -> np.ndarray:
        """A minibatch (batch,) of the replay slots that are filled once this step is stored."""
        row = self._row(step)
        return self._slots[row]

    def spanned_task(self, step: int) -> np.ndarray:
        """w' = Σ α_i w_i (d,) with α ~ U[-1, 1]. A stream of its own leaves the other draws unmoved."""
        row = self._row(step)
        if self._spanned is None:
            rng = generator(self._seed, Stream.CONSTRAINT, self._block)
            self._spanned = np.einsum("ns,sd->nd", rng.uniform(-1, 1, (BLOCK_STEPS, len(self._sources))), self._sources)
        return self._spanned[row]


def _filled_slots(block: int, settings: Hyperparameters) -> int | np.ndarray:
    """How many slots each step of the block may sample from."""
    first, size = block * BLOCK_STEPS + 1, settings.replay_size
    if max(first, settings.first_update) >= size:
        return size
    return np.minimum(np.arange(first, first + BLOCK_STEPS), size)[:, None]

"""The share of agents that a few seeds can miss altogether.

Where scores take few values, seeds often agree by chance, and their spread then says nothing about the next agent.
An interval there also allows for unseen agents with the worst or the best score.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

_TIE = 1e-4
"""Scores tie if they round to the same multiple of this share of their range."""
SEEDS_TO_TRUST = 8
"""From here on, the spread between seeds with continuous scores is taken to be about right."""


def unseen_share(agents: float, tail: float) -> float:
    """The largest share of all agents that so many draws miss with probability `tail`: Clopper and Pearson's bound."""
    return 1 - tail ** (1 / agents)


def score_range(scores: np.ndarray) -> tuple[float, float]:
    """The scores that an unseen agent may have: 0 to 1, or twice as far outside as a seen agent went."""
    return min(0.0, 2 * scores.min()), max(1.0, 2 * scores.max() - 1)


def discrete_columns(values: np.ndarray, span: float | np.ndarray) -> np.ndarray:
    """Where in values (seeds, ...) at least a third of the pairs of seeds tie, which two values always make so."""
    levels, seeds = np.sort(np.round(values / np.where(span > 0, _TIE * span, 1)), axis=0), len(values)
    place = np.arange(1, seeds).reshape(-1, *[1] * (values.ndim - 1))
    first_alike = np.maximum.accumulate(np.where(levels[1:] == levels[:-1], 0, place), axis=0)
    return 6 * (place - first_alike).sum(axis=0) >= seeds * (seeds - 1)


def discrete_tasks(scores: np.ndarray) -> np.ndarray:
    """The tasks of scores (seeds, tasks) on which to allow for unseen agents."""
    lowest, highest = score_range(scores)
    discrete = discrete_columns(scores, highest - lowest)
    # Where many agents differ on most tasks, the few that they agree on are taken to be the easy ones.
    return discrete & (len(scores) < SEEDS_TO_TRUST or 2 * discrete.sum() >= len(discrete))


def share_allowance(
    scores: np.ndarray, shares: np.ndarray, gap: np.ndarray, variance: np.ndarray, tail: float, samples: int = 1
) -> np.ndarray:
    """How far (2, ...) the mean of `shares` (..., tasks) could be too high and too low, through unseen agents.

    Each is the share of a task's `scores` (seeds, tasks) above a line that is `gap` from their mean. Even continuous
    scores often all fall on one side. Cantelli's inequality then limits the share beyond a distant line, and the
    tasks together count as more agents, as far as they are independent. The shares rest on `samples` sets of
    agents of this size.
    """
    seeds, discrete = len(scores), discrete_tasks(scores)
    beyond = np.full(shares.shape, unseen_share(seeds, tail))
    if seeds >= SEEDS_TO_TRUST:
        variance = variance * seeds / (seeds - 1) * (stdtrit(seeds - 1, tail) / ndtri(tail)) ** 2  # it is an estimate
        beyond = np.minimum(beyond, variance / np.maximum(variance + gap**2, np.finfo(float).tiny))
    sides = np.stack([shares, 1 - shares])
    continuous = (~discrete * beyond * (2 * sides - 1).clip(0)).mean(axis=-1)
    together = unseen_share(samples * seeds * _independent_tasks(scores), 2 * tail)
    return unseen_share(seeds, tail) * (discrete * sides).mean(axis=-1) + np.minimum(continuous, together)


def _independent_tasks(scores: np.ndarray) -> float:
    """The effective number of tasks: 1 over their mean correlation, each with itself included."""
    varying = scores[:, np.ptp(scores, axis=0) > 0]
    if not varying.size:
        return 1
    standard = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    return 1 / max(np.square(standard.mean(axis=1)).mean(), 1 / varying.shape[1])

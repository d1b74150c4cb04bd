"""Which of several entrants has the best IQM, allowing for its being picked on the same scores that judge it."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cgpi_ray.stats.aggregates import metrics
from cgpi_ray.stats.differences import Gains
from cgpi_ray.stats.intervals import Bootstrap, skewed_margin
from cgpi_ray.stats.matrices import Matrix
from cgpi_ray.stats.unseen import SEEDS_TO_TRUST

RISK = 0.05
"""The chance of any false claim. Half goes to naming a winner, and half to the leaders' wins over single rivals."""

_ROUNDING = 1e-6


class Standing(NamedTuple):
    """The outcome of one contest."""

    iqm: dict[Any, float]
    """By entrant, the highest first."""
    lead: np.ndarray
    """Value, low and high of the first less the second."""
    confidence: float
    """That interval's level."""
    has_winner: bool
    """Whether the first is shown to beat all the others."""
    beaten: list[Any]
    """Those that the first is shown to beat, winner or not."""


def standings(table: Mapping[Any, Matrix], contests: Sequence[Sequence[Any]], bootstrap: Bootstrap) -> list[Standing]:
    """The outcome of each contest, which lists two or more keys of `table`.

    A winner must beat every rival, which gets harder with their number, so its level is shared only between the
    contests. A win over a single rival could have been that of any pair, so its level is shared between all pairs.
    """
    pairs = [pair for entrants in contests for pair in combinations(entrants, 2)]
    winner_tail, pair_tail = RISK / 4 / len(contests), RISK / 4 / len(pairs)
    gains = Gains(table, bootstrap)
    typical_error = np.median([gains.draws(*pair)[:, 0].std() for pair in pairs])

    def lead(first: Any, second: Any, tail: float) -> np.ndarray:
        value, low, high = gains.estimate(first, second, tail)[:, 0]
        # Among many pairs, some have a few seeds that nearly agree by chance. The other pairs show the real spread.
        seeds = min(len(table[first].seeds), len(table[second].seeds))
        least = skewed_margin(typical_error, seeds, tail) if seeds < SEEDS_TO_TRUST else 0
        return np.array([value, np.minimum(low, value - least), np.maximum(high, value + least)])

    outcomes = []
    for entrants in contests:
        iqm = {key: float(metrics(table[key].scores)[0, 0]) for key in entrants}
        leader, *rivals = order = sorted(entrants, key=lambda key: -iqm[key])
        leads = [lead(leader, rival, winner_tail) for rival in rivals]
        has_winner = all(low > _ROUNDING for _, low, _ in leads)
        beaten = [rival for rival in rivals if has_winner or lead(leader, rival, pair_tail)[1] > _ROUNDING]
        outcomes.append(Standing({key: iqm[key] for key in order}, leads[0], 1 - 2 * winner_tail, has_winner, beaten))
    return outcomes

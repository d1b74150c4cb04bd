"""Which configurations cannot be told from the best."""

import numpy as np
from scipy.special import stdtrit

from cgpi_ray.stats.intervals import is_rounding
from cgpi_ray.stats.unseen import discrete_columns, unseen_share

_RISK = 0.05
_FEWEST_DEGREES = 2


def could_be_best(scores: np.ndarray) -> np.ndarray | None:
    """For scores (configurations, seeds), a set that holds the truly best one at least 95% of the time.

    It is Gupta's subset selection with a Bonferroni constant. A few seeds say little about one configuration's noise,
    so that is pooled over all of them, after taking out what each seed does to all alike. Where seeds tie, the margin
    also allows for agents that they missed, with the lowest or highest score seen. None: too few to say.
    """
    configs, seeds = scores.shape
    degrees = (configs - 1) * (seeds - 1)
    if degrees < _FEWEST_DEGREES:
        return None
    means = scores.mean(axis=1)
    noise = np.square(scores - means[:, None] - scores.mean(axis=0) + scores.mean()).sum() / degrees
    margin = stdtrit(degrees, 1 - _RISK / (configs - 1)) * np.sqrt(2 * noise / seeds)
    best, lowest, highest = means.argmax(), scores.min(), scores.max()
    discrete = discrete_columns(scores.T, highest - lowest) | is_rounding(margin, np.abs(scores).max())
    shares = discrete * unseen_share(seeds, _RISK)
    allowance = shares[best] * (means[best] - lowest) + shares * (highest - means)
    return means >= means[best] - np.hypot(margin, allowance)

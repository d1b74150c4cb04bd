"""From episode returns to scores. Frames here have a `task` column: the target's index."""

import numpy as np
import pandas as pd

# Features may have been computed in float32. Its rounding errors add up over an episode no faster than they do.
_FEATURE_ROUNDING = 4 * float(np.finfo(np.float32).eps)
_SUM_ROUNDING = 1e-12


def scale_of(pool: pd.DataFrame, weights: np.ndarray) -> pd.DataFrame:
    """The lowest and highest episode return of the pool on each task, whose rewards are φ·`weights[task]`.

    Where the returns differ only by rounding, both are the lowest, so `lowest == highest` marks every constant target.
    """
    scale = pool.groupby("task")["episode_return"].agg(lowest="min", highest="max")
    noise = _rounding_noise(scale.abs().max(axis=1).to_numpy(), np.abs(weights[scale.index]))
    return scale.assign(highest=scale["highest"].mask(scale["highest"] - scale["lowest"] <= noise, scale["lowest"]))


def _rounding_noise(returns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The spread that rounding can cause on each task, from the sizes of their returns and weights (tasks, d).

    Features can cancel on a task, so their size is read from all the tasks that weigh them. A task that weighs one
    feature has nothing to cancel it with, and its feature may be far smaller than the others.
    """
    norms, weighed = weights.sum(axis=1), weights > 0
    per_weight = returns / np.where(norms > 0, norms, 1)
    feature_sizes = (weighed * per_weight[:, None]).max(axis=0)
    sizes = np.where(weighed.sum(axis=1) > 1, weights @ feature_sizes, returns)
    return np.maximum(_FEATURE_ROUNDING * sizes, _SUM_ROUNDING * norms * per_weight.max())


def normalised(returns: pd.DataFrame, scale: pd.DataFrame) -> pd.Series:
    """Unclipped scores. They are NaN on a task whose returns were all equal, as it separates nothing."""
    spread = scale["highest"] - scale["lowest"]
    lowest, spread = returns["task"].map(scale["lowest"]), returns["task"].map(spread.where(spread > 0))
    return (returns["episode_return"] - lowest) / spread

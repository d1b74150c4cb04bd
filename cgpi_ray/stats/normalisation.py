"""From episode returns to scores. Frames here have a `task` column: the target's index."""

import pandas as pd


def scale_of(pool: pd.DataFrame) -> pd.DataFrame:
    """The lowest and highest episode return of the pool on each task."""
    return pool.groupby("task")["episode_return"].agg(lowest="min", highest="max")


def normalised(returns: pd.DataFrame, scale: pd.DataFrame) -> pd.Series:
    """Unclipped scores. They are NaN on a task whose returns were all equal, as it separates nothing."""
    spread = scale["highest"] - scale["lowest"]
    lowest, spread = returns["task"].map(scale["lowest"]), returns["task"].map(spread.where(spread > 0))
    return (returns["episode_return"] - lowest) / spread

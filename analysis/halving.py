"""Replays successive halving on the recorded curves of an exhaustive search: python analysis/halving.py [CURVES.csv]

The default is the tuning rows of curves.csv from
`sweeps/reacher_hparams.py --paper --steps 30k --tuning-seeds 2 --seeds 1 --targets cube:1 --episodes 1`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from cgpi_ray.experiment.search.ranking import Ranking
from cgpi_ray.experiment.stages import halving_rungs
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.study.runs.curves import source_score

curves = pd.read_csv(sys.argv[1] if sys.argv[1:] else Path(__file__).parent / "data/reacher-grid.csv")
curves = curves[curves["role"] == "tuning"] if "role" in curves else curves
steps, configs = curves["steps"].max(), curves["config"].unique().tolist()
by_agent = {
    key: dict(zip(rows["steps"], rows["source_return"], strict=True))
    for key, rows in curves.groupby(["config", "seed"])
}


def replay(grid, rungs):
    """The ranking, and the steps that each seed costs."""
    ranking, cost, start = Ranking(grid), 0, 0
    for count, stop in rungs:
        for config in ranking.leaders()[:count]:
            own = (by_agent[config, seed] for seed in curves["seed"].unique())
            so_far = (
                {step: {"source_returns": [value]} for step, value in curve.items() if step <= stop} for curve in own
            )
            ranking.score(config, stop, list(map(source_score, so_far)))
        cost, start = cost + count * (stop - start), stop
    return ranking, cost


def judged(grid):
    rungs = halving_rungs(len(grid), 0, steps, Hyperparameters().replay_size)
    (halved, cost), (exhaustive, whole) = replay(grid, rungs), replay(grid, [(len(grid), steps)])
    table = exhaustive.table().set_index("config")
    pick = table.loc[halved.order()[0]]
    regret = table["source_score"].max() - pick["source_score"]
    return {
        "saving": whole / cost,
        "regret": regret,
        "tied": pick["tied_with_best"],
        "all tied": table["tied_with_best"].mean(),
    }


print("Configurations and steps at each rung:", halving_rungs(len(configs), 0, steps, Hyperparameters().replay_size))
rng = np.random.default_rng(0)
halves = pd.DataFrame(judged(sorted(rng.choice(configs, len(configs) // 2, replace=False))) for _ in range(200))
print(
    pd.DataFrame({"whole grid": judged(configs), "mean of 200 random halves": halves.astype(float).mean()})
    .astype(float)
    .round(2)
)

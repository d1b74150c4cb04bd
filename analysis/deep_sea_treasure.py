"""Trains the real agents on whose returns the tests check the intervals. It takes about a minute.

python analysis/deep_sea_treasure.py tests/data/deep-sea-treasure.csv
"""

import sys

import pandas as pd

import cgpi_ray

ENV = "deep-sea-treasure-v0"
SETTINGS = {"lr": 1e-3, "batch_size": 8, "replay_size": 500, "hidden": "32x32", "steps": 4000}
SOURCES = {"one-hot": "one-hot", "four": "1,0;0,1;0.5,0.5;0.8,0.2"}

returns = pd.concat(
    cgpi_ray.evaluate(cgpi_ray.train(ENV, seed=seed, sources=sources, **SETTINGS), ENV, episodes=1).assign(
        sources=name, seed=seed
    )
    for name, sources in SOURCES.items()
    for seed in range(30)
)
returns["task"] = returns.groupby(["w0", "w1"]).ngroup()
returns.pivot(index=["sources", "method", "seed"], columns="task", values="episode_return").round(4).to_csv(sys.argv[1])

"""A worked example on MO-Gymnasium's fruit tree: a search space, a method of our own, and random play beside them."""

import sys
from pathlib import Path

import numpy as np
from ray import tune

from cgpi_ray import Sweep


def cautious(values, trust=0.5):
    """Goes only part of the way from the sources' value to the constrained one."""
    return values.lower + trust * (np.clip(values.q, values.lower, values.upper) - values.lower)


sweep = Sweep(
    name="mo-gymnasium",
    env="fruit-tree-v0",
    space={
        "lr": tune.loguniform(1e-4, 3e-3),
        "epsilon": tune.uniform(0.3, 1),
        "hidden": "64x64",
        "target_period": 100,
        "method.trust": [0.25, 0.75],
    },
    samples=8,
    steps=60_000,
    seeds=8,
    methods=[cautious],
    references=["random"],
)

if __name__ == "__main__":
    # This file has the package's name, and would be imported in its place.
    sys.path = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    sweep.main()

"""Keeps a study's raw returns and learning curves, without its weights: python analysis/collect.py STUDY FOLDER

It reads every finished request, so run it on the study of sweeps/replicate.py to renew analysis/data.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from cgpi_ray import Study
from cgpi_ray.evaluation.methods import DIAGNOSTICS
from cgpi_ray.study.runs.files import RunFiles

path, folder = sys.argv[1], Path(sys.argv[2])
returns, curves = {}, {}
for study in (Study(path, key) for key in Study(path).requests):
    request, all_curves = study.files.request(), study.curves
    for row in study.agents.query("role == 'reported'").itertuples():
        trial = request.trial_of(row)
        finalist = "constrained" if trial.run.fork else "plain"
        who = {"env": row.env, "config": finalist, "seed": row.seed}
        curve = all_curves.query(
            "env == @row.env and algorithm == @row.algorithm and config == @row.config and seed == @row.seed"
        )
        curves[*who.values()] = curve[["steps", "source_return"]].assign(**who)
        for each in request.evaluations(trial.arm, "reported"):
            table = RunFiles(study.files.folder, trial.run).returns(each.step, each.key)
            table = table.assign(
                **who, steps=each.step, task=np.arange(len(table)) // each.episodes % len(trial.arm.targets)
            )
            kept = [
                *who,
                "steps",
                "method",
                "task",
                "episode",
                "episode_return",
                *DIAGNOSTICS * (each.step == trial.steps),
            ]
            returns[*who.values(), each.step, each.methods] = table[kept]

folder.mkdir(parents=True, exist_ok=True)
for name, parts in (("returns", returns), ("curves", curves)):
    table = pd.concat([parts[key] for key in sorted(parts)], ignore_index=True)
    table.attrs = {}
    table.astype(dict.fromkeys(table.select_dtypes(float), np.float32)).to_parquet(
        folder / f"{name}.parquet", compression="zstd"
    )

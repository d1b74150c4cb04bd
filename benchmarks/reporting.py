"""`cgpi_ray.aggregate` beside rliable, and the time to build a paper-sized report.

rliable does not import beside pandas 3, so RLIABLE_PYTHON names the Python of an environment that has it.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import header, medians, row, seconds

import cgpi_ray
from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.report.page import request_report

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from synthetic import synthetic_results

RESAMPLES = 50_000
RLIABLE = f"""
import time, numpy as np
from rliable import library, metrics
functions = metrics.aggregate_iqm, metrics.aggregate_median, metrics.aggregate_mean, metrics.aggregate_optimality_gap
scores, start = {{"m": np.random.default_rng(0).random((16, 16))}}, time.perf_counter()
library.get_interval_estimates(scores, lambda x: np.array([each(x) for each in functions]), reps={RESAMPLES})
print(time.perf_counter() - start)
"""


def main():
    seed, task = np.indices((16, 16)).reshape(2, -1)
    scores = pd.DataFrame({"method": "m", "seed": seed, "task": task, "score": np.random.default_rng(0).random(256)})
    python = os.environ.get("RLIABLE_PYTHON")
    theirs = float(subprocess.check_output([python, "-c", RLIABLE])) if python else np.nan
    header("four aggregates of 16 × 16 scores, 50,000 resamples", "rliable", "cgpi_ray", "ratio")
    for interval in ("agents", "stratified"):
        (ours,) = medians(
            lambda interval=interval: seconds(lambda: cgpi_ray.aggregate(scores, interval, resamples=RESAMPLES))
        )
        row(interval, f"{theirs:.1f} s", f"{ours:.3f} s", f"{theirs / ours:.0f}×")

    header("report from made-up returns: 16 seeds, 10 episodes", "statistics", "figures, tables and page")
    for configs, d in [(54, 4), (2, 10)]:
        statistics = []

        def timed(*tables, statistics=statistics, **options):
            start, scored = time.perf_counter(), score_tables(*tables, **options)
            statistics.append(time.perf_counter() - start)
            return scored

        made = synthetic_results(configs, d, seeds=16, episodes=10, score=timed)
        row(
            f"{configs} configurations, {2**d:,} targets",
            f"{statistics[0]:.1f} s",
            f"{seconds(lambda made=made: request_report(*made)):.1f} s",
        )

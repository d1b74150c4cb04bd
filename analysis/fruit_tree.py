"""True regrets of a fruit-tree study, whose optimum for any w is its best leaf.

python analysis/fruit_tree.py results/mo-gymnasium
"""

import sys

import gymnasium
import mo_gymnasium  # noqa: F401
import numpy as np
import pandas as pd

import cgpi_ray
from cgpi_ray.report.estimates import estimate_text
from cgpi_ray.stats.intervals import mean_interval

study = cgpi_ray.Study(sys.argv[1])
leaves = np.array(gymnasium.make("fruit-tree-v0", disable_env_checker=True).unwrapped.pareto_front(gamma=1))
w = [f"w{index}" for index in range(leaves.shape[1])]


def with_optimum(episodes):
    return episodes.assign(optimum=(episodes[w].to_numpy() @ leaves.T).max(axis=1))


scores = with_optimum(study.scores).eval("regret = optimum - episode_return")
agents = [study.agent(seed) for seed in scores["seed"].unique()]
sources = with_optimum(pd.concat(cgpi_ray.evaluate(each, "fruit-tree-v0", "GPI-T", each.sources, 1) for each in agents))
shares = (sources["episode_return"] / sources["optimum"]).to_numpy().reshape(len(agents), -1)
print(f"Share of the optimal source return: {shares.mean():.1%}; the worst agent has {shares.mean(axis=1).min():.1%}\n")
print("| Method | Mean regret [95% interval] | Targets played optimally |\n|---|---|---|")
for method, rows in scores.groupby("method", sort=False):
    regret = estimate_text(*mean_interval(rows.groupby("seed")["regret"].mean().to_numpy()))
    print(f"| {method} | {regret} | {(rows['regret'] < 1e-4).mean():.0%} |")

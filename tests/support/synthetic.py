"""Scores and results of any size, for tests and benchmarks of the statistics and the report."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cgpi_ray import Sweep
from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.evaluation.methods import DIAGNOSTICS, PAPER_METHODS
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.experiment.search.ranking import Ranking
from cgpi_ray.settings.schedule import curve_steps
from cgpi_ray.study.results import Results

PAPER = {
    "hidden": ["64x128", "128x256", "256x256"],
    "lr": [3e-4, 1e-4, 3e-5],
    "target_period": [100, 500],
    "batch_size": [1, 8, 32],
}
STEPS = 1_000_000


def table(matrix, method="m"):
    """Scores (seeds, tasks) as the statistics take them."""
    seed, task = np.indices(np.shape(matrix)).reshape(2, -1)
    return pd.DataFrame({"method": method, "seed": seed, "task": task, "score": np.ravel(matrix)})


def two_valued(rng, shape, chance, correlation):
    """Scores (..., tasks) that are 1 with this chance, and else 0. An agent's tasks share a part of their luck."""
    luck = correlation**0.5 * rng.normal(size=(*shape[:-1], 1)) + (1 - correlation) ** 0.5 * rng.normal(size=shape)
    return (luck < ndtri(chance)).astype(float)


def real_scores():
    """By sources and method, the scores (30 seeds, 4 tasks) that analysis/deep_sea_treasure.py stored."""
    returns = pd.read_csv(
        Path(__file__).parents[1] / "data/deep-sea-treasure.csv", index_col=["sources", "method", "seed"]
    )
    scores = (returns - returns.min()) / (returns.max() - returns.min())
    return {key: rows.to_numpy() for key, rows in scores.groupby(["sources", "method"], sort=False)}


def synthetic_results(configs, d, *, seeds, episodes, name="made up", advantage=1, score=score_tables):
    space = PAPER if configs == 54 else {"lr": [1e-4, 3e-4][:configs]}
    sweep = Sweep(
        name=name, env=f"scavenger-{d}", space=space, steps=STEPS, seeds=seeds, tuning_seeds=3, episodes=episodes
    )
    request, rng = LaunchConfig.checked(vars(sweep), "paper").request, np.random.default_rng(0)
    (arm,) = request.arms
    targets, ranking = np.array(arm.targets), Ranking(arm.configurations)
    quality = dict(zip(arm.configurations, rng.normal(-30, 5, configs), strict=True))
    for config, mean in quality.items():
        ranking.score(config, STEPS, rng.normal(mean, 2, 3))
    tuning = [(config, "tuning", 10_000 + seed) for config in quality for seed in range(3) if configs > 1]
    reported = [(ranking.order()[0], "reported", seed) for seed in range(seeds)]

    def returns(config, role, seed, steps=STEPS):
        method, task, episode = np.indices((6, len(targets), episodes)).reshape(3, -1)
        values = rng.normal(advantage * (method > 2) + steps / STEPS, 1)
        columns = {
            "method": np.array(PAPER_METHODS)[method],
            "task": task,
            "episode": episode,
            "episode_return": values,
        }
        columns |= dict(zip(task_columns(d), targets[task].T, strict=True)) | {
            share: rng.random(len(task)) for share in DIAGNOSTICS
        }
        return pd.DataFrame(columns).assign(config=config, role=role, seed=seed, steps=steps)

    earlier = [returns(*agent, each.step) for each in request.evaluations(arm, "reported")[1:] for agent in reported]
    others = pd.concat([*earlier, *(returns(*agent) for agent in tuning)], ignore_index=True)
    tables = score(targets, pd.concat([returns(*agent) for agent in reported], ignore_index=True), [others])
    agents = pd.DataFrame(tuning + reported, columns=["config", "role", "seed"])
    curves = agents.merge(pd.DataFrame({"steps": curve_steps(STEPS)}), how="cross")
    curves["source_return"] = rng.normal(curves["config"].map(quality) - 40 * np.exp(-curves["steps"] / 1e5), 2)
    tables |= {
        "ranking": ranking.table(),
        "agents": agents.assign(steps=STEPS, source_return=-30.0, failure=""),
        "curves": curves,
        "provenance": agents.assign(work="training", steps=STEPS, command=request.command, commit=""),
    }
    return request, Results.joined({arm.name: tables})

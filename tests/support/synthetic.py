"""Scores and results of any size, for tests and benchmarks of the statistics and the report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cgpi_ray import Sweep
from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.evaluation.choice import standard_methods
from cgpi_ray.evaluation.methods import DIAGNOSTICS
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.scoring.scores import score_tables
from cgpi_ray.experiment.search.ranking import Ranking
from cgpi_ray.settings.schedule import curve_steps
from cgpi_ray.study.results import Results
from cgpi_ray.study.runs.run import is_external

PAPER = {
    "hidden": ["64x128", "128x256", "256x256"],
    "lr": [3e-4, 1e-4, 3e-5],
    "target_period": [100, 500],
    "batch_size": [1, 8, 32],
}
STEPS = 1_000_000
AGENT = ["algorithm", "config", "role", "seed"]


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


def synthetic_results(
    configs, d, *, seeds, episodes, name="made up", advantage=1, score=score_tables, algorithms="usfa"
):
    """A request and made-up results. Each algorithm does a little better than the one before."""
    space = PAPER if configs == 54 else {"lr": [1e-4, 3e-4][:configs]}
    budget = {"steps": STEPS, "seeds": seeds, "tuning_seeds": 3, "episodes": episodes}
    sweep = Sweep(name=name, env=f"scavenger-{d}", space=space, algorithms=algorithms, **budget)
    request, rng = LaunchConfig.checked(vars(sweep), "paper").request, np.random.default_rng(0)
    targets = np.array(request.arms[0].targets)
    final, others, parts = [], [], {"ranking": [], "agents": [], "curves": []}
    for place, arm in enumerate(request.arms):
        algorithm, methods = arm.algorithm.name, np.array(standard_methods(arm.algorithm.method))
        values = {config.label: json.dumps(config.values) for config in arm.configurations}
        ranking, quality = Ranking(values), dict(zip(values, rng.normal(-30, 5, len(values)), strict=True))
        for config, mean in quality.items():
            ranking.score(config, STEPS, rng.normal(mean, 2, 3))
        tuning = [(algorithm, config, "tuning", 10_000 + seed) for config in quality for seed in range(3)]
        tuning *= len(quality) > 1
        reported = [(algorithm, ranking.order()[0], "reported", seed) for seed in range(seeds)]

        def returns(agent, steps=STEPS, methods=methods, place=place):
            method, task, episode = np.indices((len(methods), len(targets), episodes)).reshape(3, -1)
            columns = {
                "method": methods[method],
                "task": task,
                "episode": episode,
                "episode_return": rng.normal(advantage * (method > 2) + steps / STEPS + place, 1),
            }
            columns |= dict(zip(task_columns(d), targets[task].T, strict=True))
            columns |= {share: rng.random(len(task)) for share in DIAGNOSTICS}
            return pd.DataFrame(columns).assign(**dict(zip(AGENT, agent, strict=True)), steps=steps)

        others += [returns(agent, each.step) for each in request.evaluations(arm, "reported")[1:] for agent in reported]
        others += map(returns, tuning)
        final += map(returns, reported)
        agents, external = pd.DataFrame(tuning + reported, columns=AGENT), is_external(arm.algorithm.kind)
        curves = agents.merge(pd.DataFrame({"steps": [STEPS] if external else curve_steps(STEPS)}), how="cross")
        curves["source_return"] = rng.normal(curves["config"].map(quality) - 40 * np.exp(-curves["steps"] / 1e5), 2)
        logged = {"env_steps": STEPS} if external else {"loss": (1 + place) / np.log(2 + curves["steps"])}
        parts["curves"].append(curves.assign(**logged))
        parts["ranking"].append(ranking.table().assign(algorithm=algorithm))
        parts["agents"].append(
            agents.assign(own_method=arm.algorithm.method, config_values=agents["config"].map(values))
        )
    tables = {key: pd.concat(own, ignore_index=True) for key, own in parts.items()}
    agents = tables["agents"]
    tables["agents"] = agents.assign(steps=STEPS, source_return=-30.0, failure="")
    tables["provenance"] = agents[AGENT].assign(work="training", steps=STEPS, command=request.command, commit="")
    own_methods = {
        (arm.algorithm.name, each.label): arm.algorithm.method for arm in request.arms for each in arm.configurations
    }
    others = [pd.concat(others, ignore_index=True)] if others else []
    tables |= score(targets, pd.concat(final, ignore_index=True), others, own_methods=own_methods)
    return request, Results.joined({request.arms[0].name: tables})

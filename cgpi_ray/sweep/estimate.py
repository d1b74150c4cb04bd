"""How long the remaining work will take, from a short measurement on this machine."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from cgpi_ray.bounds.values import value_floors
from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.study.request import Problem
from cgpi_ray.study.schedule import curve_steps
from cgpi_ray.transfer.methods import METHODS
from cgpi_ray.transfer.rollouts import Player, tuned_predictor
from cgpi_ray.usfa.learner import Learner

_WARM_STEPS, _TIMED_STEPS, _TIMED_EPISODES, _SHAPES = 256, 512, 16, 12
_COSTLY = ("hidden", "batch_size", "policy_samples")


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def unit_seconds(env: Environment, problem: Problem, budget: Budget) -> tuple[float, float]:
    """Core-seconds of one training step and of one agent's evaluation, averaged over the grid's shapes."""
    grid = [problem.defaults.changed(values) for values in problem.configurations.values()]
    shapes = list({tuple(getattr(settings, name) for name in _COSTLY): settings for settings in grid}.values())
    sample = shapes[:: -(-len(shapes) // _SHAPES)]
    step, evaluation = np.mean([_measure(env, problem, budget, settings) for settings in sample], axis=0)
    return step, evaluation


def _measure(env: Environment, problem: Problem, budget: Budget, settings: Hyperparameters) -> tuple[float, float]:
    sources, targets = np.array(problem.sources), np.array(problem.targets)
    # A short warm-up, and a learning rate that cannot diverge, leave the cost of a step as it is.
    quick = settings.changed({"replay_size": min(settings.replay_size, _WARM_STEPS // 2), "lr": min(settings.lr, 1e-4)})
    with closing(Learner(env, sources, quick, seed=0)) as learner:
        learner.train_until(_WARM_STEPS)
        step = _seconds(partial(learner.train_until, _WARM_STEPS + _TIMED_STEPS)) / _TIMED_STEPS
        floors = value_floors(np.array(problem.lowest_rewards), settings.gamma)
        player = Player(tuned_predictor(learner.network), env, sources, floors)
        player.returns(["CGPI-T"], targets[:1], 1)  # compiles
        curve = _seconds(player.source_returns) * len(curve_steps(budget.steps)) / budget.steps
        episode = _seconds(partial(player.returns, list(METHODS), targets[:1], _TIMED_EPISODES)) / _TIMED_EPISODES
    return step + curve, episode * len(targets) * budget.episodes

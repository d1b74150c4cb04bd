"""What the remaining work will cost, from a short measurement on this machine."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import psutil

from cgpi_ray.bounds.values import value_floors
from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.study.files import pack
from cgpi_ray.study.request import Problem
from cgpi_ray.study.schedule import curve_steps, keeps_weights
from cgpi_ray.study.stages import Stage, stages, work_in
from cgpi_ray.sweep.agenda import Agenda
from cgpi_ray.sweep.order import Order
from cgpi_ray.transfer.methods import THE_SIX
from cgpi_ray.transfer.rollouts import Player, tuned_predictor
from cgpi_ray.usfa.learner import Learner

_WARM_STEPS, _TIMED_STEPS, _TIMED_ENV_STEPS, _SHAPES = 256, 1024, 12_000, 12
_COSTLY = ("hidden", "batch_size", "policy_samples")
_BUSY_SHARE = 0.93
"""Roughly the share of core time that goes to training and evaluation once the workers are up."""
_OVERHEAD_IN_STARTS = 15
"""Starting Ray, MLflow and the workers, and drawing the report, as a multiple of this process's own start."""
_BYTES_AN_EPISODE = 20


class Estimate(NamedTuple):
    core_seconds: float
    wall_seconds: float
    cores: int
    disk_bytes: float


class _Unit(NamedTuple):
    step_seconds: float
    constrained_step_seconds: float
    evaluation_seconds: float
    weights_bytes: float
    checkpoint_bytes: float


def estimate(order: Order, agenda: Agenda) -> Estimate:
    start_seconds = time.process_time()
    request, seconds, busy, disk = order.request, 0.0, 0.0, 0.0
    cores = order.machines.cpus or psutil.cpu_count() or 1
    for search in agenda.searches:
        steps, evaluations = map(float, agenda.left(search))
        if not steps + evaluations:
            continue
        problem, plan = search.problem, stages(request, search.problem)
        unit, left = _mean_unit(order.shipments[problem.name].open(), problem, request.budget), steps / work_in(plan)[0]
        evaluations *= _mean_size(plan, request.budget)
        seconds += evaluations * unit.evaluation_seconds
        disk += evaluations * len(THE_SIX) * len(problem.targets) * request.budget.episodes * _BYTES_AN_EPISODE
        longest = 0.0
        for stage in plan:
            forked = 0 if stage.shared or not problem.plain_twins else 0.5 if stage.role == "reported" else 1
            agent = (
                left
                * (stage.stop - stage.start)
                * (forked * unit.constrained_step_seconds + (1 - forked) * unit.step_seconds)
            )
            seconds += stage.agents * agent
            longest += math.ceil(stage.agents / cores) * agent
            kept = 1 + sum(stage.start < step < stage.stop and keeps_weights(step) for step in curve_steps(stage.stop))
            checkpoints = 1 + (agent > order.machines.checkpoint_seconds)
            disk += left * stage.agents * (kept * unit.weights_bytes + checkpoints * unit.checkpoint_bytes)
        busy = max(busy, longest)  # an agent trains on one core, however many there are
    wall = max(busy, seconds / cores / _BUSY_SHARE) + _OVERHEAD_IN_STARTS * start_seconds * bool(seconds)
    return Estimate(seconds, wall, cores, disk)


def _mean_size(plan: list[Stage], budget: Budget) -> float:
    """Of the plan's evaluations, where 1 is all episodes under the six methods."""
    sizes = [(each.episodes * len(each.methods), stage.agents) for stage in plan for each in stage.evaluations]
    return float(np.average([size for size, _ in sizes], weights=[agents for _, agents in sizes])) / (
        budget.episodes * len(THE_SIX)
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _mean_unit(env: Environment, problem: Problem, budget: Budget) -> _Unit:
    grid = (problem.settings[name] for name in problem.configurations)
    shapes = list({tuple(getattr(settings, name) for name in _COSTLY): settings for settings in grid}.values())
    sample = shapes[:: math.ceil(len(shapes) / _SHAPES)]
    return _Unit(*np.mean([_measure(env, problem, budget, settings) for settings in sample], axis=0))


def _measure(env: Environment, problem: Problem, budget: Budget, settings: Hyperparameters) -> _Unit:
    sources, targets = np.array(problem.sources), np.array(problem.targets)
    # A short warm-up, and a learning rate that cannot diverge, leave the cost of a step as it is.
    quick = settings.changed({"replay_size": min(settings.replay_size, _WARM_STEPS // 2), "lr": min(settings.lr, 1e-4)})
    with closing(Learner(env, sources, quick, seed=0, fork=_WARM_STEPS + _TIMED_STEPS)) as learner:

        def step_seconds() -> float:
            learner.train_until(learner.steps + _WARM_STEPS)  # compiles
            return _seconds(partial(learner.train_until, learner.steps + _TIMED_STEPS)) / _TIMED_STEPS

        plain = step_seconds()
        constrained = step_seconds() if settings.constraint else plain
        player = Player(
            tuned_predictor(learner.network),
            env,
            sources,
            value_floors(np.array(problem.lowest_rewards), settings.gamma),
        )
        player.returns(["CGPI-T"], targets[:1], 1)
        curve = _seconds(player.source_returns) * len(curve_steps(budget.steps)) / budget.steps
        episodes = min(len(targets) * budget.episodes, max(8, _TIMED_ENV_STEPS // (env.horizon or 100)))
        evaluation = (
            _seconds(partial(player.returns, THE_SIX, targets[:1], episodes))
            * len(targets)
            * budget.episodes
            / episodes
        )
        replay = sum(array.nbytes for array in learner.replay.arrays().values()) * (
            settings.replay_size / quick.replay_size - 1
        )
        return _Unit(
            plain + curve,
            constrained + curve,
            evaluation,
            len(pack(learner.weights())),
            len(pack(learner.state())) + replay,
        )

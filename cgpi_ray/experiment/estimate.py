"""What the remaining work will cost, from a short measurement on this machine."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import psutil

from cgpi_ray.algorithms.learner import Learner
from cgpi_ray.algorithms.networks.choice import configured
from cgpi_ray.evaluation.choice import playable
from cgpi_ray.evaluation.methods import PAPER_METHODS
from cgpi_ray.evaluation.predictors import predictor_of
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.experiment.launch.bundle import UserCode
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.stages import Stage, stages, work_in
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.schedule import curve_steps, keeps_weights
from cgpi_ray.settings.space import grid, is_owned, label, landmarks
from cgpi_ray.study.chunks import sealed
from cgpi_ray.study.files import pack
from cgpi_ray.study.request import Arm

_WARM_STEPS, _TIMED_STEPS, _TIMED_ENV_STEPS, _SHAPES = 256, 1024, 12_000, 12
_TORCH_SLOWNESS = 8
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


def estimate(launch: LaunchConfig, work_left: Iterable[tuple[Arm, int, int]]) -> Estimate:
    """`work_left` holds training steps and evaluations."""
    start_seconds = time.process_time()
    request, seconds, busy, disk = launch.request, 0.0, 0.0, 0.0
    cores = launch.machines.cpus or psutil.cpu_count() or 1
    for arm, steps, evaluations in work_left:
        if not steps + evaluations:
            continue
        plan = stages(request, arm)
        unit, left = _mean_unit(launch.bundle.open(arm.name), arm, request.budget), steps / work_in(plan)[0]
        played = evaluations * _mean_size(plan, request.budget, len(arm.targets))
        seconds += played * unit.evaluation_seconds
        disk += played * len(PAPER_METHODS) * len(arm.targets) * request.budget.episodes * _BYTES_AN_EPISODE
        longest = 0.0
        for stage in plan:
            forked = 0 if not stage.start or not arm.is_constrained else 0.5 if stage.role == "reported" else 1
            agent = (
                left
                * (stage.stop - stage.start)
                * (forked * unit.constrained_step_seconds + (1 - forked) * unit.step_seconds)
            )
            seconds += stage.agents * agent
            longest += math.ceil(stage.agents / cores) * agent
            kept = 1 + sum(stage.start < step < stage.stop and keeps_weights(step) for step in curve_steps(stage.stop))
            checkpoints = 1 + (agent > launch.machines.checkpoint_seconds)
            disk += left * stage.agents * (kept * unit.weights_bytes + checkpoints * unit.checkpoint_bytes)
        busy = max(busy, longest)  # an agent trains on one core, however many there are
    wall = max(busy, seconds / cores / _BUSY_SHARE) + _OVERHEAD_IN_STARTS * start_seconds * bool(seconds)
    return Estimate(seconds, wall, cores, disk)


def _mean_size(plan: list[Stage], budget: Budget, targets: int) -> float:
    """Of the plan's evaluations, where 1 is all episodes under the six methods."""
    sizes = [
        (each.episodes * len(each.methods) / (targets if stage.role == "specialist" else 1), stage.agents)
        for stage in plan
        for each in stage.evaluations
    ]
    return float(np.average([size for size, _ in sizes], weights=[agents for _, agents in sizes])) / (
        budget.episodes * len(PAPER_METHODS)
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _mean_unit(user_code: UserCode, arm: Arm, budget: Budget) -> _Unit:
    costly = {name: axis for name, axis in arm.space.items() if name in _COSTLY or is_owned(name)}
    # One value of each other axis stands for all.
    shapes = grid({name: costly.get(name, values[-1:]) for name, values in landmarks(arm.space).items()})
    sample = shapes[:: math.ceil(len(shapes) / _SHAPES)]
    return _Unit(*np.mean([_measure(user_code, arm, budget, label(values)) for values in sample], axis=0))


def _measure(user_code: UserCode, arm: Arm, budget: Budget, config: str) -> _Unit:
    sources, targets, lowest = map(np.array, (arm.sources, arm.targets, arm.lowest_rewards))
    env, (settings, kind) = user_code.env, arm.trained(config)
    network = configured(kind, user_code.network, settings)
    warm, timed, played = (
        count // (_TORCH_SLOWNESS if network else 1) for count in (_WARM_STEPS, _TIMED_STEPS, _TIMED_ENV_STEPS)
    )
    # A short warm-up, and a learning rate that cannot diverge, leave the cost of a step as it is.
    replay_size = min(settings.replay_size, warm // 2)
    quick = settings.changed({"replay_size": replay_size, "learning_starts": None, "lr": min(settings.lr, 1e-4)})
    learner = Learner(env, sources, quick, seed=0, fork=warm + timed, lowest_rewards=lowest, network=network)
    with closing(learner):

        def step_seconds() -> float:
            learner.train_until(learner.steps + warm)  # compiles
            return _seconds(partial(learner.train_until, learner.steps + timed)) / timed

        plain = step_seconds()
        constrained = step_seconds() if settings.constraint else plain
        weights, checkpoint = learner.weights(), len(pack(learner.state()))
        stored = learner.replay.state(learner.steps)
    evaluator, six = Evaluator(predictor_of(weights, network), env, sources, lowest, settings.gamma), playable(None)
    evaluator.returns(playable("CGPI-T"), targets[:1], 1)
    curve = _seconds(evaluator.source_returns) * len(curve_steps(budget.steps)) / budget.steps
    every = len(targets) * budget.episodes
    episodes = min(every, max(8, played // (env.horizon or 100)))
    evaluation = _seconds(partial(evaluator.returns, six, targets[:1], episodes)) * every / episodes
    # Frames go into compressed chunks, which both checkpoints share.
    each = len(sealed(stored)) / learner.steps / 2 if env.goals else len(pack(stored)) / quick.replay_size
    replay = each * (min(settings.replay_size, budget.steps) - quick.replay_size)
    return _Unit(plain + curve, constrained + curve, evaluation, len(pack(weights)), checkpoint + replay)

"""What the remaining work will cost, from a short measurement on this machine."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import psutil

from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.arrays import under
from cgpi_ray.evaluation.choice import playable, standard_methods
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.experiment.launch.bundle import UserCode
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.stages import Stage, stages, work_in
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.schedule import curve_steps, keeps_weights
from cgpi_ray.settings.space import Configuration, grid, is_owned, landmarks
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.files import pack
from cgpi_ray.study.request import Request, Trial
from cgpi_ray.study.runs.chunks import sealed
from cgpi_ray.study.runs.run import is_external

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
    untimed: list[str]
    """The Externals, which cannot be timed without training them."""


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
    untimed: list[str] = []
    cores = launch.machines.cpus or psutil.cpu_count() or 1
    for arm, steps, evaluations in work_left:
        if not steps + evaluations:
            continue
        if is_external(arm.algorithm.kind):
            untimed.append(arm.algorithm.name)
            continue
        plan = stages(request, arm)
        unit, left = _mean_unit(launch.bundle.originals[arm.name], request, arm), steps / work_in(plan)[0]
        played = evaluations * _mean_size(plan, request.budget, arm)
        seconds += played * unit.evaluation_seconds
        disk += (
            played
            * len(standard_methods(arm.algorithm.method))
            * len(arm.targets)
            * request.budget.episodes
            * _BYTES_AN_EPISODE
        )
        longest = 0.0
        for stage in plan:
            forked = (
                0 if not stage.start or not arm.forks else 0.5 if stage.role == "reported" and arm.reports_twin else 1
            )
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
    return Estimate(seconds, wall, cores, disk, list(dict.fromkeys(untimed)))


def _mean_size(plan: list[Stage], budget: Budget, arm: Arm) -> float:
    """Of the plan's evaluations, where 1 is all episodes under the standard methods."""
    sizes = [
        (each.episodes * len(each.methods) / (len(arm.targets) if stage.role == "specialist" else 1), stage.agents)
        for stage in plan
        for each in stage.evaluations
    ]
    return float(np.average([size for size, _ in sizes], weights=[agents for _, agents in sizes])) / (
        budget.episodes * len(standard_methods(arm.algorithm.method))
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _mean_unit(code: UserCode, request: Request, arm: Arm) -> _Unit:
    costly = {name: axis for name, axis in arm.space.items() if name in _COSTLY or is_owned(name)}
    # One value of each other axis stands for all.
    shapes = grid({name: costly.get(name, values[-1:]) for name, values in landmarks(arm.space).items()})
    configs = map(Configuration.of, shapes[:: math.ceil(len(shapes) / _SHAPES)])
    trials = (request.trial(arm, config, "reported", 0, request.budget.steps) for config in configs)
    return _Unit(*np.mean([_measure(code, trial, request.budget) for trial in trials], axis=0))


def _measure(code: UserCode, trial: Trial, budget: Budget) -> _Unit:
    arm, env, spec = trial.arm, code.env, code.agent_spec(trial.arm.algorithm.name, trial.run)
    targets, lowest = np.array(arm.targets), np.array(arm.lowest_rewards)
    is_compiled = spec.algorithm.is_papers() and not spec.network
    warm, timed, played = (
        count // (1 if is_compiled else _TORCH_SLOWNESS) for count in (_WARM_STEPS, _TIMED_STEPS, _TIMED_ENV_STEPS)
    )
    # A short warm-up, and a learning rate that cannot diverge, leave the cost of a step as it is.
    quick = spec.settings.starting_by(warm // 2)
    if isinstance(quick, Hyperparameters):
        quick = quick.changed({"lr": min(quick.lr, 1e-4), "target_period": spec.settings.target_period})
    warm = max(warm, quick.first_update + warm // 2)
    learner = Learner(env, replace(spec, settings=quick), seed=0, fork=warm + timed, lowest_rewards=lowest)
    with closing(learner):

        def step_seconds() -> float:
            learner.train_until(learner.steps + warm)  # compiles
            return _seconds(partial(learner.train_until, learner.steps + timed)) / timed

        plain = step_seconds()
        constrained = step_seconds() if trial.run.fork else plain
        weights, state = learner.weights(), learner.state()
    evaluator, own = Evaluator.of(spec, [weights], env, lowest, 0), arm.algorithm.method
    evaluator.returns(evaluator.method_or_policy("CGPI-T"), targets[:1], 1)
    curve = _seconds(evaluator.source_returns) * len(curve_steps(budget.steps)) / budget.steps
    every, standard = len(targets) * budget.episodes, playable(None, own_method=own)
    episodes = min(every, max(8, played // (env.horizon or 100)))
    evaluation = _seconds(partial(evaluator.returns, standard, targets[:1], episodes)) * every / episodes
    replay = 0.0
    if isinstance(quick, Hyperparameters):
        stored = under("replay.", state)
        # Frames go into compressed chunks, which both checkpoints share.
        each = len(sealed(stored)) / learner.steps / 2 if arm.learns_features else len(pack(stored)) / quick.replay_size
        replay = each * (min(spec.settings.replay_size, budget.steps) - quick.replay_size)
    return _Unit(plain + curve, constrained + curve, evaluation, len(pack(weights)), len(pack(state)) + replay)

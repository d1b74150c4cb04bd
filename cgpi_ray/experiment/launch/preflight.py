"""Tries the user's network, algorithms and methods on the driver, so that a mistake never reaches the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from cgpi_ray.algorithms.external import External
from cgpi_ray.algorithms.networks.kinds import is_users
from cgpi_ray.algorithms.spec import AgentSpec, build_psi
from cgpi_ray.core.gpi import Bounds, value_floors
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import UsageError, described
from cgpi_ray.evaluation.methods import Method, users_scores
from cgpi_ray.evaluation.values import Values
from cgpi_ray.experiment.launch.bundle import UserCode
from cgpi_ray.experiment.launch.trial_run import try_algorithm
from cgpi_ray.settings.space import Configuration, grid, owned_by
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.files import key_of
from cgpi_ray.study.runs.run import Run

_MOST_NETWORKS, _MOST_CONFIGURATIONS, _SAMPLE_SIZE = 32, 3, 16


@dataclass
class Samples:
    """A few outputs on made-up inputs, by a description of those. They show edits that no hash of code can."""

    network: dict[str, list[float]] = field(default_factory=dict)
    methods: dict[str, dict[str, list[float]]] = field(default_factory=dict)


def preflight(user_code: UserCode, arm: Arm, samples: Samples) -> None:
    """Adds to `samples`."""
    env, methods, d = user_code.env, user_code.methods, user_code.env.d
    if isinstance(user_code.algorithms[arm.algorithm.name], External):
        return
    for values in islice(grid(owned_by("network", arm.space)), _MOST_NETWORKS if isinstance(arm.network, dict) else 0):
        config = Configuration.of({f"network.{name}": value for name, value in values.items()})
        d = _try_network(env, _spec(user_code, arm, config), samples if is_users(arm.network) else None, values)
    if is_users(arm.algorithm.kind):
        configs = map(Configuration.of, islice(grid(arm.space), _MOST_CONFIGURATIONS))
        try_algorithm(env, arm, [_spec(user_code, arm, config) for config in configs])
    if arm.gives_psi and any(method.rule for method in methods.values()):
        _try_methods(env, arm, methods, d, samples)


def _spec(user_code: UserCode, arm: Arm, config: Configuration) -> AgentSpec:
    settings, network = arm.trained(config)
    return user_code.agent_spec(arm.algorithm.name, Run(arm.env, arm.sources, settings, 0, network=network))


def _try_network(env: EnvInfo, spec: AgentSpec, samples: Samples | None, values: Mapping[str, Any]) -> int:
    """Returns the number of its features. A user's network also takes a gradient, and adds to `samples`."""
    from cgpi_ray.algorithms.networks.modules import steady_torch  # loads torch

    psi = build_psi(spec.new(env.observations.input_shape, env.actions))
    if samples:
        rng = np.random.RandomState(0)  # its stream is frozen across NumPy versions
        obs, z = (rng.rand(*shape).astype(np.float32) for shape in ((3, env.observations.input_size), (3, 2, psi.d)))
        with steady_torch():
            samples.network[key_of([env.observations.input_shape, env.actions, psi.d, values])] = _sample(psi(obs, z))
            try:
                psi.backward(psi.forward_train(obs, z))
            except RuntimeError as error:
                raise UsageError(f"the network's output must be differentiable; got {described(error)}") from error
    return psi.d


def _try_methods(env: EnvInfo, arm: Arm, methods: Mapping[str, Method], d: int, samples: Samples) -> None:

    rng, sources, targets = np.random.RandomState(0), np.array(arm.sources), np.array(arm.targets)
    if arm.learns_features:
        sources, targets = rng.normal(size=(len(sources), d)), rng.normal(size=(len(targets), d))
    bounds = Bounds(sources, value_floors(np.array(arm.lowest_rewards), arm.defaults["gamma"]))
    # The first count matches no other dimension, so that a mistaken axis cannot broadcast.
    for states in (max(len(sources), env.actions, d) + 2, 1):
        psi = rng.normal(size=(states, len(sources) + 1, env.actions, d)).astype(np.float32)
        inputs = key_of([psi.shape, arm.sources, arm.tasks_key, arm.defaults["gamma"]])
        for name, method in methods.items():
            if method.rule:
                target = targets[np.arange(states) % len(targets)]
                scores = users_scores(name, method.rule, Values(psi.copy(), sources.copy(), target, bounds.upper))
                samples.methods.setdefault(name, {})[inputs] = _sample(scores)


def _sample(outputs: np.ndarray) -> list[float]:
    return np.nan_to_num(outputs.ravel()[:_SAMPLE_SIZE]).tolist()

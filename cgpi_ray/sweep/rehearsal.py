"""Tries the user's network and methods on the driver, so that a mistake in them never reaches the cluster."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.errors import UsageError, described
from cgpi_ray.settings.space import grid, owned_by
from cgpi_ray.study.request import Problem
from cgpi_ray.transfer.methods import Method, decide
from cgpi_ray.usfa.networks import Network, configured, new_model, with_settings

_MOST_NETWORKS = 32


def rehearse(env: Environment, problem: Problem, network: Network | None, methods: Mapping[str, Method]) -> None:
    sources, settings = np.array(problem.sources), problem.defaults
    d = env.d
    for values in islice(grid(owned_by("network", problem.space)), _MOST_NETWORKS):
        if built := configured(with_settings(problem.network, values), network, settings):
            model = new_model(env, sources, settings, built, 0, "cpu")
            d = model.d
            if network:
                obs, z = np.zeros((3, env.observations.input_size), np.float32), np.ones((3, 2, d), np.float32)
                try:
                    with model.scope():
                        model.descend(model.learning(obs, z), 1)
                except RuntimeError as error:
                    raise UsageError(f"the network's output must be differentiable; got {described(error)}") from error
    if any(method.rule for method in methods.values()):
        _try_methods(env, problem, methods, d)


def _try_methods(env: Environment, problem: Problem, methods: Mapping[str, Method], d: int) -> None:
    from cgpi_ray.bounds.values import Bounds, value_floors  # these load Numba
    from cgpi_ray.transfer.values import Values

    rng, sources, targets = np.random.default_rng(0), np.array(problem.sources), np.array(problem.targets)
    if env.goals:
        sources, targets = rng.normal(size=(len(sources), d)), rng.normal(size=(len(targets), d))
    bounds = Bounds(sources, value_floors(np.array(problem.lowest_rewards), problem.defaults.gamma))
    # The first count matches no other dimension, so that a mistaken axis cannot broadcast.
    for states in (max(len(sources), env.actions, d) + 2, 1):
        psi = rng.normal(size=(states, len(sources) + 1, env.actions, d)).astype(np.float32)
        for name, method in methods.items():
            if method.rule:
                target = targets[np.arange(states) % len(targets)]
                decide(name, method, Values(psi.copy(), sources.copy(), target, bounds.upper))

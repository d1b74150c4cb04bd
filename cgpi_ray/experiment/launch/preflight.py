"""Tries the user's network and methods on the driver, so that a mistake in them never reaches the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from cgpi_ray.algorithms.networks.choice import configured, new_model, with_settings
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import UsageError, described
from cgpi_ray.evaluation.methods import Method, users_scores
from cgpi_ray.experiment.launch.bundle import UserCode
from cgpi_ray.settings.space import grid, owned_by
from cgpi_ray.study.files import key_of
from cgpi_ray.study.request import Arm

_MOST_NETWORKS, _SAMPLE_SIZE = 32, 16


@dataclass
class Samples:
    """A few outputs on made-up inputs, by a description of those. They show edits that no hash of code can."""

    network: dict[str, list[float]] = field(default_factory=dict)
    methods: dict[str, dict[str, list[float]]] = field(default_factory=dict)


def preflight(user_code: UserCode, arm: Arm, samples: Samples) -> None:
    """Adds to `samples`."""
    (env, network, methods), sources, settings = user_code, np.array(arm.sources), arm.defaults
    d = env.d
    for values in islice(grid(owned_by("network", arm.space)), _MOST_NETWORKS):
        if built := configured(with_settings(arm.network, values), network, settings):
            model = new_model(env, sources, settings, built, 0, "cpu")
            d = model.d
            if network:
                rng = np.random.RandomState(0)  # its stream is frozen across NumPy versions
                obs, z = (
                    rng.rand(*shape).astype(np.float32) for shape in ((3, env.observations.input_size), (3, 2, d))
                )
                inputs = key_of([env.observations.input_shape, env.actions, d, values])
                with model.scope():
                    samples.network[inputs] = _sample(model.online(obs, z))
                    try:
                        model.apply_gradient(model.forward_train(obs, z), 1)
                    except RuntimeError as error:
                        raise UsageError(
                            f"the network's output must be differentiable; got {described(error)}"
                        ) from error
    if any(method.rule for method in methods.values()):
        _try_methods(env, arm, methods, d, samples)


def _try_methods(env: EnvInfo, arm: Arm, methods: Mapping[str, Method], d: int, samples: Samples) -> None:
    from cgpi_ray.core.gpi import Bounds, value_floors  # these load Numba
    from cgpi_ray.evaluation.values import Values

    rng, sources, targets = np.random.RandomState(0), np.array(arm.sources), np.array(arm.targets)
    if env.goals:
        sources, targets = rng.normal(size=(len(sources), d)), rng.normal(size=(len(targets), d))
    bounds = Bounds(sources, value_floors(np.array(arm.lowest_rewards), arm.defaults.gamma))
    # The first count matches no other dimension, so that a mistaken axis cannot broadcast.
    for states in (max(len(sources), env.actions, d) + 2, 1):
        psi = rng.normal(size=(states, len(sources) + 1, env.actions, d)).astype(np.float32)
        inputs = key_of([psi.shape, arm.sources, arm.tasks_key, arm.defaults.gamma])
        for name, method in methods.items():
            if method.rule:
                target = targets[np.arange(states) % len(targets)]
                scores = users_scores(name, method.rule, Values(psi.copy(), sources.copy(), target, bounds.upper))
                samples.methods.setdefault(name, {})[inputs] = _sample(scores)


def _sample(outputs: np.ndarray) -> list[float]:
    return np.nan_to_num(outputs.ravel()[:_SAMPLE_SIZE]).tolist()

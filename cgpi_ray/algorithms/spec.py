"""`AgentSpec`: the code and settings from which an agent is built, for training and for play."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgpi_ray.algorithms.base import POLICY, Algorithm, RunContext
from cgpi_ray.algorithms.networks.psi import SIZES, Psi
from cgpi_ray.algorithms.randomness import Stream, generator
from cgpi_ray.arrays import Arrays
from cgpi_ray.errors import UsageError


@dataclass(frozen=True)
class AgentSpec:
    algorithm: type[Algorithm]
    settings: Any
    sources: np.ndarray
    network: Callable[..., Any] | None = None
    """For a USFA: what builds its torch module from (obs_shape, actions, d). None stands for the MLP."""

    def new(self, obs_shape: tuple[int, ...], actions: int, **facts: Any) -> Algorithm:
        return self.algorithm(RunContext(self.settings, self.sources, obs_shape, actions, self.network, **facts))

    def load(self, weights: Arrays) -> Psi:
        """The network that these weights were taken from."""
        if SIZES not in weights:
            from cgpi_ray.algorithms.networks.numba_mlp import NumbaMLP  # loads Numba

            return NumbaMLP(weights, self.sources.shape[1], trained=False)
        actions, _, *shape = weights[SIZES].tolist()
        psi: Any = build_psi(self.new(tuple(shape), actions))
        psi.load_weights(weights)
        psi.module.requires_grad_(False)
        return psi


def build_psi(algorithm: Algorithm) -> Psi:
    """The algorithm's network, with initial weights that follow from its seed."""
    context = algorithm.context
    if not (context.network or algorithm.overrides("build_network")):
        return algorithm.build_network()

    from cgpi_ray.algorithms.networks.features import FeatureNetwork, FeaturePsi  # these load torch
    from cgpi_ray.algorithms.networks.modules import built
    from cgpi_ray.algorithms.networks.torch_psi import TorchPsi

    sizes, has_features = (context.actions, algorithm.d, *context.obs_shape), algorithm.method != POLICY
    seed = int(generator(context.seed, Stream.WEIGHTS).integers(2**31))
    own = algorithm.overrides("build_network")
    call = f"{type(algorithm).__name__}.build_network()" if own else "network(obs_shape, actions, d, **settings)"
    module = built(algorithm.build_network, call, sizes, seed, has_features=has_features)
    if not own and not any(parameter.requires_grad for parameter in module.parameters()):
        raise UsageError("the network has no parameters to train; keep its layers in attributes or a ModuleList")
    kind = FeaturePsi if isinstance(module, FeatureNetwork) else TorchPsi
    psi = kind(module.to(context.device), sizes, seed=seed, device=context.device, has_features=has_features)
    psi.probe()
    return psi

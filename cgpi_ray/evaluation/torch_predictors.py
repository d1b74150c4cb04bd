"""Predictors that go through torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from cgpi_ray.algorithms.networks.choice import Network
from cgpi_ray.algorithms.networks.feature_network import FeatureNetwork
from cgpi_ray.algorithms.networks.model import Weights
from cgpi_ray.algorithms.networks.modules import SIZES, for_each_policy, loaded, steady_torch
from cgpi_ray.envs.observations import encode, stored_encoding
from cgpi_ray.evaluation.predictors import Predictor


class TorchPredictor(Predictor):
    """For any function from tensors obs (N, ...) and z (N, d) to ψ (N, actions, d)."""

    def __init__(self, psi: Any, actions: int, inputs: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        self._psi, self._actions, self._inputs = psi, actions, inputs

    @contextmanager
    def scope(self) -> Iterator[None]:
        with steady_torch(), torch.no_grad():
            torch.default_generator.manual_seed(0)
            yield

    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        inputs = torch.tensor(self._inputs(obs), dtype=torch.float32)
        return for_each_policy(self._psi, inputs, torch.tensor(z), self._actions).double().numpy(force=True)


class _FeaturePredictor(TorchPredictor):
    def task_vectors(self, tasks: np.ndarray) -> np.ndarray:
        # One at a time, so that a goal's vector does not depend on which others are played.
        return np.array([self._psi.task(torch.tensor(goal, dtype=torch.float32)).numpy() for goal in tasks], float)

    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._psi.successors(self._psi.encoder(torch.from_numpy(obs)), torch.from_numpy(z)).numpy()


def stored_predictor(weights: Weights, network: Network) -> Predictor:
    module, (actions, _, *shape), encoding = loaded(network, weights), weights[SIZES].tolist(), stored_encoding(weights)
    if isinstance(module, FeatureNetwork):
        return _FeaturePredictor(module, actions)
    return TorchPredictor(module, actions, lambda obs: encode(encoding, obs).reshape(-1, *shape))

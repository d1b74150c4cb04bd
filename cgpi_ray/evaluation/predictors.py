"""Stored weights, ready to play."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from cgpi_ray.algorithms.networks.choice import Network
from cgpi_ray.algorithms.networks.model import Weights
from cgpi_ray.envs.observations import encode, stored_encoding
from cgpi_ray.kernels.mlp import Mlp


class Predictor:
    earlier: Sequence["Predictor"] = ()
    """The same run's at `averaged_steps`."""

    def averaged(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.mean([each(obs, z) for each in (*self.earlier, self)], axis=0)

    def scope(self) -> AbstractContextManager[Any]:
        """Calls are made inside this."""
        return nullcontext()

    def task_vectors(self, tasks: np.ndarray) -> np.ndarray:
        """w (N, d). Where features are learned, the tasks are goals and these are w̃(g)."""
        return tasks

    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The environment's obs (N, ...) and z (N, policies, d) give ψ (N, policies, actions, d)."""
        raise NotImplementedError


class _TunedPredictor(Predictor):
    def __init__(self, weights: Weights) -> None:
        self._network, self._encoding = Mlp(weights), stored_encoding(weights)

    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._network(encode(self._encoding, obs), z)


def predictor_of(weights: Weights, network: Network | None, earlier: Sequence[Weights] = ()) -> Predictor:
    predictor = _single(weights, network)
    predictor.earlier = [_single(each, network) for each in earlier]
    return predictor


def _single(weights: Weights, network: Network | None) -> Predictor:
    if network is None:
        return _TunedPredictor(weights)

    from cgpi_ray.evaluation.torch_predictors import stored_predictor  # loads torch

    return stored_predictor(weights, network)

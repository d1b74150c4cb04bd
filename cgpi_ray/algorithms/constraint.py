"""Constrained training: the TD loss plus a penalty on action-values outside [L, U]."""

import numpy as np

from cgpi_ray.algorithms.networks.model import Model
from cgpi_ray.core.gpi import Bounds, gpi_values, value_floors
from cgpi_ray.kernels.losses import add_bounds_loss, td_loss
from cgpi_ray.settings.hyperparameters import Hyperparameters


class Constraint:
    def __init__(self, sources: np.ndarray, lowest_rewards: np.ndarray, settings: Hyperparameters) -> None:
        batch, d = settings.batch_size, sources.shape[1]
        self._weight = settings.constraint
        self._bounds = Bounds(sources, value_floors(lowest_rewards, settings.gamma))
        self._source_policies = np.tile(sources.astype(np.float32), (batch, 1, 1))
        self._policies = np.zeros((batch, settings.policy_samples + 1, d), np.float32)
        self._targets = np.zeros((batch, d))

    def loss(
        self,
        model: Model,
        obs: np.ndarray,
        z: np.ndarray,
        actions: np.ndarray,
        y: np.ndarray,
        task: np.ndarray,
    ) -> tuple[float, np.ndarray]:
        """The whole loss and its gradient by ψ. w' rides along as one more policy, so one backward pass serves both."""
        self._targets[:] = task
        source_psi = model.online(obs, self._source_policies)
        lower, upper = gpi_values(source_psi, self._targets), self._bounds.upper(source_psi, self._targets)
        self._policies[:, :-1], self._policies[:, -1] = z, task
        psi = model.forward_train(obs, self._policies)
        loss, gradient = td_loss(psi, actions, y)
        return loss + add_bounds_loss(psi, task, lower, upper, self._weight, gradient), gradient

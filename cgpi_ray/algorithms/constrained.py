"""Constrained training: the USFA, with a penalty on action-values outside the bounds [L, U]."""

from typing import Any

import numpy as np
from pydantic import Field

from cgpi_ray.algorithms.replay import Batch
from cgpi_ray.algorithms.usfa import USFA
from cgpi_ray.core.gpi import Bounds, gpi_values, value_floors
from cgpi_ray.kernels.bootstrap import add_interval_error
from cgpi_ray.settings.hyperparameters import Hyperparameters


class ConstrainedUSFA(USFA):
    """From half the budget on, it adds `constraint` × `core.td.bounds_loss` on a task drawn from the sources' span.

    The first half is plain training, which all values of `constraint` share.
    """

    class Settings(Hyperparameters):
        constraint: float = Field(default=0.1, ge=0)

    forks = True

    def setup(self) -> None:
        super().setup()
        if self.settings.constraint:
            assert self.context.lowest_rewards is not None
            self._bounds = Bounds(self.sources, value_floors(self.context.lowest_rewards, self.settings.gamma))
            self._buffers: dict[tuple[int, ...], tuple[np.ndarray, ...]] = {}
            self._not_saved |= {"_bounds", "_buffers"}

    def backward(self, batch: Batch, target: Any) -> float:
        if not self.settings.constraint or self.steps <= self.context.fork:
            return super().backward(batch, target)
        batch, target = self._bridge.taken(batch, target)
        task = self.draws.spanned_task(self.steps - 1)
        sources, tasks, z = self._buffers.get(batch.z.shape) or self._new_buffers(*batch.z.shape)
        # w' rides along as one more policy, so one backward pass serves both parts of the loss.
        tasks[:], z[:, :-1], z[:, -1] = task, batch.z, task

        source_psi = self.psi_network(batch.obs, sources)
        lower, upper = gpi_values(source_psi, tasks), self._bounds.upper(source_psi, tasks)
        psi = self.psi_network.forward_train(batch.obs, z)
        psi = psi.copy() if self._bridge.has_own_loss else psi  # that loss may make a pass of its own
        loss, gradient = self._bridge.loss_and_gradient(psi, batch.action, target)
        loss += add_interval_error(psi, task, lower, upper, self.settings.constraint, gradient)
        self.psi_network.backward(gradient)
        return loss

    def _new_buffers(self, states: int, policies: int, d: int) -> tuple[np.ndarray, ...]:
        """For each state: the sources as policy vectors, room for w', and room for the batch's z with w'."""
        sources = np.tile(self.sources.astype(np.float32), (states, 1, 1))
        made = sources, np.empty((states, d)), np.empty((states, policies + 1, d), np.float32)
        return self._buffers.setdefault((states, policies, d), made)

"""A `Model` that also learns φ̃ and w̃, by regressing φ̃·w̃(g) on the reward."""

from typing import Any

import numpy as np
import torch

from cgpi_ray.algorithms.networks.autograd import TorchModel
from cgpi_ray.algorithms.networks.model import Weights


class FeatureModel(TorchModel):
    """The encoder runs once for each frame stack, whatever the number of policy vectors."""

    def __init__(self, *arguments: Any, sources: np.ndarray) -> None:
        super().__init__(*arguments)
        self._sources = sources.astype(np.float32)
        self._totals = np.zeros(3)
        """Of learned rewards in minibatches: their number, their squared error, and how many were below 0."""

    def _pass(self, module: Any, obs: np.ndarray, z: np.ndarray) -> torch.Tensor:
        return module.successors(module.encoder(torch.from_numpy(obs)), self._tensor(z))

    @torch.no_grad()
    def task_vectors(self, goals: np.ndarray) -> np.ndarray:
        return self._online.task(self._tensor(goals)).numpy(force=True)

    @torch.enable_grad()
    def regress(
        self, obs: np.ndarray, actions: np.ndarray, goals: np.ndarray, rewards: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """φ̃(s, a) and w̃(g), each (N, d). The next `forward_train` pass shares these states' encoding."""
        self._latent = self._online.encoder(torch.from_numpy(obs))
        phi = self._online.phi(self._latent)[torch.arange(len(obs)), self._tensor(actions)]
        tasks = self._online.task(self._tensor(goals))
        self._rewards = (phi * tasks).sum(dim=1)
        learned = self._rewards.numpy(force=True)
        self._errors = learned - rewards
        self._totals += len(obs), self._errors @ self._errors, (learned < 0).sum()
        return phi.numpy(force=True), tasks.numpy(force=True)

    @torch.enable_grad()
    def forward_train(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        self._psi = self._online.successors(self._latent, self._tensor(z))
        return self._psi.numpy(force=True)

    def _backward(self, psi_gradient: torch.Tensor) -> None:
        reward_gradient = self._tensor(self._errors * np.float32(2 / len(self._errors)))
        torch.autograd.backward([self._psi, self._rewards], [psi_gradient, reward_gradient])

    def state(self) -> Weights:
        return super().state() | {"reward_totals": self._totals.copy()}

    def restore(self, state: Weights) -> None:
        super().restore(state)
        self._totals = state["reward_totals"].copy()

    def diagnostics(self) -> dict[str, Any]:
        with self.scope():
            singular = np.linalg.svd(self.task_vectors(self._sources), compute_uv=False)
        return {"reward_totals": self._totals.tolist(), "singular_values": singular.tolist()}

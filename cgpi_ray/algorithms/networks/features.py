"""The network that learns its own features: one encoder under ψ̃ and φ̃, and a task encoder w̃."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from pydantic import Field
from torch import nn

from cgpi_ray.algorithms.networks.torch_psi import TorchPsi
from cgpi_ray.errors import UsageError
from cgpi_ray.kernels.pixels import COLOURS, STACK, interleaved
from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.numbers import Count

_TASK_UNITS = 16
_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
"""Channels, kernel and stride, as in Mnih et al."""
_SMALLEST_FRAME = 36


class _Sizes(Settings):
    features: Count = Field(le=256)
    latent: Count = Field(le=8192)


def _mlp(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*[part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU(inplace=True))][:-1])


class _Cnn(nn.Module):
    def __init__(self, shape: Sequence[int], latent: int) -> None:
        super().__init__()
        stack, height, width, colours = shape
        if min(height, width) < _SMALLEST_FRAME or (stack, colours) != (STACK, COLOURS):
            raise UsageError(
                f"the CNN needs RGB frames of at least {_SMALLEST_FRAME} pixels a side; got {tuple(shape[1:])}"
            )
        layers: list[nn.Module] = []
        channels = stack * colours
        for filters, kernel, stride in _CONVOLUTIONS:
            layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
            channels, height, width = filters, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.convolutions = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.out = nn.Linear(channels * height * width, latent)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(N, stack, height, width, colours), from 0 to 255."""
        pixels = torch.from_numpy(interleaved(np.ascontiguousarray(frames.numpy(force=True)))).to(self.out.weight)
        return self.out(self.convolutions(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1))


class _Dense(nn.Module):
    def __init__(self, shape: Sequence[int], latent: int) -> None:
        super().__init__()
        self.layers = _mlp(math.prod(shape), latent, latent)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.layers(states.flatten(1).to(next(self.parameters())))


class FeatureNetwork(nn.Module):
    def __init__(
        self,
        obs_shape: tuple[int, ...],
        actions: int,
        goal_size: int,
        *,
        hidden: Sequence[int],
        features: int = 2,
        latent: int = 64,
    ) -> None:
        super().__init__()
        sizes = _Sizes.checked(features=features, latent=latent)
        self.learned_d = d = sizes.features
        latent = sizes.latent
        reader = (_Cnn if len(obs_shape) == 4 else _Dense)(obs_shape, latent)
        self.encoder = nn.Sequential(reader, nn.ReLU())
        self.psi_head, self.phi_head = _mlp(latent + d, *hidden, actions * d), _mlp(latent, latent, actions * d)
        self.task = _mlp(goal_size, _TASK_UNITS, d)

    def successors(self, latent: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """latent (N, size) and z (N, policies, d) give ψ̃ (N, policies, actions, d)."""
        inputs = torch.cat([latent[:, None].expand(-1, z.shape[1], -1), z], dim=2)
        return self.psi_head(inputs).unflatten(2, (-1, self.learned_d))

    def phi(self, latent: torch.Tensor) -> torch.Tensor:
        """φ̃ (N, actions, d)."""
        return self.phi_head(latent).unflatten(1, (-1, self.learned_d))

    def forward(self, obs: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return self.successors(self.encoder(obs), z[:, None])[:, 0]


class FeaturePsi(TorchPsi):
    """A `FeatureNetwork` on arrays. Its encoder runs once for each frame stack, however many policy vectors it has."""

    module: FeatureNetwork

    def _forward(self, obs: np.ndarray, z: np.ndarray) -> torch.Tensor:
        return self.module.successors(self.module.encoder(torch.from_numpy(obs)), self._tensor(z)).flatten(0, 1)

    def predict(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self(obs, z)

    @torch.no_grad()
    def task_vectors(self, tasks: np.ndarray) -> np.ndarray:
        return self.module.task(self._tensor(np.asarray(tasks, np.float32))).numpy(force=True)

    @torch.enable_grad()
    def regress(self, obs: np.ndarray, actions: np.ndarray, goals: np.ndarray) -> tuple[np.ndarray, ...]:
        """φ̃(s, a) (N, d), w̃(g) (N, d) and their product (N,). The next `forward_train` reuses the encoding."""
        self._latent = self.module.encoder(torch.from_numpy(obs))
        phi = self.module.phi(self._latent)[torch.arange(len(obs)), self._tensor(actions)]
        tasks = self.module.task(self._tensor(goals))
        self._rewards = (phi * tasks).sum(dim=1)
        return phi.numpy(force=True), tasks.numpy(force=True), self._rewards.numpy(force=True)

    @torch.enable_grad()
    def forward_train(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        self._output = self.module.successors(self._latent, self._tensor(z))
        return self._output.numpy(force=True)

    def backward_with_rewards(self, gradient: np.ndarray, reward_gradient: np.ndarray) -> None:
        """As `backward`, for a loss that also depends on the rewards of the latest `regress`."""
        torch.autograd.backward([self._output, self._rewards], [self._tensor(gradient), self._tensor(reward_gradient)])

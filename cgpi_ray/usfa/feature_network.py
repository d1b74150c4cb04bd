"""The USFA that learns its own features: one encoder under ψ̃ and φ̃, and a task encoder w̃."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from pydantic import Field
from torch import nn

from cgpi_ray.settings.errors import Settings, UsageError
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
        if min(height, width) < _SMALLEST_FRAME:
            raise UsageError(f"the CNN needs frames of at least {_SMALLEST_FRAME} pixels a side; got {height}x{width}")
        layers: list[nn.Module] = []
        channels = stack * colours
        for filters, kernel, stride in _CONVOLUTIONS:
            layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
            channels, height, width = filters, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.convolutions = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.out = nn.Linear(channels * height * width, latent)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(N, stack, height, width, colours), from 0 to 255."""
        pixels = torch.cat(frames.unbind(1), dim=3).float().sub_(127.5).mul_(1 / 127.5)
        return self.out(self.convolutions(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1))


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
        reader = (
            _Cnn(obs_shape, latent)
            if len(obs_shape) == 4
            else nn.Sequential(nn.Flatten(), _mlp(math.prod(obs_shape), latent, latent))
        )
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

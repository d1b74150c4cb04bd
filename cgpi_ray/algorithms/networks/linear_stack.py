"""The Numba MLP's weights as a torch module, so that a user's torch code reads and edits them in place."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import nn

from cgpi_ray.kernels.mlp import Parameters


class LinearStack(nn.Module):
    """ψ(s, z) as Linear layers and ReLUs on concat(s, z). The parameters are views of `weights`."""

    def __init__(self, weights: Parameters) -> None:
        super().__init__()
        # The meta device leaves torch's global generator untouched.
        self.layers = nn.ModuleList(nn.Linear(*pair, device="meta") for pair in pairwise(weights.sizes))
        self.load_state_dict(
            {name: torch.from_numpy(view) for name, view in weights.named_views().items()}, assign=True
        )

    def forward(self, obs: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return self.through(self.layers, obs, z)

    @staticmethod
    def through(layers: nn.ModuleList, obs: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        values = torch.cat([obs, z], dim=1)
        for layer in layers[:-1]:
            values = torch.relu(layer(values))
        return layers[-1](values).unflatten(1, (-1, z.shape[1]))

    def with_own_memory(self) -> Self:
        """Replaces the views by ordinary tensors."""
        self.load_state_dict({name: each.contiguous().clone() for name, each in self.state_dict().items()}, assign=True)
        return self

    @cached_property
    def _listed(self) -> list[nn.Parameter]:
        return list(self.parameters())

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._listed:
            parameter.grad = None

    def share_gradient(self, gradient: Parameters) -> None:
        """Adds what autograd has found to `gradient`, which then serves as the parameters' own."""
        if "_gradients" not in vars(self):
            self._gradients = list(map(torch.from_numpy, gradient.named_views().values()))
        for parameter, total in zip(self._listed, self._gradients, strict=True):
            parameter.grad = total if parameter.grad is None else total.add_(parameter.grad)


class DenseCopies:
    """Stand-ins for parameters with gaps between their rows, which torch's fused optimisers would misread."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters: list[nn.Parameter] = []
        self._pairs = []
        for parameter in parameters:
            copy = nn.Parameter(parameter.detach().clone())
            if copy.stride() != parameter.stride():
                copy.grad = torch.zeros_like(copy)
                self._pairs.append((parameter, copy))
            self.parameters.append(parameter if copy.grad is None else copy)

    @torch.no_grad()
    def step(self, optimiser: torch.optim.Optimizer) -> None:
        for parameter, copy in self._pairs:
            copy.copy_(parameter)
            copy.grad = None if parameter.grad is None else torch.empty_like(copy).copy_(parameter.grad)
        optimiser.step()
        for parameter, copy in self._pairs:
            parameter.copy_(copy)

"""The Numba MLP's weights as a torch module, so that a user's torch code reads and edits them in place."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Self

import torch
from torch import nn

from cgpi_ray.errors import MisbehaviourError
from cgpi_ray.kernels.mlp import Parameters


class LinearStack(nn.Module):
    """ψ(s, z) as Linear layers and ReLUs on concat(s, z). The parameters are views of `weights`."""

    def __init__(self, weights: Parameters, gradient: Parameters | None) -> None:
        super().__init__()
        views = {name: torch.from_numpy(view) for name, view in weights.named_views().items()}
        self._views = list(views.values())
        self._gradients = list(map(torch.from_numpy, gradient.named_views().values())) if gradient else []
        # The meta device leaves torch's global generator untouched.
        self.layers = nn.ModuleList(nn.Linear(*pair, device="meta") for pair in pairwise(weights.sizes))
        self.load_state_dict(views, assign=True)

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

    def _listed(self) -> list[Any]:
        """The parameters, read from torch's own dictionaries, since `parameters()` outlasts a small pass."""
        layers: Any = self._modules["layers"]
        listed = [each for layer in layers._modules.values() for each in layer._parameters.values()]
        if len(listed) != len(self._views):
            raise MisbehaviourError("the built-in network's layers cannot be changed; override build_network instead")
        return listed

    def rejoin(self) -> None:
        """Takes in the value of any parameter that was replaced, as by `parameter.data = ...`, and not edited."""
        for parameter, view in zip(self._listed(), self._views, strict=True):
            if parameter.data_ptr() != view.data_ptr():
                parameter.data = view.copy_(parameter.detach())

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._listed():
            parameter.grad = None

    def share_gradient(self) -> None:
        """Adds what autograd has found to the compiled gradient, which then serves as the parameters' own."""
        for parameter, total in zip(self._listed(), self._gradients, strict=True):
            if parameter.requires_grad:
                parameter.grad = total if parameter.grad is None else total.add_(parameter.grad)

    def rejoin_gradient(self) -> None:
        """As `rejoin`, for the gradients too. One that is missing, as a frozen layer's is, counts as zero."""
        self.rejoin()
        for parameter, total in zip(self._listed(), self._gradients, strict=True):
            if parameter.grad is None:
                total.zero_()
            elif parameter.grad.data_ptr() != total.data_ptr():
                total.copy_(parameter.grad)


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

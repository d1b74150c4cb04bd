"""Any torch network as a `Model`."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from cgpi_ray.algorithms.networks.model import Model, Weights, prefixed, under
from cgpi_ray.algorithms.networks.modules import (
    arrays_of,
    built,
    for_each_policy,
    module_weights,
    steady_torch,
    tensors_of,
)


class TorchModel(Model):
    """The network is in training mode for the differentiated pass alone, as dropout and batch norm expect."""

    def __init__(self, network: Callable[..., Any], sizes: Sequence[int], lr: float, seed: int, device: str) -> None:
        self._sizes, self._device, self._seed, self._passes = sizes, torch.device(device), seed, 0
        self._online: Any = built(network, sizes, seed).to(self._device)
        self._target = copy.deepcopy(self._online).requires_grad_(False)
        self.d = getattr(self._online, "learned_d", sizes[1])
        self._trained = {name: each for name, each in self._online.named_parameters() if each.requires_grad}
        self._optimiser = torch.optim.Adam(self._trained.values(), lr=lr, fused=True)

    def scope(self) -> AbstractContextManager[Any]:
        return steady_torch()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self._device)

    def _pass(self, module: Any, obs: np.ndarray, z: np.ndarray) -> torch.Tensor:
        # Seeded by its number, so that a network with dropout or noise resumes exactly.
        self._passes += 1
        episodes = torch.default_generator.get_state()  # the environment may draw from this generator too
        torch.default_generator.manual_seed(self._seed + self._passes)
        psi = for_each_policy(module, self._tensor(obs).view(-1, *self._sizes[2:]), self._tensor(z), self._sizes[0])
        torch.default_generator.set_state(episodes)
        return psi

    @torch.no_grad()
    def online(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _array(self._pass(self._online, obs, z))

    @torch.no_grad()
    def target(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _array(self._pass(self._target, obs, z))

    def forward_train(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        with torch.enable_grad():
            self._psi = self._pass(self._online.train(), obs, z)
        self._online.eval()
        return _array(self._psi)

    def apply_gradient(self, psi_gradient: np.ndarray, update: int) -> None:
        for parameter in self._trained.values():
            parameter.grad = None
        self._backward(self._tensor(psi_gradient))
        self._optimiser.step()

    def _backward(self, psi_gradient: torch.Tensor) -> None:
        self._psi.backward(psi_gradient)

    def copy_to_target(self) -> None:
        self._target.load_state_dict(self._online.state_dict())

    def weights(self) -> Weights:
        return module_weights(self._online, self._sizes)

    def state(self) -> Weights:
        state = {"passes": np.array(self._passes, np.int64)}
        state |= prefixed("online.", arrays_of(self._online.state_dict()))
        state |= prefixed("target.", arrays_of(self._target.state_dict()))
        for name, parameter in self._trained.items():
            state |= prefixed(f"adam.{name}:", arrays_of(self._optimiser.state.get(parameter, {})))
        return state

    def restore(self, state: Weights) -> None:
        self._passes = int(state["passes"])
        self._online.load_state_dict(tensors_of(under("online.", state)))
        self._target.load_state_dict(tensors_of(under("target.", state)))
        for name, parameter in self._trained.items():
            # The fused step reads a moment in its parameter's memory order.
            self._optimiser.state[parameter] = {
                part: value.to(self._device) if part == "step" else torch.empty_like(parameter).copy_(value)
                for part, value in tensors_of(under(f"adam.{name}:", state)).items()
            }


def _array(psi: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(psi.numpy(force=True), np.float32)

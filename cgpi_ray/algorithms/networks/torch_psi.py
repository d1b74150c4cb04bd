"""Any torch module, or any function of tensors, as a `Psi`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from cgpi_ray.algorithms.networks.fused_adam import FusedAdam
from cgpi_ray.algorithms.networks.mlp_module import MLP
from cgpi_ray.algorithms.networks.modules import arrays_of, backpropagate, checked_call, steady_torch, tensors_of
from cgpi_ray.algorithms.networks.psi import SIZES, Optimiser, Psi
from cgpi_ray.arrays import Arrays, prefixed, under
from cgpi_ray.errors import UsageError

_PREFIX, _PROBE_ROWS = "module.", 5


@dataclass
class Passes:
    """A count of the passes of a network and its target. Each is seeded by its number, so dropout resumes exactly."""

    seed: int
    count: int = 0


class TorchPsi(Psi):
    """The module is in training mode for the differentiated pass alone, as dropout and batch norm expect."""

    def __init__(
        self, module: Any, sizes: Sequence[int], *, seed: int = 0, device: str = "cpu", has_features: bool = True
    ) -> None:
        """`sizes` is (actions, d, *obs_shape). Without features, the module gives one score for each action."""
        self.module, self._sizes, self._device = module, sizes, torch.device(device)
        self.d, self.passes, self._has_features = getattr(module, "learned_d", sizes[1]), Passes(seed), has_features
        self._parts = list(module.modules()) if isinstance(module, torch.nn.Module) else []
        self._on_cpu, self._trains_without_noise = self._device.type == "cpu", False
        self._has_own_modes = any(type(part).train is not torch.nn.Module.train for part in self._parts)

    def probe(self) -> None:
        """Lets the outputs of a network on the tuned `MLP` be cached, if it treats each row alone and adds no noise.

        Other networks make every pass, since the runs that studies hold of them were made so.
        """
        if not any(isinstance(part, MLP) for part in self._parts) or not self._on_cpu:
            return
        rng = np.random.default_rng(0)
        obs, z = (
            rng.random((_PROBE_ROWS, *self._sizes[2:]), np.float32),
            rng.random((_PROBE_ROWS, 2, self.d), np.float32),
        )
        in_training = copy.copy(self)
        in_training.module = copy.deepcopy(self.module).train()
        with self.playing():
            unused = torch.default_generator.get_state()
            together, apart = self.predict(obs, z)[-1], self.predict(obs[-1:], z[-1:])[0]
            is_quiet = torch.equal(unused, torch.default_generator.get_state())
            in_training.predict(obs, z)
            self._trains_without_noise = torch.equal(unused, torch.default_generator.get_state())
        self.may_be_cached = is_quiet and np.allclose(together, apart, rtol=1e-4, atol=1e-6)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        """A tensor that may share the array's memory."""
        return torch.from_numpy(array) if self._on_cpu else torch.tensor(array, device=self._device)

    def _each_policy(self, obs: np.ndarray, z: np.ndarray) -> torch.Tensor:
        """The module's output (N × policies, ...). NumPy does the shaping, as each call into torch costs more."""
        rows = obs.astype(np.float32, copy=False).reshape(len(z), *self._sizes[2:]).repeat(z.shape[1], axis=0)
        inputs = self._tensor(rows), self._tensor(z.reshape(-1, z.shape[2]).copy())
        return checked_call(self.module, *inputs, self._sizes[0], has_features=self._has_features)

    def _forward(self, obs: np.ndarray, z: np.ndarray) -> torch.Tensor:
        self.passes.count += 1
        outer = torch.default_generator.get_state()  # the environment may draw from this generator too
        torch.default_generator.manual_seed(self.passes.seed + self.passes.count)
        psi = self._each_policy(obs, z)
        torch.default_generator.set_state(outer)
        return psi

    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        with torch.set_grad_enabled(False):
            return _by_policy(self._each_policy(obs, z) if self.may_be_cached else self._forward(obs, z), z)

    def predict(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _by_policy(self._each_policy(obs, z).double(), z, np.float64)

    @contextmanager
    def playing(self) -> Iterator[None]:
        with steady_torch(), torch.no_grad():
            torch.default_generator.manual_seed(0)
            yield

    def forward_train(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        self.set_mode(training=True)
        with torch.set_grad_enabled(True):
            self._output = self._each_policy(obs, z) if self._trains_without_noise else self._forward(obs, z)
        self.set_mode(training=False)
        return _by_policy(self._output, z)

    def set_mode(self, *, training: bool) -> None:
        """As `Module.train` does, but several times as fast where no part has its own."""
        if self._has_own_modes:
            self.module.train(training)
        else:
            for part in self._parts:
                vars(part)["training"] = training

    def backward(self, gradient: np.ndarray) -> None:
        backpropagate(self._output, self._tensor(gradient.reshape(self._output.shape)))

    @cached_property
    def trained_parameters(self) -> dict[str, torch.nn.Parameter]:
        return {name: each for name, each in self.module.named_parameters() if each.requires_grad}

    def zero_gradient(self) -> None:
        for parameter in self.trained_parameters.values():
            parameter.grad = None

    def adam(self, lr: float) -> Optimiser:
        return _TorchAdam(self.trained_parameters, lr)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.module = copy.deepcopy(self.module).requires_grad_(False)
        return twin

    def copy_from(self, other: Self) -> None:
        self.module.load_state_dict(other.module.state_dict())

    def state(self) -> Arrays:
        return arrays_of(self.module.state_dict())

    def load_state(self, state: Arrays) -> None:
        self.module.load_state_dict(tensors_of(state))

    def weights(self) -> Arrays:
        return prefixed(_PREFIX, self.state()) | {SIZES: np.array(self._sizes, np.int64)}

    def training_state(self) -> Arrays:
        return {"passes": np.array(self.passes.count, np.int64)}

    def load_training_state(self, state: Arrays) -> None:
        self.passes.count = int(state["passes"])

    def load_weights(self, weights: Arrays) -> None:
        try:
            self.load_state(under(_PREFIX, weights))
        except RuntimeError as error:
            reason = " ".join(str(error).split())[:300]
            raise UsageError(f"the stored weights are not this network's: {reason}") from None


class _TorchAdam(Optimiser):
    def __init__(self, parameters: dict[str, torch.nn.Parameter], lr: float) -> None:
        self._parameters, self._adam = parameters, FusedAdam(parameters.values(), lr)

    def step(self) -> None:
        self._adam.step()

    def state(self) -> Arrays:
        moments = ((name, self._adam.state.get(parameter, {})) for name, parameter in self._parameters.items())
        return {f"{name}:{part}": array for name, own in moments for part, array in arrays_of(own).items()}

    def load_state(self, state: Arrays) -> None:
        for name, parameter in self._parameters.items():
            if not (moments := under(f"{name}:", state)):
                continue
            # The fused step reads a moment in its parameter's memory order.
            self._adam.state[parameter] = {
                part: value.to(parameter.device) if part == "step" else torch.empty_like(parameter).copy_(value)
                for part, value in tensors_of(moments).items()
            }


def _by_policy(psi: torch.Tensor, z: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
    array = np.ascontiguousarray(psi.numpy(force=True), dtype)
    return array.reshape(*z.shape[:2], *array.shape[1:])

"""The paper's network, an MLP on concat(s, z), computed by Numba. It loads torch only if `module` is used."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from cgpi_ray.algorithms.networks.psi import Optimiser, Psi
from cgpi_ray.arrays import Arrays, under
from cgpi_ray.kernels.adam import Adam
from cgpi_ray.kernels.mlp import Backward, Mlp, Parameters


class NumbaMLP(Psi):
    may_be_cached = rows_are_exact = True

    def __init__(self, weights: Arrays, d: int, *, trained: bool = True) -> None:
        self.d, self._mlp, self._trained = d, Mlp(weights), trained
        self._train_inputs: tuple[np.ndarray, np.ndarray] | None = None
        self._overwritten = self._has_gradient = False
        self._module: Any = None

    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        if self._module is not None:
            self._module.rejoin()
        self._overwritten = True
        return self._mlp(obs, z)

    def predict(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self(obs.reshape(len(obs), -1), z)

    def forward_train(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        psi = self(obs, z)
        self._train_inputs, self._overwritten = (obs, z), False
        return psi

    @cached_property
    def backward_pass(self) -> Backward:
        return Backward(self._mlp)

    def backward(self, gradient: np.ndarray) -> None:
        if self._overwritten and self._train_inputs:  # a user's loss made a pass of its own
            self._mlp(*self._train_inputs)
        self.backward_pass(gradient)
        self._has_gradient = True
        if self._module is not None:
            self._module.share_gradient()

    def zero_gradient(self) -> None:
        self._has_gradient = False
        if self._module is not None:
            self._module.zero_grad()

    @property
    def module(self) -> Any:
        if self._module is None:
            from cgpi_ray.algorithms.networks.linear_stack import LinearStack

            gradient = self.backward_pass.gradient if self._trained else None
            self._module = LinearStack(self._mlp.parameters, gradient).requires_grad_(self._trained)
            if self._has_gradient:
                self._module.share_gradient()
        return self._module

    def parameters(self) -> Parameters:
        """The weights, with whatever a user's torch code has done to them."""
        if self._module is not None:
            self._module.rejoin()
        return self._mlp.parameters

    def gradient(self) -> Parameters:
        if self._module is not None:
            self._module.rejoin_gradient()
        return self.backward_pass.gradient

    def adam(self, lr: float) -> Optimiser:
        return _NumbaAdam(self, lr)

    def copy(self) -> Self:
        return type(self)(self.state(), self.d, trained=False)

    def copy_from(self, other: Self) -> None:
        self.parameters().flat[:] = other.parameters().flat

    def state(self) -> Arrays:
        return self.parameters().export()

    def load_state(self, state: Arrays) -> None:
        self.parameters().load(state)

    def weights(self) -> Arrays:
        return self.state()


class _NumbaAdam(Optimiser):
    def __init__(self, network: NumbaMLP, lr: float) -> None:
        self._network, self._adam, self._steps = network, Adam(network.parameters(), lr), 0

    def step(self) -> None:
        self._steps += 1
        self._adam.step(self._network.gradient(), self._steps)

    def state(self) -> Arrays:
        moments = self._adam.mean.export("mean.") | self._adam.square.export("square.")
        return moments | {"steps": np.array(self._steps, np.int64)}

    def load_state(self, state: Arrays) -> None:
        self._adam.mean.load(under("mean.", state))
        self._adam.square.load(under("square.", state))
        self._steps = int(state["steps"])

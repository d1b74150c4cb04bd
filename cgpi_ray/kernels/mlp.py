"""The USFA's forward and backward pass without torch: the tuned twin of `Agent`, held equal to it by a test."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from cgpi_ray.kernels.products import BLOCK, aligned_zeros, multiply, padded, transpose

Weights = dict[str, np.ndarray]

_RELU, _LINEAR = 0.0, -math.inf


def initial_weights(sizes: Sequence[int], *, rng: np.random.Generator) -> Weights:
    """PyTorch's default for Linear: weights and biases from U(±1/√fan_in)."""
    return {
        f"layers.{layer}.{part}": rng.uniform(-(fan_in**-0.5), fan_in**-0.5, shape).astype(np.float32)
        for layer, (fan_in, fan_out) in enumerate(pairwise(sizes))
        for part, shape in (("weight", (fan_out, fan_in)), ("bias", (fan_out,)))
    }


def layer_sizes(weights: Weights) -> list[int]:
    matrices = [weights[f"layers.{layer}.weight"] for layer in range(sum(name.endswith(".bias") for name in weights))]
    return [matrices[0].shape[1], *(len(matrix) for matrix in matrices)]


class Parameters:
    """One number per parameter in a flat vector, viewed as padded (in, out) matrices. The padding stays zero."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = list(sizes)
        self.widths = [sizes[0], *map(padded, sizes[1:])]
        shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in pairwise(self.widths)]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        self.flat = aligned_zeros(ends[-1])
        blocks = [part.reshape(shape) for part, shape in zip(np.split(self.flat, ends[:-1]), shapes, strict=True)]
        self.matrices = [block[:-1] for block in blocks]
        self.biases = [block[-1:] for block in blocks]

    def _named_views(self) -> Weights:
        views = {}
        for layer, (fan_in, fan_out) in enumerate(pairwise(self.sizes)):
            views[f"layers.{layer}.weight"] = self.matrices[layer][:fan_in, :fan_out].T
            views[f"layers.{layer}.bias"] = self.biases[layer][0, :fan_out]
        return views

    def export(self, prefix: str = "") -> Weights:
        return {prefix + name: view.copy(order="C") for name, view in self._named_views().items()}

    def load(self, weights: Weights, prefix: str = "") -> None:
        for name, view in self._named_views().items():
            view[...] = weights[prefix + name]


class _Buffers(NamedTuple):
    activations: list[np.ndarray]
    psi: np.ndarray


@njit(cache=True)
def _join(obs: np.ndarray, z: np.ndarray, inputs: np.ndarray) -> None:
    states, policies, d = z.shape
    size = obs.shape[1]
    for state in range(states):
        for policy in range(policies):
            row = inputs[state * policies + policy]
            for i in range(size):
                row[i] = obs[state, i]
            tail = row[size:]
            for i in range(d):
                tail[i] = z[state, policy, i]


@njit(cache=True)
def _through_relu(delta: np.ndarray, activations: np.ndarray) -> None:
    for row in range(delta.shape[0]):
        for unit in range(delta.shape[1]):
            delta[row, unit] = delta[row, unit] if activations[row, unit] > 0 else np.float32(0)


class Mlp:
    """ψ(s, z) on concat(s, z), in preallocated buffers."""

    def __init__(self, weights: Weights) -> None:
        self.parameters = Parameters(layer_sizes(weights))
        self.parameters.load(weights)
        floors = [_RELU] * (len(self.parameters.matrices) - 1) + [_LINEAR]
        self._layers = list(zip(self.parameters.matrices, self.parameters.biases, floors, strict=True))
        self._memory = [aligned_zeros(0, width) for width in self.parameters.widths]
        self._views: dict[tuple[int, ...], _Buffers] = {}

    def __call__(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """obs (N, size) and z (N, policies, d) give ψ (N, policies, actions, d), valid until the next call."""
        activations, psi = self._views.get(z.shape) or self._buffers(*z.shape)
        _join(obs, z, activations[0])
        for layer, (matrix, bias, floor) in enumerate(self._layers):
            multiply(activations[layer], matrix, bias, floor, activations[layer + 1])
        self.activations = activations
        return psi

    def _buffers(self, states: int, policies: int, d: int) -> _Buffers:
        rows = states * policies
        if rows > len(self._memory[0]):
            self._memory = [aligned_zeros(rows, width) for width in self.parameters.widths]
            self._views.clear()
        activations = [memory[:rows] for memory in self._memory]
        psi = activations[-1][:, : self.parameters.sizes[-1]].reshape(states, policies, -1, d, copy=False)
        self._views[states, policies, d] = _Buffers(activations, psi)
        return self._views[states, policies, d]


class Backward:
    """Backpropagation through an Mlp's latest call."""

    def __init__(self, network: Mlp) -> None:
        self._network = network
        parameters = network.parameters
        self.gradient = Parameters(parameters.sizes)
        outputs, last_hidden = padded(parameters.sizes[-1], BLOCK), parameters.widths[-2]
        self._flipped = [aligned_zeros(*matrix.T.shape) for matrix in parameters.matrices[1:-1]]
        self._flipped.append(aligned_zeros(outputs, last_hidden))
        self._output_gradient = aligned_zeros(outputs, last_hidden)
        self._no_bias = aligned_zeros(1, max(parameters.widths))
        self._deltas = [aligned_zeros(0, 0)]

    def __call__(self, psi_gradient: np.ndarray) -> None:
        """Fills `gradient`, given the loss's gradient by ψ (N, policies, actions, d)."""
        activations, matrices = self._network.activations, self._network.parameters.matrices
        gradient, no_bias = self.gradient, self._no_bias
        rows, last = len(activations[0]), len(matrices) - 1
        if len(self._deltas[0]) != rows:
            self._deltas = [aligned_zeros(*hidden.shape) for hidden in activations[1:-1]]
        delta = psi_gradient.reshape(rows, -1)

        # Computed transposed, so that the actions not taken are the zeros that get skipped.
        multiply(delta.T, activations[last], no_bias, _LINEAR, self._output_gradient)
        transpose(self._output_gradient, gradient.matrices[last])
        _sum_rows(delta, gradient.biases[last])
        for layer in reversed(range(last)):
            transpose(matrices[layer + 1], self._flipped[layer])
            multiply(delta, self._flipped[layer], no_bias, _LINEAR, self._deltas[layer])
            delta = self._deltas[layer]
            _through_relu(delta, activations[layer + 1])
            multiply(activations[layer].T, delta, no_bias, _LINEAR, gradient.matrices[layer])
            _sum_rows(delta, gradient.biases[layer])


@njit(cache=True)
def _sum_rows(delta: np.ndarray, total: np.ndarray) -> None:
    total[:] = 0
    for row in range(delta.shape[0]):
        for unit in range(delta.shape[1]):
            total[0, unit] += delta[row, unit]

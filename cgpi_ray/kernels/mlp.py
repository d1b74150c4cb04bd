"""The forward and backward pass of a ReLU multilayer perceptron (MLP) on float32 arrays, held to torch's by tests.

`Mlp` and `Backward` own their parameters and buffers, which is fastest. `forward` and `backward` do the same
arithmetic on the caller's weights and keep nothing, which is what an autograd system needs.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from cgpi_ray.kernels.products import (
    aligned_empty,
    aligned_zeros,
    linear,
    multiply,
    padded,
    product,
    transpose,
    transposed,
    transposed_product,
    widened,
)

Weights = dict[str, np.ndarray]
Arrays = list[np.ndarray]

_RELU, _LINEAR = 0.0, -math.inf


def initial_weights(sizes: Sequence[int], *, rng: np.random.Generator) -> Weights:
    """PyTorch's default for Linear: weights and biases from U(±1/√fan_in)."""
    return {
        f"layers.{layer}.{part}": rng.uniform(-(fan_in**-0.5), fan_in**-0.5, shape).astype(np.float32)
        for layer, (fan_in, fan_out) in enumerate(pairwise(sizes))
        for part, shape in (("weight", (fan_out, fan_in)), ("bias", (fan_out,)))
    }


def layer_sizes(weights: Weights) -> list[int]:
    """The widths of the input and of each layer's output."""
    matrices = [weights[f"layers.{layer}.weight"] for layer in range(sum(name.endswith(".bias") for name in weights))]
    return [matrices[0].shape[1], *(len(matrix) for matrix in matrices)]


class Parameters:
    """One number per parameter in a flat vector, viewed as padded (in, out) matrices. The padding stays zero."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = list(sizes)
        self.widths = [sizes[0], *map(padded, sizes[1:])]
        shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in pairwise(self.widths)]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        self.flat = aligned_zeros(1, ends[-1])[0]
        blocks = [part.reshape(shape) for part, shape in zip(np.split(self.flat, ends[:-1]), shapes, strict=True)]
        self.matrices = [block[:-1] for block in blocks]
        self.biases = [block[-1:] for block in blocks]

    def named_views(self) -> Weights:
        """Writable views without the padding, named and shaped as torch's Linear layers have them."""
        views = {}
        for layer, (fan_in, fan_out) in enumerate(pairwise(self.sizes)):
            views[f"layers.{layer}.weight"] = self.matrices[layer][:fan_in, :fan_out].T
            views[f"layers.{layer}.bias"] = self.biases[layer][0, :fan_out]
        return views

    def export(self, prefix: str = "") -> Weights:
        return {prefix + name: view.copy(order="C") for name, view in self.named_views().items()}

    def load(self, weights: Weights, prefix: str = "") -> None:
        for name, view in self.named_views().items():
            view[...] = weights[prefix + name]


@njit(cache=True)
def _join(a: np.ndarray, b: np.ndarray, inputs: np.ndarray) -> None:
    groups, members, d = b.shape
    size = a.shape[1]
    for group in range(groups):
        for member in range(members):
            row = inputs[group * members + member]
            for i in range(size):
                row[i] = a[group, i]
            tail = row[size:]
            for i in range(d):
                tail[i] = b[group, member, i]


@njit(cache=True)
def _through_relu(delta: np.ndarray, activations: np.ndarray) -> None:
    for row in range(delta.shape[0]):
        for unit in range(delta.shape[1]):
            delta[row, unit] = delta[row, unit] if activations[row, unit] > 0 else np.float32(0)


@njit(cache=True)
def _sum_rows(delta: np.ndarray, total: np.ndarray) -> None:
    total[:] = 0
    for row in range(delta.shape[0]):
        for unit in range(delta.shape[1]):
            total[0, unit] += delta[row, unit]


def _backward(flipped: Arrays, activations: Arrays, deltas: Arrays, by_matrix: Arrays, by_bias: Arrays) -> None:
    """The backward pass, given the padded (out, in) matrices of all layers but the first.

    A delta is the gradient by a layer's output before its ReLU. From the last delta, this fills the other deltas and
    the parameters' gradients. Those by the matrices are (in, out), except for the last, which is (out, in).
    """
    last = len(deltas) - 1
    # Computed transposed, so that outputs which the loss ignores are the zeros that get skipped.
    transposed_product(deltas[last], activations[last], by_matrix[last])
    _sum_rows(deltas[last], by_bias[last])
    for layer in reversed(range(last)):
        product(deltas[layer + 1], flipped[layer], deltas[layer])
        _through_relu(deltas[layer], activations[layer + 1])
        transposed_product(activations[layer], deltas[layer], by_matrix[layer])
        _sum_rows(deltas[layer], by_bias[layer])


def forward(x: np.ndarray, weights: Arrays, biases: Arrays) -> tuple[np.ndarray, Arrays]:
    """The output for x (rows, inputs), and the hidden activations that `backward` needs, all in new arrays.

    Weights are (out, in) and biases (out,), without padding. All arrays are contiguous, and no shape is checked.
    """
    hidden = []
    for layer in range(len(weights) - 1):
        x = linear(x, weights[layer], biases[layer], _RELU)
        hidden.append(x)
    return _cut(linear(x, weights[-1], biases[-1], _LINEAR), len(biases[-1])), hidden


def backward(
    x: np.ndarray, weights: Arrays, hidden: Arrays, output_gradient: np.ndarray, *, to_input: bool
) -> tuple[np.ndarray | None, Arrays, Arrays]:
    """The gradients of a `forward` pass by its input (if `to_input`), its weights and its biases, in new arrays."""
    rows, inputs = x.shape
    activations = [x, *hidden] if hidden else [widened(x, rows, padded(inputs))]
    deltas = [*(aligned_empty(*each.shape) for each in hidden), output_gradient]
    shapes = [(each.shape[1], delta.shape[1]) for each, delta in zip(activations, deltas, strict=True)]
    flipped = [widened(weight, *shape[::-1]) for weight, shape in zip(weights[1:], shapes[1:], strict=True)]
    by_matrix = [aligned_empty(*shape) for shape in (*shapes[:-1], shapes[-1][::-1])]
    by_bias = [np.empty((1, width), np.float32) for _, width in shapes]
    _backward(flipped, activations, deltas, by_matrix, by_bias)

    by_weight = [transposed(by_matrix[layer], *weight.shape) for layer, weight in enumerate(weights[:-1])]
    by_weight.append(_cut(by_matrix[-1], weights[-1].shape[1]))
    by_input = None
    if to_input:
        by_input = aligned_empty(rows, padded(inputs))
        product(deltas[0], widened(weights[0], shapes[0][1], padded(inputs)), by_input)
        by_input = _cut(by_input, inputs)
    return by_input, by_weight, [total[0, : len(weight)] for total, weight in zip(by_bias, weights, strict=True)]


def _cut(matrix: np.ndarray, columns: int) -> np.ndarray:
    return np.ascontiguousarray(matrix[:, :columns])


class _Buffers(NamedTuple):
    activations: Arrays
    output: np.ndarray


class Mlp:
    """An MLP on the concatenation of two inputs, which keeps its parameters padded and reuses its buffers."""

    def __init__(self, weights: Weights) -> None:
        self.parameters = Parameters(layer_sizes(weights))
        self.parameters.load(weights)
        floors = [_RELU] * (len(self.parameters.matrices) - 1) + [_LINEAR]
        self._layers = list(zip(self.parameters.matrices, self.parameters.biases, floors, strict=True))
        self._memory = [aligned_zeros(0, width) for width in self.parameters.widths]
        self._views: dict[tuple[int, ...], _Buffers] = {}

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The outputs (N, P, outputs / d, d) for a (N, size) joined to each b (N, P, d), valid until the next call."""
        activations, output = self._views.get(b.shape) or self._buffers(*b.shape)
        _join(a, b, activations[0])
        for layer, (matrix, bias, floor) in enumerate(self._layers):
            multiply(activations[layer], matrix, bias, floor, activations[layer + 1])
        self.activations = activations
        return output

    def _buffers(self, groups: int, members: int, d: int) -> _Buffers:
        rows = groups * members
        if rows > len(self._memory[0]):
            self._memory = [aligned_zeros(rows, width) for width in self.parameters.widths]
            self._views.clear()
        activations = [memory[:rows] for memory in self._memory]
        output = activations[-1][:, : self.parameters.sizes[-1]].reshape(groups, members, -1, d, copy=False)
        self._views[groups, members, d] = _Buffers(activations, output)
        return self._views[groups, members, d]


class Backward:
    """Backpropagation through the latest call of an Mlp that has hidden layers."""

    def __init__(self, network: Mlp) -> None:
        self._network = network
        parameters = network.parameters
        self.gradient = Parameters(parameters.sizes)
        last = parameters.sizes[-1], parameters.widths[-2]
        self._flipped = [
            *(aligned_zeros(*matrix.T.shape) for matrix in parameters.matrices[1:-1]),
            aligned_zeros(*last),
        ]
        self._by_matrix = [*self.gradient.matrices[:-1], aligned_zeros(*last)]
        self._deltas = [aligned_zeros(0, 0)]

    def __call__(self, output_gradient: np.ndarray) -> None:
        """Fills `gradient`, given the loss's gradient by the output."""
        activations, matrices = self._network.activations, self._network.parameters.matrices
        rows = len(activations[0])
        if len(self._deltas[0]) != rows:
            self._deltas = [aligned_zeros(*hidden.shape) for hidden in activations[1:-1]]
        for layer, flipped in enumerate(self._flipped, start=1):
            transpose(matrices[layer], flipped)
        deltas = [*self._deltas, output_gradient.reshape(rows, -1)]
        _backward(self._flipped, activations, deltas, self._by_matrix, self.gradient.biases)
        transpose(self._by_matrix[-1], self.gradient.matrices[-1])

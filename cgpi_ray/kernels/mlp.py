"""The forward and backward pass of a ReLU multilayer perceptron (MLP) on float32 arrays, held to torch's by tests.

`Mlp` and `Backward` own their parameters and buffers, which is fastest. `forward` and `backward` do the same
arithmetic on the caller's weights and keep nothing, which is what an autograd system needs.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cgpi_ray.kernels.products import (
    aligned_empty,
    aligned_zeros,
    backward_layers,
    backward_pass,
    forward_pass,
    layers_of,
    linear,
    padded,
    per_layer,
    product,
    transposed,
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
        self.widths = np.array([sizes[0], *map(padded, sizes[1:])])
        self.flat = aligned_zeros(1, (self.widths[:-1] + 1) @ self.widths[1:])[0]
        self.matrices, self.biases = layers_of.py_func(self.flat, self.widths)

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
    backward_layers.py_func(flipped, activations, deltas, by_matrix, by_bias)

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


class Mlp:
    """An MLP on the concatenation of two inputs, which keeps its parameters padded and reuses its buffers."""

    def __init__(self, weights: Weights) -> None:
        self.parameters = Parameters(layer_sizes(weights))
        self.parameters.load(weights)
        self.memory = aligned_zeros(1, 0)[0]
        """The latest call's activations."""
        self._outputs: dict[tuple[int, ...], np.ndarray] = {}

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The outputs (N, P, outputs / d, d) for a (N, size) joined to each b (N, P, d), valid until the next call."""
        output = self._outputs.get(b.shape)
        if output is None:
            output = self._outputs[b.shape] = self._output_for(*b.shape)
        forward_pass(a, b, self.parameters.flat, self.parameters.widths, self.memory)
        return output

    def _output_for(self, groups: int, members: int, d: int) -> np.ndarray:
        rows, widths = groups * members, self.parameters.widths
        if (needed := int((rows * widths + 16).sum())) > len(self.memory):
            self.memory = aligned_zeros(1, needed)[0]
            self._outputs.clear()
        output = per_layer.py_func(self.memory, rows, widths)[-1]
        return output[:, : self.parameters.sizes[-1]].reshape(groups, members, -1, d, copy=False)


class Backward:
    """Backpropagation through the latest call of an Mlp that has hidden layers."""

    def __init__(self, network: Mlp) -> None:
        self._network, self.gradient = network, Parameters(network.parameters.sizes)
        self._scratch = aligned_zeros(1, 0)[0]

    def __call__(self, output_gradient: np.ndarray) -> None:
        """Fills `gradient`, given the loss's gradient by the output."""
        parameters, memory = self._network.parameters, self._network.memory
        if len(self._scratch) < (needed := 2 * len(parameters.flat) + len(memory)):
            self._scratch = aligned_zeros(1, needed)[0]
        by_row = output_gradient.reshape(-1, parameters.sizes[-1])
        backward_pass(by_row, parameters.flat, parameters.widths, memory, self.gradient.flat, self._scratch)

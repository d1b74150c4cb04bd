"""The tuned MLP as a torch module, for building networks and algorithms of your own."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from cgpi_ray.errors import UsageError
from cgpi_ray.kernels import mlp as kernels

_PLAIN_TYPES = {Tensor, nn.Parameter}


class _Views(NamedTuple):
    """A module's parameters as arrays that share their memory."""

    layout: list[Any]
    """Each parameter's address, shape, strides and type. While these hold, so do the views."""
    weights: list[np.ndarray]
    biases: list[np.ndarray]


class MLP(nn.Module):
    """A multilayer perceptron with ReLU between its layers and a linear output, fast for small batches on a CPU.

    `layers` holds ordinary Linear layers. Compiled kernels read their parameters afresh in each pass, so the
    parameters may be changed in any way. Where the kernels do not apply, as on a GPU, the layers themselves are called.
    """

    _views: _Views | None = None

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        if isinstance(hidden, str | bytes) or not isinstance(hidden, Iterable):
            raise UsageError(f"an MLP's hidden must be a sequence of widths, such as (128, 256) or (); got {hidden!r}")
        sizes = [
            _width("inputs", inputs),
            *(_width("hidden width", each) for each in hidden),
            _width("outputs", outputs),
        ]
        self.layers = nn.ModuleList(nn.Linear(fan_in, fan_out) for fan_in, fan_out in pairwise(sizes))

    def forward(self, x: Tensor) -> Tensor:
        """The outputs (..., outputs) for x (..., inputs)."""
        # Here and below, torch's dictionaries are read directly, as its attribute lookup outlasts a small pass.
        layers: Any = self._modules["layers"]
        parameters = None if _torch_is_transforming() or not _is_plain(x) else _linear_parameters(layers)
        views = parameters and self._current_views(parameters)
        if not (parameters and views and x.ndim and x.shape[-1] == views.weights[0].shape[1]):
            return self._call_layers(x)
        if torch.is_grad_enabled() and (x.requires_grad or any(each.requires_grad for each in parameters)):
            return _KernelPass.apply(views, x, *parameters)
        return _kernel_forward(views, x)[0]

    def _call_layers(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        inputs = getattr(self.layers[0], "in_features", None)
        if inputs and not torch.jit.is_tracing() and (not x.ndim or x.size(-1) != inputs):
            raise UsageError(f"this MLP takes a tensor of shape (..., {inputs}); got {tuple(x.shape)}")
        for layer in hidden:
            x = layer(x).relu()
        return last(x)

    def _current_views(self, parameters: list[Tensor]) -> _Views | None:
        """The parameters as arrays, or None if the kernels cannot read them."""
        layout = [(each.data_ptr(), each.shape, each.stride(), each.dtype) for each in parameters]
        views = self._views
        if views is None or views.layout != layout:
            views = None
            if _fit_the_kernels(parameters):
                arrays = [each.numpy(force=True) for each in parameters]
                views = _Views(layout, arrays[::2], arrays[1::2])
            self._views = views
        return views

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}


def _width(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise UsageError(f"an MLP's {name} must be a whole number of at least 1; got {value!r}")
    return int(value)


def _linear_parameters(layers: nn.ModuleList) -> list[Tensor] | None:
    """Each layer's weight and bias in turn, or None if calling some layer would do more than a plain Linear does."""
    parameters: list[Any] = []
    for layer in layers._modules.values():
        if type(layer) is not nn.Linear or _has_hooks(layer):
            return None
        parameters += layer._parameters.get("weight"), layer._parameters.get("bias")
    return parameters if _PLAIN_TYPES.issuperset(map(type, parameters)) else None


def _fit_the_kernels(parameters: list[Tensor]) -> bool:
    """Whether the parameters are plain and contiguous, in shapes that chain. The kernels check no bounds."""
    widths = [parameters[0].shape[-1], *(bias.numel() for bias in parameters[1::2])]
    shapes = [shape for fan_in, fan_out in pairwise(widths) for shape in ((fan_out, fan_in), (fan_out,))]
    return all(
        _is_plain(each) and each.is_contiguous() and each.shape == shape
        for each, shape in zip(parameters, shapes, strict=True)
    )


def _torch_is_transforming() -> bool:
    """Whether torch must see each operation: to compile, trace or autocast it, or for torch.func or forward mode."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def _is_plain(tensor: Tensor) -> bool:
    """Whether this is an ordinary, dense float32 tensor on the CPU."""
    return (
        type(tensor) in _PLAIN_TYPES
        and tensor.dtype is torch.float32
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not tensor.is_nested
    )


def _has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_pre_hooks or layer._forward_hooks or layer._backward_pre_hooks or layer._backward_hooks)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _rows(tensor: Tensor) -> np.ndarray:
    array = _array(tensor)
    return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])


def _kernel_forward(views: _Views, x: Tensor) -> tuple[Tensor, list[np.ndarray]]:
    """The output and the hidden activations."""
    output, hidden = kernels.forward(_rows(x), views.weights, views.biases)
    return torch.from_numpy(output if x.ndim == 2 else output.reshape(*x.shape[:-1], output.shape[1])), hidden


class _KernelPass(torch.autograd.Function):
    """One pass through the kernels, as a single node of autograd's graph."""

    @staticmethod
    def forward(ctx: Any, views: _Views, x: Tensor, *parameters: Tensor) -> Tensor:
        output, hidden = _kernel_forward(views, x)
        ctx.save_for_backward(x, *parameters)  # so that autograd notices edits before the backward pass
        ctx.weights, ctx.hidden = views.weights, hidden
        return output

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        needed, inputs = ctx.needs_input_grad[1:], ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True
            return None, *_differentiable_gradients(inputs, needed, output_gradient)
        x = inputs[0]
        by_input, by_weight, by_bias = kernels.backward(
            _rows(x), ctx.weights, ctx.hidden, _rows(output_gradient), to_input=needed[0]
        )
        return (
            None,
            None if by_input is None else torch.from_numpy(by_input.reshape(x.shape)),
            *(torch.from_numpy(each) for pair in zip(by_weight, by_bias, strict=True) for each in pair),
        )


def _differentiable_gradients(
    inputs: Sequence[Tensor], needed: Sequence[bool], output_gradient: Tensor
) -> tuple[Tensor | None, ...]:
    """A pass's gradients from torch's own operations, so that they can be differentiated again."""
    # Views keep each gradient to this pass alone, even if x came from the same parameters.
    x, *parameters = views = [each.view_as(each) for each in inputs]
    for i in range(0, len(parameters), 2):
        x = nn.functional.linear(x.relu() if i else x, *parameters[i : i + 2])
    wanted = [view for view, is_needed in zip(views, needed, strict=True) if is_needed]
    gradients = iter(torch.autograd.grad(x, wanted, output_gradient, create_graph=True))
    return tuple(next(gradients) if is_needed else None for is_needed in needed)

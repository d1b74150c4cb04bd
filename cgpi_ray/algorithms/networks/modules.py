"""Building and calling a user's torch module, with errors that say what is wrong with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.autograd.graph import _engine_run_backward

from cgpi_ray.arrays import Arrays
from cgpi_ray.errors import UsageError, described

_TRIAL_ROWS = 7


@contextmanager
def steady_torch() -> Iterator[None]:
    """One thread, as products round differently on more; no denormals, which are slow; a generator of its own."""
    threads, flushed = torch.get_num_threads(), not (torch.tensor(1e-37) * 1e-3).item()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushed)


def built(
    build: Callable[[], Any], call: str, sizes: Sequence[int], seed: int, *, has_features: bool
) -> torch.nn.Module:
    """The module from `build`, which errors name as `call`, once it is tried. `sizes` is (actions, d, *obs_shape)."""
    actions, d, *shape = sizes
    with steady_torch():
        torch.default_generator.manual_seed(seed)
        try:
            module = build()
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"the network is built as {call}, which raised {described(error)}") from error
        if not isinstance(module, torch.nn.Module):
            raise UsageError(f"{call} must give a torch.nn.Module; it gave {module!r}")
        obs, z = torch.zeros(_TRIAL_ROWS, *shape), torch.zeros(_TRIAL_ROWS, getattr(module, "learned_d", d))
        with torch.no_grad():  # also gives lazy layers their shapes
            checked_call(module.cpu().eval(), obs, z, actions, has_features=has_features)
    return module


def checked_call(
    psi: Callable[..., Any], obs: torch.Tensor, z: torch.Tensor, actions: int, *, has_features: bool = True
) -> torch.Tensor:
    """obs (N, ...) and z (N, d) give ψ (N, actions, d), which lacks d without features."""
    rows, d = z.shape
    try:
        result = psi(obs, z)
        result = result if type(result) is torch.Tensor else torch.as_tensor(result)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"psi must take float32 obs {tuple(obs.shape)} and z {tuple(z.shape)}; it raised {described(error)}"
        ) from error
    if has_features and result.shape != (rows, actions, d):
        raise UsageError(
            f"psi must return shape (N, {actions}, {d}), which is (N, actions, d); for N = {rows} it returned "
            f"{tuple(result.shape)}: end the network with actions × d outputs and .reshape(-1, {actions}, {d})"
        )
    if not has_features and result.shape != (rows, actions):
        raise UsageError(
            f"with method = 'policy', the network must return shape (N, {actions}), a score for each action; "
            f"for N = {rows} it returned {tuple(result.shape)}"
        )
    return result


def backpropagate(output: torch.Tensor, gradient: torch.Tensor) -> None:
    """`output.backward(gradient)` without its checks in Python, which take as long as a small network's whole pass."""
    gradients = (gradient.to(output.dtype),)
    _engine_run_backward((output,), gradients, False, False, (), allow_unreachable=True, accumulate_grad=True)


def arrays_of(tensors: dict[str, torch.Tensor]) -> Arrays:
    return {name: tensor.numpy(force=True).copy(order="C") for name, tensor in tensors.items()}


def tensors_of(arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}

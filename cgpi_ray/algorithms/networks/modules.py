"""Building, calling and storing a torch network, the same way in training and in play."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from cgpi_ray.algorithms.networks.model import Weights, prefixed, under
from cgpi_ray.errors import UsageError, described

SIZES, _PREFIX = "sizes", "module."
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


def built(network: Callable[..., Any], sizes: Sequence[int], seed: int = 0) -> torch.nn.Module:
    """`sizes` is (actions, d, *obs_shape)."""
    actions, d, *shape = map(int, sizes)
    with steady_torch():
        torch.default_generator.manual_seed(seed)
        try:
            module = network(tuple(shape), actions, d)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"the network is built as network(obs_shape, actions, d, **settings), which raised {described(error)}"
            ) from error
        if not isinstance(module, torch.nn.Module):
            raise UsageError(f"network(obs_shape, actions, d) must give a torch.nn.Module; it gave {module!r}")
        with torch.no_grad():  # also gives lazy layers their shapes
            checked_call(
                module.eval(),
                torch.zeros(_TRIAL_ROWS, *shape),
                torch.zeros(_TRIAL_ROWS, getattr(module, "learned_d", d)),
                actions,
            )
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise UsageError("the network has no parameters to train; keep its layers in attributes or a ModuleList")
    return module


def checked_call(psi: Callable[..., Any], obs: torch.Tensor, z: torch.Tensor, actions: int) -> torch.Tensor:
    wanted = len(z), actions, z.shape[1]
    try:
        result = torch.as_tensor(psi(obs, z))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"psi must take float32 obs {tuple(obs.shape)} and z {tuple(z.shape)}; it raised {described(error)}"
        ) from error
    if result.shape != wanted:
        raise UsageError(
            f"psi must return shape (N, {actions}, {wanted[2]}), which is (N, actions, d); for N = {len(z)} "
            "it returned "
            f"{tuple(result.shape)}: end the network with actions × d outputs and .reshape(-1, {actions}, {wanted[2]})"
        )
    return result


def for_each_policy(psi: Callable[..., Any], obs: torch.Tensor, z: torch.Tensor, actions: int) -> torch.Tensor:
    """obs (N, ...) and z (N, policies, d) give ψ (N, policies, actions, d)."""
    repeated = obs.repeat_interleave(z.shape[1], dim=0)
    return checked_call(psi, repeated, z.flatten(0, 1), actions).unflatten(0, z.shape[:2])


def arrays_of(tensors: dict[str, torch.Tensor]) -> Weights:
    return {name: tensor.numpy(force=True).copy(order="C") for name, tensor in tensors.items()}


def tensors_of(arrays: Weights) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def module_weights(module: torch.nn.Module, sizes: Sequence[int]) -> Weights:
    return prefixed(_PREFIX, arrays_of(module.state_dict())) | {SIZES: np.array(sizes, np.int64)}


def loaded(network: Callable[..., Any], weights: Weights) -> torch.nn.Module:
    module = built(network, weights[SIZES].tolist())
    try:
        module.load_state_dict(tensors_of(under(_PREFIX, weights)))
    except RuntimeError as error:
        raise UsageError(f"the stored weights are not this network's: {' '.join(str(error).split())[:300]}") from None
    return module.requires_grad_(False)

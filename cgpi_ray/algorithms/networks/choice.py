"""Which network a run has: the paper's MLP, the one that learns features, or a user's. torch loads only if needed."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from cgpi_ray.algorithms.memory import network_sizes
from cgpi_ray.algorithms.networks.model import Model
from cgpi_ray.algorithms.randomness import Stream, generator
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import UsageError, require_accepted
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.schedule import averaged_steps
from cgpi_ray.usercode.identity.format1 import format1_digest
from cgpi_ray.usercode.identity.reach import Identity, identify
from cgpi_ray.usercode.lookup import find

MLP, LEARNED = "mlp", "learned-features"

Network = Callable[..., Any]
"""(obs_shape, actions, d) gives a torch module from obs (N, ...) and z (N, d) to ψ (N, actions, d)."""
Kind = str | dict[str, Any]
"""MLP, or the name of another network, with a hash of its code if it is the user's, and its settings."""


def users_network(given: Network | str | None) -> Network | None:
    network = find(given, "network") if isinstance(given, str) else given
    if network is not None and (
        not callable(network) or (hasattr(network, "parameters") and not isinstance(network, type))
    ):
        raise UsageError(
            "network must be a class or function that builds a torch module from (obs_shape, actions, d), "
            f"so that each seed gets its own; got {type(network).__name__}"
        )
    return network


def kind_of(env: EnvInfo, network: Network | None) -> Kind:
    """A user's has no hash of its code yet, which only a study needs."""
    if env.goals and network:
        raise UsageError(f"env {env.name} has no φ, so it needs the built-in network that learns features")
    if network is None:
        return {"name": LEARNED} if env.goals else MLP
    return {"name": _name_of(network), "code": ""}


def network_identity(network: Network) -> Identity:
    return identify({"its code": network})


def users_kind(network: Network) -> dict[str, Any]:
    return {"name": _name_of(network), "code": network_identity(network).key}


def _name_of(network: Network) -> str:
    return getattr(getattr(network, "func", network), "__name__", "network")


def with_settings(kind: Kind, settings: Mapping[str, Any]) -> Kind:
    if isinstance(kind, str) and settings:
        raise UsageError(f"network.{next(iter(settings))} needs a network of your own; the MLP's setting is hidden")
    return kind if isinstance(kind, str) else kind | {"settings": dict(settings)}


def is_users(kind: Kind) -> bool:
    return isinstance(kind, dict) and "code" in kind


def learns_features(kind: Kind) -> bool:
    return kind != MLP and not is_users(kind)


def averaged_steps_of(kind: Kind, until: int) -> list[int]:
    """None with learned features, whose meaning moves between checkpoints."""
    return [] if learns_features(kind) else averaged_steps(until)


def require_applicable(kind: Kind, hyperparameters: Mapping[str, Any]) -> None:
    if is_users(kind) and "hidden" in hyperparameters:
        raise UsageError("hidden sizes the built-in network; give yours its own setting, as in network.width")
    if learns_features(kind) and hyperparameters.get("constraint"):
        raise UsageError("constraint needs an environment that gives φ; with learned features the bounds are heuristic")


def configured(kind: Kind, network: Network | None, hyperparameters: Hyperparameters) -> Network | None:
    """With its settings filled in. None stands for the MLP."""
    if isinstance(kind, str):
        return None
    if not is_users(kind):
        from cgpi_ray.algorithms.networks.feature_network import FeatureNetwork

        require_accepted("network", FeatureNetwork, kind["settings"], skip=4)
        return partial(FeatureNetwork, hidden=hyperparameters.hidden, **kind["settings"])
    assert network
    require_accepted("network", network, kind["settings"], skip=3)
    return partial(network, **kind["settings"])


def require_unedited(kind: Kind, network: Network | None, hint: str) -> None:
    """`hint` says what to do if the edit changes nothing."""
    if not (isinstance(kind, dict) and is_users(kind) and network):
        return
    if kind["code"] != network_identity(network).key and kind["code"] != format1_digest(network):
        raise UsageError(
            f"that is not the network {kind['name']} as it was when these agents were trained; "
            f"if it computes the same, {hint}"
        )


def new_model(
    env: EnvInfo, sources: np.ndarray, settings: Hyperparameters, network: Network | None, seed: int, device: str
) -> Model:
    rng = generator(seed, Stream.WEIGHTS)
    if network is None:
        from cgpi_ray.algorithms.networks.tuned import NumbaMLP
        from cgpi_ray.kernels.mlp import initial_weights  # loads Numba

        return NumbaMLP(initial_weights(network_sizes(env, settings), rng=rng), env.d, settings.lr)

    from cgpi_ray.algorithms.networks.autograd import TorchModel
    from cgpi_ray.algorithms.networks.feature_model import FeatureModel

    arguments = (
        network,
        (env.actions, env.d, *env.observations.input_shape),
        settings.lr,
        int(rng.integers(2**31)),
        device,
    )
    return FeatureModel(*arguments, sources=sources) if env.goals else TorchModel(*arguments)

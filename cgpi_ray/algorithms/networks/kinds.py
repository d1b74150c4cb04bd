"""Which network a run has, in the form that a study stores: the paper's MLP, one that learns features, or a user's."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from cgpi_ray.errors import UsageError, require_accepted
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.usercode.identity.format1 import format1_digest
from cgpi_ray.usercode.identity.reach import Identity, identify
from cgpi_ray.usercode.lookup import find

MLP, LEARNED, OWN = "mlp", "learned-features", "the algorithm's own"

Network = Callable[..., Any]
"""(obs_shape, actions, d) gives a torch module from obs (N, ...) and z (N, d) to ψ (N, actions, d)."""
NetworkKind = str | dict[str, Any]
"""MLP, OWN, or the name of another network, with a hash of its code if it is the user's, and its settings."""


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


def name_of(code: Any) -> str:
    return getattr(getattr(code, "func", code), "__name__", type(code).__name__)


def network_identity(network: Network) -> Identity:
    return identify({"its code": network})


def users_kind(network: Network) -> dict[str, Any]:
    return {"name": name_of(network), "code": network_identity(network).key}


def with_settings(kind: NetworkKind, settings: Mapping[str, Any]) -> NetworkKind:
    if isinstance(kind, str) and settings:
        raise UsageError(f"network.{next(iter(settings))} needs a network of your own; the MLP's setting is hidden")
    return kind if isinstance(kind, str) else kind | {"settings": dict(settings)}


def is_users(kind: str | dict[str, Any]) -> bool:
    """Whether a stored network or algorithm is the user's code."""
    return isinstance(kind, dict) and "code" in kind


def learns_features(kind: NetworkKind) -> bool:
    return isinstance(kind, dict) and not is_users(kind)


def configured(kind: NetworkKind, network: Network | None, settings: Hyperparameters) -> Network | None:
    """What builds the torch module, with its settings filled in. None where the algorithm builds its own."""
    if isinstance(kind, str):
        return None
    if not is_users(kind):
        from cgpi_ray.algorithms.networks.features import FeatureNetwork  # loads torch

        require_accepted("network", FeatureNetwork, kind["settings"], skip=4)
        return partial(FeatureNetwork, hidden=settings.hidden, **kind["settings"])
    assert network
    require_accepted("network", network, kind["settings"], skip=3)
    return partial(network, **kind["settings"])


def require_unedited(kind: NetworkKind, network: Network | None, hint: str) -> None:
    """`hint` says what to do if the edit changes nothing."""
    if not (isinstance(kind, dict) and is_users(kind) and network):
        return
    if kind["code"] != network_identity(network).key and kind["code"] != format1_digest(network):
        raise UsageError(
            f"that is not the network {kind['name']} as it was when these agents were trained; "
            f"if it computes the same, {hint}"
        )

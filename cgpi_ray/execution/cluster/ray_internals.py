"""Every use of Ray's private names, so that a Ray upgrade has one file to check."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray._common.utils import reset_ray_address
from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.worker import global_worker
from ray.experimental import internal_kv

from cgpi_ray.execution.overrides import override_attribute, override_environ
from cgpi_ray.settings.address import LOOPBACK_ONLY

# Only `ray up` needs the autoscaler, so these names are imported on first use.
if TYPE_CHECKING:
    from ray.autoscaler._private.cli_logger import cli_logger as cli_logger
    from ray.autoscaler._private.command_runner import SSHCommandRunner as SSHCommandRunner
    from ray.autoscaler._private.local.config import prepare_local as prepare_local
    from ray.autoscaler._private.local.node_provider import LocalNodeProvider as LocalNodeProvider
else:
    _AUTOSCALER_MODULES = {
        "cli_logger": "cli_logger",
        "SSHCommandRunner": "command_runner",
        "prepare_local": "local.config",
        "LocalNodeProvider": "local.node_provider",
    }

    def __getattr__(name: str) -> Any:
        if name not in _AUTOSCALER_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"ray.autoscaler._private.{_AUTOSCALER_MODULES[name]}"), name)


@contextmanager
def loopback_only() -> Iterator[None]:
    """Makes Ray listen and connect on loopback alone."""
    # The variable is for Ray's child processes. This one read it into the constant when it imported Ray.
    with override_environ(LOOPBACK_ONLY), override_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def without_api_server() -> Iterator[None]:
    """Keeps `ray.init` from starting the API server, which asks cloud metadata services even with the dashboard off."""
    with override_attribute(Node, "start_api_server", lambda *args, **kwargs: None):
        yield


def ensure_auth_token() -> None:
    """Creates ~/.ray/auth_token if authentication is on and there is no token yet."""
    ensure_token_if_auth_enabled()


def recorded_address() -> str | None:
    """Returns the address that `ray start` last recorded on this machine. That cluster may have ended since."""
    return services.find_bootstrap_address(None)


def running_addresses() -> set[str]:
    """Returns the addresses of the clusters that have a node running on this machine."""
    return set(services.find_gcs_addresses())


def forget_recorded_address() -> None:
    """Deletes the address that `ray start` recorded."""
    reset_ray_address()


def worker_output_path() -> Path:
    """Returns the file in the node's log folder that takes this worker's standard output."""
    return Path(global_worker.get_out_file_path())


class ClusterStore:
    """One namespace of the key-value store that all the drivers on a cluster share."""

    def __init__(self, namespace: bytes) -> None:
        self._namespace = namespace

    def list_keys(self) -> list[bytes]:
        return internal_kv._internal_kv_list(b"", namespace=self._namespace)

    def get(self, key: bytes) -> bytes | None:
        return internal_kv._internal_kv_get(key, namespace=self._namespace)

    def put(self, key: bytes, value: str) -> None:
        internal_kv._internal_kv_put(key, value, namespace=self._namespace)

    def delete(self, key: bytes) -> None:
        internal_kv._internal_kv_del(key, namespace=self._namespace)


class RsyncMirrorMixin:
    """A mixin for `SSHCommandRunner`. With the option "mirror", a transfer deletes the files that its source lacks."""

    def _create_rsync_filter_args(self, options: dict[str, Any]) -> list[str]:
        arguments = super()._create_rsync_filter_args(options)  # type: ignore[misc]
        return [*arguments, "--delete"] if options.get("mirror") else arguments

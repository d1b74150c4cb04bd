"""Joins a running Ray cluster, or starts a private Ray that nothing off this machine can reach or hear from."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import ray
from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray.exceptions import RayError

from cgpi_ray.errors import SweepError, UsageError
from cgpi_ray.settings.address import LOOPBACK_ONLY, host_and_port, is_loopback


@contextmanager
def ray_session(address: str | None, cpus: int | None) -> Iterator[str | None]:
    """Yields the address of the cluster that it joined, if any. A Ray that the caller had started is left running."""
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if ray.is_initialized():
            yield ray.get_runtime_context().gcs_address
            return
        address = None if cpus else cluster_address(address)
        if address is None or _listens_on_loopback(address):
            stack.enter_context(patch.dict(os.environ, LOOPBACK_ONLY))
            # Ray read that variable when it was imported.
            stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
        stack.callback(ray.shutdown)
        if address:
            ray.init(address, log_to_driver=False, configure_logging=False)
        else:
            _ensure_token()
            # Even with the dashboard and usage statistics off, the API server asks three clouds' metadata services.
            with patch.object(Node, "start_api_server"):
                ray.init("local", num_cpus=cpus, include_dashboard=False, log_to_driver=False, configure_logging=False)
        try:
            yield address
        except RayError as error:
            raise SweepError(f"lost the Ray cluster ({type(error).__name__}); `cgpi doctor` checks it") from None


def cluster_address(given: str | None) -> str | None:
    """The cluster that a sweep would join."""
    address = given or os.environ.get("RAY_ADDRESS") or None
    if address not in (None, "auto"):
        return None if address == "local" else address
    # Only `ray start` leaves this note, so another sweep's private Ray is never joined. It outlives a reboot.
    noted = services.find_bootstrap_address(None)
    if noted and noted in services.find_gcs_addresses():
        return noted
    if address == "auto":
        raise UsageError("no Ray cluster runs on this machine; start one, or leave out --address for a private Ray")
    return None


def _listens_on_loopback(address: str) -> bool:
    """A driver that does not know hangs for ten minutes on such a cluster."""
    port = host_and_port(address)[1]
    return any(is_loopback(host) and local == port for host, local in map(host_and_port, services.find_gcs_addresses()))


def _ensure_token() -> None:
    """Makes ~/.ray/auth_token on first use, as ray.init would, but without the log line from Ray's C++ core."""
    with os.fdopen(os.dup(2), "wb") as stderr, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            ensure_token_if_auth_enabled()
        finally:
            os.dup2(stderr.fileno(), 2)


@contextmanager
def _quiet() -> Iterator[None]:
    """Ray's own account stays in its log folder."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune")]
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield

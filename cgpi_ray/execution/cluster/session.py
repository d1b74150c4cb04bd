"""Joins a running Ray cluster, or starts a private Ray that nothing off this machine can reach or hear from."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray
from ray.exceptions import RayError

from cgpi_ray.errors import SweepError, UsageError
from cgpi_ray.execution.cluster import ray_internals
from cgpi_ray.execution.overrides import override_environ
from cgpi_ray.settings.address import host_and_port, is_loopback


@contextmanager
def ray_session(address: str | None, cpus: int | None) -> Iterator[str | None]:
    """Connects to Ray for a block, and yields the address of the cluster that it joined, or None for a private Ray.

    A Ray that the caller had started is used as it is, and left running.
    """
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if ray.is_initialized():
            yield ray.get_runtime_context().gcs_address
            return
        address = None if cpus else cluster_address(address)
        if address is None or _listens_on_loopback(address):
            stack.enter_context(ray_internals.loopback_only())
        stack.enter_context(override_environ({"RAY_USAGE_STATS_ENABLED": "0"}))
        stack.callback(ray.shutdown)
        if address:
            ray.init(address, log_to_driver=False, configure_logging=False)
        else:
            _ensure_token()
            with ray_internals.without_api_server():
                ray.init("local", num_cpus=cpus, include_dashboard=False, log_to_driver=False, configure_logging=False)
        try:
            yield address
        except RayError as error:
            raise SweepError(f"lost the Ray cluster ({type(error).__name__}); `cgpi doctor` checks it") from None


def cluster_address(given: str | None) -> str | None:
    """Returns the address of the cluster that a sweep would join, or None if it would start a private Ray."""
    address = given or os.environ.get("RAY_ADDRESS") or None
    if address not in (None, "auto"):
        return None if address == "local" else address
    # Only `ray start` records an address, so another sweep's private Ray is never joined.
    recorded = ray_internals.recorded_address()
    if recorded and recorded in ray_internals.running_addresses():
        return recorded
    if address == "auto":
        raise UsageError("no Ray cluster runs on this machine; start one, or leave out --address for a private Ray")
    return None


def _listens_on_loopback(address: str) -> bool:
    """Says whether the cluster is bound to loopback. A driver that is not bound likewise hangs for ten minutes."""
    port = host_and_port(address)[1]
    running = map(host_and_port, ray_internals.running_addresses())
    return any(is_loopback(host) and local == port for host, local in running)


def _ensure_token() -> None:
    """Makes ~/.ray/auth_token on first use, as ray.init would, but without the log line from Ray's C++ core."""
    with os.fdopen(os.dup(2), "wb") as stderr, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            ray_internals.ensure_auth_token()
        finally:
            os.dup2(stderr.fileno(), 2)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keeps Ray's log messages and warnings off the terminal."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune")]
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield

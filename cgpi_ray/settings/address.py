"""Addresses of clusters and nodes. Ray is not needed here, and would retry a wrong one for minutes."""

import os
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import yaml

from cgpi_ray.errors import UsageError

# Ray's switch for clusters on Windows and macOS: off, it binds to loopback on any system.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def is_loopback(host: str) -> bool:
    return host in ("127.0.0.1", "::1", "localhost")


def is_this_machine(host: str) -> bool:
    own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    return is_loopback(host) or host == socket.gethostname() or socket.gethostbyname(host) in own


def launch_config() -> dict[str, Any]:
    """What `ray up` last made this machine the head of, if anything."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return yaml.safe_load(path.read_bytes()) if path.exists() else {}


def host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise UsageError(f"bad Ray address {address!r}: give HOST:PORT or 'auto', on a machine of the cluster")


def require_reachable(given: str | None) -> None:
    address = given or os.environ.get("RAY_ADDRESS")
    if address and address not in ("auto", "local"):
        try:
            socket.create_connection(host_and_port(address), timeout=2).close()
        except OSError as error:
            raise UsageError(f"no Ray cluster answers at {address}: {error}") from None

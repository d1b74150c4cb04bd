"""Checks a cluster's address without Ray, which would retry a wrong one for minutes."""

import os
import socket
from urllib.parse import urlsplit

from cgpi_ray.settings.errors import UsageError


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

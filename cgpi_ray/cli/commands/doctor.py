"""`cgpi doctor`."""

import shutil
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import UsageError
from cgpi_ray.execution.cluster.inspection import ask_every_node
from cgpi_ray.execution.cluster.session import cluster_address, ray_session
from cgpi_ray.settings.address import host_and_port, launch_config, require_reachable
from cgpi_ray.settings.numbers import counted
from cgpi_ray.study.provenance import software
from cgpi_ray.tracking.connection import Address

Check = tuple[bool, str]
_LOW_DISK = 2e9


def doctor(address: str | None) -> None:
    healthy = True
    topics = {
        "versions": _versions(),
        "cluster": _cluster(address),
        "mlflow": _mlflow(),
        "disk": _disk(),
        "renderer": _renderer(),
    }
    for topic, checks in topics.items():
        for passed, text in checks:
            healthy &= passed
            print(f"{'ok' if passed else 'PROBLEM':8} {topic:9} {text}", flush=True)
    sys.exit(0 if healthy else 1)


def _versions() -> Iterator[Check]:
    yield True, ", ".join(f"{name} {version}" for name, version in software().items())


def _cluster(given: str | None) -> Iterator[Check]:
    try:
        require_reachable(given)
        address = cluster_address(given)
    except UsageError as error:
        yield False, str(error)
        return
    if not address:
        yield True, f"none is running here, so a sweep starts a private Ray on {counted(psutil.cpu_count(), 'core')}"
        return

    def question() -> Any:  # sent by value, so that a node does not load what only the doctor needs
        return software(), shutil.disk_usage("/tmp").free

    with ray_session(address, None):
        nodes = ask_every_node(question)
    provider = launch_config().get("provider", {})
    listed = [provider["head_ip"], *provider["worker_ips"]] if "worker_ips" in provider else []
    expected = {socket.gethostbyname(host): host for host in listed}
    if listed and socket.gethostbyname(listed[0]) != socket.gethostbyname(host_and_port(address)[0]):
        expected = {}  # that file is left from another cluster
    missing = [host for ip, host in expected.items() if ip not in {node.address for node in nodes}]
    present = (
        f"{len(expected) - len(missing)} of {len(expected)} expected nodes" if expected else counted(len(nodes), "node")
    )
    yield not missing, f"{address}: {present}, {counted(sum(node.cores for node in nodes), 'core')}"
    for host in missing:
        yield False, f"{host} has not joined; /tmp/ray/session_latest/logs/monitor.* on the head says why"
    for node in nodes:
        if node.answer is None:
            yield False, f"{node.address} cannot run cgpi_ray; run `ray up` again"
            continue
        theirs, free = node.answer
        other = [
            f"{name} {theirs.get(name)}"
            for name, ours in software().items()
            if _comparable(name, theirs.get(name, "")) != _comparable(name, ours)
        ]
        versions = f"differs from here in {', '.join(other)}" if other else "same versions"
        yield (
            not other and free > _LOW_DISK,
            f"{node.address}: {counted(node.cores, 'core')}, {free / 1e9:.0f} GB free in /tmp, {versions}",
        )


def _comparable(name: str, version: str) -> str:
    """Python's patch level and torch's build do not matter."""
    return version.rpartition(".")[0] if name == "python" else version.partition("+")[0]


def _mlflow() -> Iterator[Check]:
    address = Address()
    if address.file and not address.file.exists():
        yield True, f"{address} will be created by the first sweep"
        return
    try:
        address.connect().search_experiments(max_results=1)
    except Exception as error:
        yield False, f"{address} failed: {address.reason(error)}"
    else:
        yield True, f"{address} answers"


def _disk() -> Iterator[Check]:
    free = shutil.disk_usage(Path.cwd()).free
    yield free > _LOW_DISK, f"{free / 1e9:.1f} GB free in {Path.cwd()}; a sweep's --dry-run says what it needs"


def _renderer() -> Iterator[Check]:
    try:
        with EnvInfo("reacher").make.for_rendering() as env:
            env.reset(seed=0)
            env.render()
    except Exception as error:
        yield False, f"Reacher could not be drawn: {error}"
    else:
        yield True, "drew Reacher, with no display or OpenGL"

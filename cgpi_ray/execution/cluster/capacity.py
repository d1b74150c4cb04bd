"""How much of a cluster one sweep may use."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import ray

from cgpi_ray.errors import SweepError
from cgpi_ray.execution.cluster.ray_internals import ClusterStore
from cgpi_ray.settings.address import launch_config

_SWEEPS = ClusterStore(b"cgpi-sweeps")
_SILENT_SECONDS = 20.0


class Capacity(NamedTuple):
    """The room that a cluster has for one sweep."""

    cores: int
    """This sweep's share of the cores that are there now."""
    trials: int
    """How many trials those nodes can hold."""
    growth: int
    """How many more an autoscaler would make room for, if they were waiting."""


def trials_that_fit(node: Mapping[str, float], needs: Mapping[str, float]) -> int:
    return int(min(node.get(name, 0) / amount for name, amount in needs.items()) + 1e-9)


def cloud_limit(config: Mapping[str, Any], needs: Mapping[str, float]) -> int:
    """Counts the trials that a cloud cluster holds at its largest. On-premises nodes declare no resources: 0."""
    kinds = config.get("available_node_types", {}).items()
    return sum(
        (kind.get("max_workers", 0) + (name == config["head_node_type"]))
        * trials_that_fit({"memory": math.inf} | kind.get("resources", {}), needs)
        for name, kind in kinds
    )


def has_gpus(*, joined: bool) -> bool:
    """Says whether the cluster has a GPU, now or once an autoscaler adds a node."""
    return bool(ray.cluster_resources().get("GPU") or (joined and cloud_limit(launch_config(), {"GPU": 1})))


def fair_share(cores: int, others: list[int]) -> int:
    """Returns one sweep's cores: an equal part, and whatever the other sweeps have no use for."""
    equal = math.ceil(cores / (len(others) + 1))
    return max(1, equal, cores - sum(min(wanted, equal) for wanted in others))


def capacity(needs: Mapping[str, float], wanted: int, *, joined: bool) -> Capacity:
    """Measures the room for a sweep that could use `wanted` cores, and posts that number for other sweeps to see."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    trials = sum(trials_that_fit(node, needs) for node in nodes)
    growth = max(0, cloud_limit(launch_config(), needs) - trials) if joined else 0
    if not trials + growth:
        most = {name: max(node.get(name, 0) for node in nodes) for name in needs}
        raise SweepError(
            f"each trial needs {_listed(needs)} and no node has that; the most on any node is {_listed(most)}"
        )
    cores = int(sum(node.get("CPU", 0) for node in nodes))
    return Capacity(fair_share(cores, _exchange_wants(wanted)), trials, growth)


def _listed(resources: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={amount:g}" for name, amount in resources.items())


def _exchange_wants(wanted: int) -> list[int]:
    """Posts how many cores this sweep wants, and returns what each other live sweep wants."""
    own, others = ray.get_runtime_context().get_job_id().encode(), []
    _SWEEPS.put(own, json.dumps([time.time(), wanted]))
    for job in set(_SWEEPS.list_keys()) - {own}:
        posted, theirs = json.loads(_SWEEPS.get(job) or "[0, 0]")
        if time.time() - posted < _SILENT_SECONDS:
            others.append(theirs)
        else:
            _SWEEPS.delete(job)
    return others

"""Asks each node of a running cluster a question, for `cgpi doctor`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_ANSWER_SECONDS = 60


class NodeReport(NamedTuple):
    """One node, and its answer to the question."""

    address: str
    cores: int
    answer: Any
    """None if the node gave none."""


def ask_every_node(question: Callable[[], Any]) -> list[NodeReport]:
    nodes, task = [node for node in ray.nodes() if node["Alive"]], ray.remote(lambda: question())
    asked = [
        task.options(
            num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote()
        for node in nodes
    ]
    ray.wait(asked, num_returns=len(asked), timeout=_ANSWER_SECONDS)
    reports = []
    for node, reference in zip(nodes, asked, strict=True):
        try:
            answer = ray.get(reference, timeout=1)
        except RayError:
            answer = None
        reports.append(NodeReport(node["NodeManagerAddress"], int(node["Resources"].get("CPU", 0)), answer))
    return sorted(reports, key=lambda report: report.address)

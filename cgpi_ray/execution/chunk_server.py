"""Hands a resumed trial its replay chunks one at a time, as workers cannot read the study folder."""

import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
class _Reader:
    """An actor that reads files of one study's runs, and no others."""

    def __init__(self, study: Path) -> None:
        self._runs = study / "runs"

    def read(self, path: Path) -> bytes:
        if ".." in path.parts or not path.is_relative_to(self._runs):
            raise ValueError(f"{path} is not a file of this study's runs")
        return path.read_bytes()


def _read(name: str, path: Path) -> Any:
    return ray.get(ray.get_actor(name).read.remote(path))


class ChunkServer:
    """Serves replay chunks to workers from an actor on the driver's node, which starts when it is first needed."""

    def __init__(self, study: Path) -> None:
        self._study, self._name = study, f"cgpi-chunk-server-{uuid.uuid4().hex}"
        self._actor: Any = None

    def reader(self) -> Callable[[Path], bytes]:
        """Returns a function with which any worker can fetch a chunk by its path on the driver."""
        if not self._actor:
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
            options = {"name": self._name, "scheduling_strategy": here, "max_restarts": -1}
            self._actor = _Reader.options(**options).remote(self._study)  # type: ignore[attr-defined]
        return partial(_read, self._name)

    def close(self) -> None:
        if self._actor:
            ray.kill(self._actor)

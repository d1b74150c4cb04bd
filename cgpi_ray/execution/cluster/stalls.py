"""Tells a worker that hangs from one that is slow. Each keeps a note beside its logs, which the driver asks for."""

import json
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cgpi_ray.errors import place_of
from cgpi_ray.execution.cluster.ray_internals import worker_output_path
from cgpi_ray.heartbeat import HEARTBEAT
from cgpi_ray.usercode.lookup import is_installed

STALL_SECONDS = 30.0
_NOTE_SECONDS, _POLLS_A_STALL = 1.0, 6
_PACKAGE = str(Path(__file__).parents[2])


class Stall(NamedTuple):
    """A training or an evaluation that has stopped making steps, and where to find its worker."""

    work: str
    host: str
    pid: int
    output: str
    """The worker's standard output. Its standard error is beside it, as .err."""
    last_step: float
    place: str = ""
    """The line that it is in. It is unknown while compiled code holds the interpreter."""
    seconds: float = 0.0
    last_line: str = ""


def _notes() -> tuple[Path, str]:
    """Returns this node's log folder, and the start of the names of this sweep's notes."""
    return worker_output_path().parent, f"cgpi-{ray.get_runtime_context().get_job_id()}-"


@contextmanager
def showing_life(work: str) -> Iterator[None]:
    """Keeps a worker's note up to date during a block. Another thread writes it, since this one may hang."""
    folder, prefix = _notes()
    path, done, worker = folder / f"{prefix}{os.getpid()}.json", threading.Event(), threading.get_ident()
    note = Stall(work, socket.gethostname(), os.getpid(), str(worker_output_path()), time.time())

    def write(stall: Stall) -> None:
        with suppress(OSError):  # a full disk must not stop the work
            path.write_text(json.dumps(stall))

    def follow(note: Stall, steps: int) -> None:
        while not done.wait(_NOTE_SECONDS):
            stack = traceback.extract_stack(sys._current_frames()[worker])
            if HEARTBEAT.steps != steps or any(frame.name == "compile_extra" for frame in stack):  # Numba's compiler
                note, steps = note._replace(last_step=time.time()), HEARTBEAT.steps
            own = [frame for frame in stack if not is_installed(frame.filename) and _PACKAGE not in frame.filename]
            frame = (own or stack)[-1]
            write(note._replace(place=f"{place_of(frame)} in {frame.name}"))

    write(note)
    thread = threading.Thread(target=follow, args=(note, HEARTBEAT.steps), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        path.unlink(missing_ok=True)


@ray.remote(num_cpus=0)
def _stalls_here(seconds: float) -> list[Stall]:
    (folder, prefix), stalls = _notes(), []
    for path in folder.glob(f"{prefix}*.json"):
        with suppress(OSError, ValueError):  # its work has just ended, or it is being written
            note = Stall(*json.loads(path.read_bytes()))
            if (silent := time.time() - note.last_step) > seconds and psutil.pid_exists(note.pid):
                stalls.append(note._replace(seconds=silent, last_line=_last_line(Path(note.output))))
    return stalls


def _last_line(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2000))
        lines = file.read().decode(errors="replace").splitlines()
    # Lines that start with ":" are Ray's own markers.
    return next((line[:200] for line in reversed(lines) if line.strip() and not line.startswith(":")), "")


class StallWatch:
    """The driver's view of stalled work. It asks the nodes only after a long silence, and never waits for them."""

    def __init__(self) -> None:
        self._asked: dict[ray.ObjectRef, str] = {}
        self._by_node: dict[str, list[Stall]] = {}
        self._polled = 0.0

    def stalls(self, silent_seconds: float) -> list[Stall]:
        if silent_seconds < STALL_SECONDS:
            self._by_node.clear()
            self._asked.clear()
            return []
        for answer in ray.wait(list(self._asked), num_returns=len(self._asked), timeout=0)[0] if self._asked else ():
            node = self._asked.pop(answer)
            self._by_node[node] = []
            with suppress(RayError):  # a lost node's work is moved anyway
                self._by_node[node] = ray.get(answer)
        if time.monotonic() - self._polled > STALL_SECONDS / _POLLS_A_STALL:
            self._polled = time.monotonic()
            alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
            self._by_node = {node: stalls for node, stalls in self._by_node.items() if node in alive}
            for node in alive - set(self._asked.values()):
                there = NodeAffinitySchedulingStrategy(node, soft=False)
                self._asked[_stalls_here.options(scheduling_strategy=there).remote(STALL_SECONDS)] = node
        return [stall for stalls in self._by_node.values() for stall in stalls]

"""What the driver sends to workers, and what they send back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from cgpi_ray.arrays import Arrays
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.study.provenance import software
from cgpi_ray.study.records import Episode
from cgpi_ray.study.runs.curves import Curve
from cgpi_ray.study.runs.run import Run
from cgpi_ray.usercode.filewatch import NO_FILES, FileUse


@dataclass(repr=False)
class Job:
    """An order to train `run` up to `until`, from `checkpoint` or else from the start."""

    label: str
    env_name: str
    algorithm: str
    run: Run
    until: int
    checkpoint: bytes | None
    checkpoint_seconds: float
    lowest_rewards: list[float] | None
    chunk_folder: Path
    """On the driver's machine."""
    witness_tasks: list[list[float]]
    witness_from: int
    """A checkpoint from this step on comes with an episode on each of those tasks."""
    evaluations: Sequence["EvaluationJob"] = ()
    """Those that the trainer plays itself, as the pool cannot be sent an External's policy."""
    read: Callable[[Path], bytes] = Path.read_bytes
    report_seconds: float = 1.0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Tune copies and keeps every trial's config. With one shared job, the driver can let go of the checkpoint."""
        return self


@dataclass(repr=False)
class TrainResult:
    """What a trainer has made since its last report."""

    step: int = 0
    seconds: float = 0.0
    curve: Curve = field(default_factory=dict)
    weights: dict[int, bytes] = field(default_factory=dict)
    chunks: dict[str, bytes] = field(default_factory=dict)
    checkpoint: bytes | None = None
    returns: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By the key of each of the job's `evaluations`."""
    episodes: list[Episode] = field(default_factory=list)
    files: FileUse = NO_FILES
    diverged: int | None = None
    software: dict[str, str] = field(default_factory=software)
    crash: Crash | None = None
    last: bool = False


class EvaluationJob(NamedTuple):
    """An order to play one agent on the targets."""

    label: str
    env_name: str
    algorithm: str
    key: str
    run: Run
    weights: list[Arrays]
    methods: tuple[str, ...]
    lowest_rewards: list[float] | None
    targets: list[list[float]]
    episodes: int


class EvaluationResult(NamedTuple):
    returns: pd.DataFrame
    seconds: float
    software: dict[str, str]
    files: FileUse

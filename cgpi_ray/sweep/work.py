"""What workers do. They get and return bytes and tables, so they need no access to the study folder."""

import socket
import time
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cgpi_ray.bounds.values import value_floors
from cgpi_ray.study.files import pack, unpack
from cgpi_ray.study.origin import software
from cgpi_ray.study.runs import Curve, Run
from cgpi_ray.study.schedule import curve_steps, keeps_weights
from cgpi_ray.sweep.shipment import Shipment, UnfitWorkerError
from cgpi_ray.transfer.rollouts import NotFiniteError, Player, tuned_predictor
from cgpi_ray.usfa.learner import DivergedError, Learner
from cgpi_ray.usfa.mlp import Mlp, Weights
from cgpi_ray.usfa.randomness import BLOCK_STEPS


@dataclass(repr=False)
class Job:
    """Train `run` up to `until`, from `checkpoint` or else from the start."""

    shipment: Shipment
    run: Run
    until: int
    checkpoint: bytes | None
    checkpoint_seconds: float
    report_seconds: float = 1.0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Tune copies and keeps every trial's config. With one shared job, the driver can let go of the checkpoint."""
        return self


@dataclass(frozen=True)
class Crash:
    cause: str
    fatal: bool = False
    """The worker is at fault, not the configuration, so recording a failure would distort the ranking."""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, UnfitWorkerError):
            return cls(f"on {socket.gethostname()}, {error}", fatal=True)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return cls(
            f"{type(error).__name__}: {' '.join(str(error).split())[:300]} ({Path(frame.filename).name}:{frame.lineno})"
        )


@dataclass(repr=False)
class Parcel:
    """What a trainer has made since its last report."""

    step: int = 0
    seconds: float = 0.0
    curve: Curve = field(default_factory=dict)
    weights: dict[int, bytes] = field(default_factory=dict)
    checkpoint: bytes | None = None
    diverged: int | None = None
    software: dict[str, str] = field(default_factory=software)
    crash: Crash | None = None
    last: bool = False


class Trainer:
    def __init__(self, job: Job) -> None:
        run, env = job.run, job.shipment.open()
        self._job, sources = job, np.array(run.sources)
        self.learner = Learner(env, sources, run.hyperparameters, seed=run.seed, fork=run.fork)
        if job.checkpoint:
            self.learner.restore(unpack(job.checkpoint))
            job.checkpoint = None
        self._player = Player(tuned_predictor(self.learner.network), env, sources, None)
        self._stops = [step for step in reversed(curve_steps(job.until)) if step >= self.learner.steps]
        self._checkpointed = time.monotonic()

    def advance(self) -> Parcel:
        """Works until the next report is due."""
        learner, parcel, started = self.learner, Parcel(), time.monotonic()
        try:
            while self._stops and time.monotonic() - started < self._job.report_seconds:
                learner.train_until(min(self._stops[-1], (learner.steps // BLOCK_STEPS + 1) * BLOCK_STEPS))
                if learner.steps == self._stops[-1]:
                    self._measure(parcel, self._stops.pop())
        except (DivergedError, NotFiniteError):
            parcel.diverged = learner.steps
        parcel.step, parcel.last = learner.steps, bool(parcel.diverged or not self._stops)
        due = time.monotonic() - self._checkpointed >= self._job.checkpoint_seconds
        if (parcel.last or due) and not parcel.diverged:
            parcel.checkpoint, self._checkpointed = pack(learner.state()), time.monotonic()
        parcel.seconds = time.monotonic() - started
        return parcel

    def _measure(self, parcel: Parcel, step: int) -> None:
        learner = self.learner
        returns = self._player.source_returns()
        parcel.curve[step] = {"source_returns": returns, "updates": learner.updates, "total_loss": learner.total_loss}
        if keeps_weights(step) or step == self._job.until:
            parcel.weights[step] = pack(learner.weights())


def play_targets(
    shipment: Shipment,
    run: Run,
    weights: Weights,
    methods: tuple[str, ...],
    lowest_rewards: list[float],
    targets: list[list[float]],
    episodes: int,
) -> tuple[pd.DataFrame, float, dict[str, str]]:
    """One agent's returns on the targets, the seconds that they took, and this worker's software."""
    env, started = shipment.open(), time.monotonic()
    floors = value_floors(np.array(lowest_rewards), run.hyperparameters.gamma)
    player = Player(tuned_predictor(Mlp(weights)), env, np.array(run.sources), floors)
    return player.returns(methods, np.array(targets), episodes), time.monotonic() - started, software()

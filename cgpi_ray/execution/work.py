"""What workers do. They get and return bytes and tables, so they need no access to the study folder."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cgpi_ray.algorithms.learner import DivergedError, Learner
from cgpi_ray.algorithms.networks.choice import configured
from cgpi_ray.algorithms.networks.model import Weights
from cgpi_ray.algorithms.randomness import BLOCK_STEPS
from cgpi_ray.evaluation.methods import METHODS
from cgpi_ray.evaluation.predictors import predictor_of
from cgpi_ray.evaluation.rollouts import Evaluator, NotFiniteError
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.episodes import witness_episodes
from cgpi_ray.experiment.launch.bundle import CodeBundle, UserCode
from cgpi_ray.settings.schedule import curve_steps, keeps_weights
from cgpi_ray.study import chunks
from cgpi_ray.study.files import pack, unpack
from cgpi_ray.study.provenance import software
from cgpi_ray.study.records import Episode
from cgpi_ray.study.runs import Curve, Run
from cgpi_ray.usercode.filewatch import NO_FILES, FileUse


@dataclass(repr=False)
class Job:
    """Train `run` up to `until`, from `checkpoint` or else from the start."""

    label: str
    arm: str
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
    episodes: list[Episode] = field(default_factory=list)
    files: FileUse = NO_FILES
    diverged: int | None = None
    software: dict[str, str] = field(default_factory=software)
    crash: Crash | None = None
    last: bool = False


class Trainer:
    def __init__(self, job: Job, bundle: CodeBundle, *, gpu: bool = False) -> None:
        self._job, self._bundle, self._files = job, bundle, NO_FILES
        with bundle.watching():
            self._start(job, gpu)

    def _start(self, job: Job, gpu: bool) -> None:
        self._user_code = user_code = self._bundle.open(job.arm)
        run = job.run
        self.learner = Learner(
            user_code.env,
            np.array(run.sources),
            run.hyperparameters,
            seed=run.seed,
            fork=run.fork,
            lowest_rewards=None if job.lowest_rewards is None else np.array(job.lowest_rewards),
            network=configured(run.network, user_code.network, run.hyperparameters),
            device=_device(gpu),
        )
        self._chunks: dict[int, str] = {}
        if job.checkpoint:
            state, job.checkpoint = unpack(job.checkpoint), None
            self._chunks = {chunks.index_of(name): name for name in chunks.listed(state)}
            for index, name in self._chunks.items():
                self.learner.replay.load_chunk(index, chunks.opened(job.read(job.chunk_folder / name)))
            self.learner.restore(state)
        self._stops = [step for step in reversed(curve_steps(job.until)) if step >= self.learner.steps]
        self._checkpointed = time.monotonic()

    def advance(self) -> TrainResult:
        """Works until the next report is due."""
        with self._bundle.watching():
            result = self._train()
        if (files := self._bundle.file_watch.use()) != self._files:
            result.files = self._files = files
        return result

    def _train(self) -> TrainResult:
        learner, result, started = self.learner, TrainResult(), time.monotonic()
        try:
            while self._stops and time.monotonic() - started < self._job.report_seconds:
                learner.train_until(min(self._stops[-1], (learner.steps // BLOCK_STEPS + 1) * BLOCK_STEPS))
                self._seal_chunks(result)
                if learner.steps == self._stops[-1]:
                    self._measure(result, self._stops.pop())
        except (DivergedError, NotFiniteError):
            result.diverged = learner.steps
        result.step, result.last = learner.steps, bool(result.diverged or not self._stops)
        due = time.monotonic() - self._checkpointed >= self._job.checkpoint_seconds
        if (result.last or due) and not result.diverged:
            result.checkpoint = pack(learner.state() | chunks.as_list(self._chunks.values()))
            self._witness(result)
            self._checkpointed = time.monotonic()
        result.seconds = time.monotonic() - started
        return result

    def _seal_chunks(self, result: TrainResult) -> None:
        replay = self.learner.replay
        live = replay.live_chunks()
        self._chunks = {index: name for index, name in self._chunks.items() if index in live}
        for index in live[len(self._chunks) :]:
            data = chunks.sealed(replay.chunk(index))
            self._chunks[index] = name = chunks.chunk_name(index, data)
            result.chunks[name] = data

    @contextmanager
    def _playing(self, weights: Weights) -> Iterator[Evaluator]:
        yield evaluator_of(self._user_code, self._job.run, [weights], self._job.lowest_rewards)
        if self._user_code.env.is_doubted:  # the instances just played may share state with the one that trains
            self.learner.replay_episode(self.learner.episode.number, self.learner.episode.actions)

    def _witness(self, result: TrainResult) -> None:
        if self._user_code.env.is_doubted and result.step >= self._job.witness_from:
            with self._playing(self.learner.weights()) as evaluator, suppress(NotFiniteError):
                result.episodes = witness_episodes(evaluator, self._user_code.env, self._job.witness_tasks)
            self._job.witness_from = min(2 * result.step, self._job.until)

    def _measure(self, result: TrainResult, step: int) -> None:
        learner, weights = self.learner, self.learner.weights()
        with self._playing(weights) as evaluator:
            returns = evaluator.source_returns()
        result.curve[step] = {
            "source_returns": returns,
            "updates": learner.updates,
            "total_loss": learner.total_loss,
            **learner.model.diagnostics(),
        }
        if keeps_weights(step) or step == self._job.until:
            result.weights[step] = pack(weights)


def _device(gpu: bool) -> str:
    if not gpu:
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


class EvaluationJob(NamedTuple):
    label: str
    arm: str
    run: Run
    weights: list[Weights]
    methods: tuple[str, ...]
    lowest_rewards: list[float] | None
    targets: list[list[float]]
    episodes: int


class EvaluationResult(NamedTuple):
    returns: pd.DataFrame
    seconds: float
    software: dict[str, str]
    files: FileUse


def play_targets(job: EvaluationJob, bundle: CodeBundle) -> EvaluationResult:
    with bundle.watching():
        user_code, started = bundle.open(job.arm), time.monotonic()
        table = METHODS | dict(user_code.methods)
        returns = evaluator_of(user_code, job.run, job.weights, job.lowest_rewards).returns(
            {name: table[name] for name in job.methods}, np.array(job.targets), job.episodes
        )
    return EvaluationResult(returns, time.monotonic() - started, software(), bundle.file_watch.use())


def evaluator_of(
    user_code: UserCode, run: Run, weights: list[Weights], lowest_rewards: list[float] | None
) -> Evaluator:
    """The agent's own weights come last, after any that CGPI-blend averages with them."""
    predict = predictor_of(weights[-1], configured(run.network, user_code.network, run.hyperparameters), weights[:-1])
    lowest = None if lowest_rewards is None else np.array(lowest_rewards)
    return Evaluator(predict, user_code.env, np.array(run.sources), lowest, run.hyperparameters.gamma, run.seed)

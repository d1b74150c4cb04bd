"""Training one agent in a Tune trial, a report at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from cgpi_ray.algorithms.randomness import BLOCK_STEPS
from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.arrays import Arrays
from cgpi_ray.errors import DivergedError
from cgpi_ray.evaluation.actors import NotFiniteError
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.execution.work.episodes import witness_episodes
from cgpi_ray.execution.work.external import ExternalTrainer
from cgpi_ray.execution.work.jobs import Job, TrainResult
from cgpi_ray.experiment.launch.bundle import CodeBundle
from cgpi_ray.settings.schedule import curve_steps, keeps_weights
from cgpi_ray.study.files import pack, unpack
from cgpi_ray.study.migrations import upgraded_checkpoint
from cgpi_ray.study.runs import chunks
from cgpi_ray.usercode.filewatch import NO_FILES


def trainer_for(job: Job, bundle: CodeBundle, *, gpu: bool = False) -> "Trainer | ExternalTrainer":
    return ExternalTrainer(job, bundle) if job.run.is_external else Trainer(job, bundle, gpu=gpu)


class Trainer:
    """A `Learner` that measures its curve and packs its checkpoints for the driver."""

    def __init__(self, job: Job, bundle: CodeBundle, *, gpu: bool = False) -> None:
        self._job, self._bundle, self._files = job, bundle, NO_FILES
        with bundle.watching():
            self._start(job, gpu)

    def _start(self, job: Job, gpu: bool) -> None:
        code, run = self._bundle.open(job.env_name), job.run
        self._env, self._spec = code.env, code.agent_spec(job.algorithm, run)
        lowest = None if job.lowest_rewards is None else np.array(job.lowest_rewards)
        self.learner = Learner(
            code.env, self._spec, seed=run.seed, fork=run.fork, lowest_rewards=lowest, device=_device(gpu)
        )
        self._chunked, self._chunks = self.learner.algorithm.chunked(), dict[int, str]()
        if job.checkpoint:
            state, job.checkpoint = upgraded_checkpoint(unpack(job.checkpoint)), None
            self._chunks = {chunks.index_of(name): name for name in chunks.listed(state)}
            for index, name in self._chunks.items():
                assert self._chunked is not None
                self._chunked.load_chunk(index, chunks.opened(job.read(job.chunk_folder / name)))
            self.learner.load_state(state)
        self._stops = [step for step in reversed(curve_steps(job.until)) if step >= self.learner.steps]
        self._checkpointed = time.monotonic()

    def advance(self) -> TrainResult:
        """Works until the next report is due."""
        with self._bundle.watching():
            result = self._train()
        if (files := self._bundle.file_watch.use()) != self._files:
            result.files = self._files = files
        return result

    def close(self) -> None:
        self.learner.close()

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
        if self._chunked is None:
            return
        live = self._chunked.live_chunks()
        self._chunks = {index: name for index, name in self._chunks.items() if index in live}
        for index in live[len(self._chunks) :]:
            data = chunks.sealed(self._chunked.chunk(index))
            self._chunks[index] = name = chunks.chunk_name(index, data)
            result.chunks[name] = data

    @contextmanager
    def _playing(self, weights: Arrays) -> Iterator[Evaluator]:
        yield Evaluator.of(self._spec, [weights], self._env, self._job.lowest_rewards, self._job.run.seed)
        if self._env.is_doubted:  # the instances just played may share state with the one that trains
            self.learner.replay_episode(self.learner.episode.number, self.learner.episode.actions)

    def _witness(self, result: TrainResult) -> None:
        if self._env.is_doubted and result.step >= self._job.witness_from:
            with self._playing(self.learner.weights()) as evaluator, suppress(NotFiniteError):
                result.episodes = witness_episodes(evaluator, self._env, self._job.witness_tasks)
            self._job.witness_from = min(2 * result.step, self._job.until)

    def _measure(self, result: TrainResult, step: int) -> None:
        weights = self.learner.weights()
        with self._playing(weights) as evaluator:
            result.curve[step] = {"source_returns": evaluator.source_returns(), **self.learner.measurements()}
        if keeps_weights(step) or step == self._job.until:
            result.weights[step] = pack(weights)


def _device(gpu: bool) -> str:
    if not gpu:
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"

"""The work that a request still needs, and the one place where finished work is written down."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from cgpi_ray.errors import DivergedError, MisbehaviourError, SweepError
from cgpi_ray.execution.crashes import Crash, Fault
from cgpi_ray.execution.work.episodes import witness_tasks
from cgpi_ray.execution.work.jobs import EvaluationJob, EvaluationResult, Job, TrainResult
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.search.search import Search
from cgpi_ray.experiment.stages import Stage, work_in
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import record_provenance
from cgpi_ray.study.request import Evaluation, Place, Request, Trial
from cgpi_ray.study.results import Outcome
from cgpi_ray.study.runs.files import RunFiles
from cgpi_ray.study.runs.policies import PolicyCache

ATTEMPTS = 3
"""Crashes in a row, with no checkpoint between them, after which this command gives up on an agent."""


@dataclass(eq=False)
class WorkItem:
    """An agent that is not yet trained, or one of its evaluations."""

    trial: Trial
    stage: Stage
    search: Search
    files: RunFiles
    evaluation: Evaluation | None = None
    step: int = 0
    crashes: int = 0

    def missing_evaluations(self) -> list[Evaluation]:
        """Up to its fork, a constrained agent is its plain twin, which asks for those itself."""
        return [
            each
            for each in self.stage.evaluations
            if each.step > self.trial.run.fork and not self.files.has_returns(each.step, each.key)
        ]


@dataclass
class Tally:
    """What this command has done so far."""

    steps: int = 0
    training_seconds: float = 0.0
    evaluations: int = 0
    evaluation_seconds: float = 0.0


class WorkQueue:
    """A request's missing work. Building one only reads the folder.

    To do the work, it needs the `identities` that the request is filed under.
    """

    def __init__(self, folder: Folder, request: Request, identities: Identities | None = None) -> None:
        self._folder, self._request, self._given_identities = folder, request, identities
        self.to_train: deque[WorkItem] = deque()
        self.to_evaluate: deque[WorkItem] = deque()
        self.tally = Tally()
        self.on_training: Callable[[Trial, bool], None] = lambda trial, finished: None
        self.searches = [Search(folder, request, arm) for arm in request.arms]
        self.planned = work_in(stage for search in self.searches for stage in search.ahead)
        self._walks = {search: search.walk() for search in self.searches}
        self._untrained: dict[Search, dict[WorkItem, int]] = {search: {} for search in self.searches}
        """With the number of evaluations that will follow each."""
        self._unevaluated: set[WorkItem] = set()
        self._sharing: dict[str, deque[WorkItem]] = {}
        """By the key of each run that is being trained, the other arms' items that wait for the same run."""
        # A run can go on from a fork but not back to one, so those that fork come first.
        for search in sorted(self.searches, key=lambda search: not search.arm.forks):
            self._advance(search)

    @cached_property
    def _identities(self) -> Identities:
        return self._given_identities or Identities(self._folder)

    @property
    def training_is_over(self) -> bool:
        return not self._walks

    @property
    def is_over(self) -> bool:
        return self.training_is_over and not self._unevaluated

    def left(self, *searches: Search) -> tuple[int, int]:
        """Training steps and evaluations, of all searches by default. Stages that wait on a selection count in full."""
        chosen = searches or self.searches
        steps, evaluations = work_in(stage for search in chosen for stage in search.ahead)
        for search in chosen:
            steps += sum(item.trial.steps - item.step for item in self._untrained[search])
            evaluations += sum(self._untrained[search].values())
        return steps, evaluations + sum(item.search in chosen for item in self._unevaluated)

    def outcomes(self) -> list[Outcome]:
        return [search.outcome() for search in self.searches]

    def _advance(self, search: Search) -> None:
        while not self._untrained[search]:
            stage, trials = next(self._walks[search], (None, []))
            if stage is None:
                del self._walks[search]
                return
            # In key order, cheap and costly configurations are mixed, so the time left is soon right.
            for trial in sorted(trials, key=lambda trial: trial.run.key):
                self._admit(WorkItem(trial, stage, search, RunFiles(self._folder, trial.run)))

    def _admit(self, item: WorkItem) -> None:
        trial, untrained = item.trial, self._untrained[item.search]
        untrained.pop(item, None)
        if (needed := self._first_step_needed(item)) is None:
            self._trained(item)
            return
        has_policy = trial.run.is_external and self._policy(item).exists()
        if self._request.stored_only and not has_policy:
            item.search.failures[trial.place] = "its training is not stored"
            return
        item.step = trial.steps if has_policy else max(item.files.checkpoint_step(needed), item.stage.start)
        untrained[item] = len(item.missing_evaluations())
        if trial.run.key in self._sharing:
            self._sharing[trial.run.key].append(item)
        else:
            self._sharing[trial.run.key] = deque()
            self.to_train.append(item)

    def _policy(self, item: WorkItem) -> PolicyCache:
        return PolicyCache(self._folder, item.trial.run, item.trial.steps)

    def _first_step_needed(self, item: WorkItem) -> int | None:
        """The earliest step at which something is missing from the folder."""
        files, steps = item.files, item.trial.steps
        if files.diverged(steps):
            return None
        if item.trial.run.is_external:  # its trial also plays the targets
            return steps if item.missing_evaluations() or files.first_unmeasured(steps) else None
        wanted = [step for each in item.missing_evaluations() for step in each.weight_steps(item.trial.run)]
        wanted += item.trial.run.late_steps(steps) if item.trial.role == "reported" else []
        missing = [step for step in wanted if not files.has_weights(step)]
        if item.stage.shared and not files.has_fork(steps):
            missing.append(steps)
        return min(filter(None, [*missing, files.first_unmeasured(steps)]), default=None)

    def _trained(self, item: WorkItem) -> None:
        if step := item.files.diverged(item.trial.steps):
            item.search.failures[item.trial.place] = str(DivergedError(step))
            return
        for evaluation in item.missing_evaluations():
            self.to_evaluate.append(WorkItem(item.trial, item.stage, item.search, item.files, evaluation))
            self._unevaluated.add(self.to_evaluate[-1])

    def job(self, item: WorkItem, checkpoint_seconds: float) -> Job:
        trial, arm = item.trial, item.trial.arm
        if not trial.run.is_external:
            item.step, checkpoint = item.files.checkpoint(self._first_step_needed(item) or trial.steps)
        else:
            checkpoint = None if item.files.first_unmeasured(trial.steps) else self._policy(item).read()
        # Episodes come from ever longer training, and from the reported agents, which are the best.
        witness_from = 2 * self._identities.episode_steps(arm.name)
        return Job(
            str(trial),
            arm.name,
            arm.algorithm.name,
            trial.run,
            trial.steps,
            checkpoint,
            checkpoint_seconds,
            trial.lowest_rewards,
            item.files.chunk_folder,
            witness_tasks(arm.sources, arm.targets),
            min(witness_from, trial.steps) if trial.role == "reported" else witness_from,
            [self._evaluation_job(item, each) for each in item.missing_evaluations() if trial.run.is_external],
        )

    def receive(self, item: WorkItem, result: TrainResult) -> None:
        if result.crash:
            if self._gives_up(item, result.crash, self.to_train, item.search.failures):
                self._leave_training(item)
            return
        self._identities.note_files(result.files)
        if result.episodes:
            self._identities.note_episodes(item.trial.arm.name, result.step, result.episodes)
        # The checkpoint goes last: training resumes from it, so all that came before must be on disk.
        for step, weights in result.weights.items():
            item.files.add_weights(step, weights)
        for name, chunk in result.chunks.items():
            item.files.add_chunk(name, chunk)
        if result.checkpoint and item.trial.run.is_external:
            self._policy(item).write(result.checkpoint)
        for key, returns in result.returns.items():
            item.files.add_returns(result.step, key, returns, self._origin(result.software))
            self.tally.evaluations += 1
        if result.curve:
            item.files.add_to_curve(result.curve, self._origin(result.software))
        if result.diverged:
            item.files.mark_diverged(result.diverged)
        if result.checkpoint and not item.trial.run.is_external:
            forks = item.stage.shared and result.last
            (item.files.add_fork if forks else item.files.add_checkpoint)(result.step, result.checkpoint)
            item.crashes = 0
        self.tally.steps += result.step - item.step
        self.tally.training_seconds += result.seconds
        item.step = result.step
        if not item.stage.shared and item.trial.role != "specialist":
            self.on_training(item.trial, result.last)
        if result.last:
            self._trained(item)
            self._leave_training(item)

    def _origin(self, software: dict[str, str]) -> str:
        return record_provenance(
            self._folder, {"command": self._request.command, "commit": self._request.commit, **software}
        )

    def _leave_training(self, item: WorkItem) -> None:
        del self._untrained[item.search][item]
        waiting = self._sharing.pop(item.trial.run.key)
        for other in waiting:
            self._admit(other)
        for search in dict.fromkeys(each.search for each in (item, *waiting)):
            self._advance(search)

    def _gives_up(self, item: WorkItem, crash: Crash, waiting: deque[WorkItem], failures: dict[Place, str]) -> bool:
        if crash.fault is Fault.MISUSE:
            raise MisbehaviourError(crash.cause)
        item.crashes += 1
        if item.crashes < ATTEMPTS:
            # A machine that is short of memory now may not be by the time the rest of the queue is done.
            (waiting.append if crash.fault is Fault.UNKNOWN else waiting.appendleft)(item)
            return False
        if crash.fault is Fault.WORKER:
            raise SweepError(crash.cause)
        failure = f"crashed {ATTEMPTS} times{' in evaluation' * bool(item.evaluation)}: {crash.cause}"
        if crash.fault is Fault.UNKNOWN and item.trial.role == "tuning" and not item.evaluation:
            raise SweepError(
                f"{item.trial} {failure}. The machine or the environment may be at fault, so no winner is picked "
                "without it; if memory is short, use fewer --cpus or declare resources={'memory': BYTES}"
            )
        failures[item.trial.place] = failure
        return True

    def evaluation_job(self, item: WorkItem) -> EvaluationJob:
        assert item.evaluation
        return self._evaluation_job(item, item.evaluation)

    def _evaluation_job(self, item: WorkItem, wanted: Evaluation) -> EvaluationJob:
        trial = item.trial
        return EvaluationJob(
            str(trial),
            trial.arm.name,
            trial.arm.algorithm.name,
            wanted.key,
            trial.run,
            [item.files.weights(step) for step in wanted.weight_steps(trial.run)],
            wanted.methods,
            trial.lowest_rewards,
            trial.targets,
            wanted.episodes,
        )

    def receive_returns(self, item: WorkItem, result: EvaluationResult) -> None:
        assert item.evaluation
        self._identities.note_files(result.files, item.evaluation.methods)
        item.files.add_returns(item.evaluation.step, item.evaluation.key, result.returns, self._origin(result.software))
        self.tally.evaluations += 1
        self.tally.evaluation_seconds += result.seconds
        self._unevaluated.remove(item)

    def evaluation_crashed(self, item: WorkItem, crash: Crash) -> None:
        if self._gives_up(item, crash, self.to_evaluate, item.search.evaluation_failures):
            self._unevaluated.remove(item)

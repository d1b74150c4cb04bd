"""The work that a request still needs, and the one place where finished work is written down."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from cgpi_ray.algorithms.learner import DivergedError
from cgpi_ray.errors import MisbehaviourError, SweepError
from cgpi_ray.execution.crashes import Crash, Fault
from cgpi_ray.execution.episodes import witness_tasks
from cgpi_ray.execution.work import EvaluationJob, EvaluationResult, Job, Parcel
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.search.search import Search
from cgpi_ray.experiment.stages import Stage, work_in
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import record_origin
from cgpi_ray.study.request import Entry, Evaluation, Place, Request
from cgpi_ray.study.results import Outcome
from cgpi_ray.study.runs import RunFiles

ATTEMPTS = 3
"""Crashes in a row, with no checkpoint between them, after which this command gives up on an agent."""


@dataclass(eq=False)
class Goal:
    """An agent that is not yet trained, or one of its evaluations."""

    entry: Entry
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
            if each.step > self.entry.run.fork and not self.files.has_returns(each.step, each.key)
        ]


@dataclass
class Tally:
    """What this command has done so far."""

    steps: int = 0
    training_seconds: float = 0.0
    evaluations: int = 0
    evaluation_seconds: float = 0.0


class Agenda:
    """Building one only reads the folder. To do its work, it needs the `identities` that the request is filed under."""

    def __init__(self, folder: Folder, request: Request, identities: Identities | None = None) -> None:
        self._folder, self._request, self._identities = folder, request, identities or Identities(folder)
        self.to_train: deque[Goal] = deque()
        self.to_evaluate: deque[Goal] = deque()
        self.tally = Tally()
        self.on_training: Callable[[Entry, bool], None] = lambda entry, finished: None
        self.searches = [Search(folder, request, problem) for problem in request.problems]
        self.planned = work_in(stage for search in self.searches for stage in search.ahead)
        self._walks = {search: search.walk() for search in self.searches}
        self._untrained: dict[Search, dict[Goal, int]] = {search: {} for search in self.searches}
        """With the number of evaluations that will follow each."""
        self._unevaluated: set[Goal] = set()
        for search in self.searches:
            self._advance(search)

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
            steps += sum(goal.entry.steps - goal.step for goal in self._untrained[search])
            evaluations += sum(self._untrained[search].values())
        return steps, evaluations + sum(goal.search in chosen for goal in self._unevaluated)

    def outcomes(self) -> list[Outcome]:
        return [search.outcome() for search in self.searches]

    def _advance(self, search: Search) -> None:
        while not self._untrained[search]:
            stage, entries = next(self._walks[search], (None, []))
            if stage is None:
                del self._walks[search]
                return
            # In key order, cheap and costly configurations are mixed, so the time left is soon right.
            for entry in sorted(entries, key=lambda entry: entry.run.key):
                goal = Goal(entry, stage, search, RunFiles(self._folder, entry.run))
                if (needed := self._first_step_needed(goal)) is None:
                    self._trained(goal)
                elif self._request.stored_only:
                    search.failures[entry.place] = "its training is not stored"
                else:
                    goal.step = max(goal.files.checkpoint_step(needed), stage.start)
                    self._untrained[search][goal] = len(goal.missing_evaluations())
                    self.to_train.append(goal)

    def _first_step_needed(self, goal: Goal) -> int | None:
        """The earliest step at which something is missing from the folder."""
        files, steps = goal.files, goal.entry.steps
        if files.diverged(steps):
            return None
        wanted = [step for each in goal.missing_evaluations() for step in each.weight_steps(goal.entry.run)]
        wanted += goal.entry.run.late_steps(steps) if goal.entry.role == "reported" else []
        missing = [step for step in wanted if not files.has_weights(step)]
        if goal.stage.shared and not files.has_fork(steps):
            missing.append(steps)
        return min(filter(None, [*missing, files.first_unmeasured(steps)]), default=None)

    def _trained(self, goal: Goal) -> None:
        if step := goal.files.diverged(goal.entry.steps):
            goal.search.failures[goal.entry.place] = str(DivergedError(step))
            return
        for evaluation in goal.missing_evaluations():
            self.to_evaluate.append(Goal(goal.entry, goal.stage, goal.search, goal.files, evaluation))
            self._unevaluated.add(self.to_evaluate[-1])

    def job(self, goal: Goal, checkpoint_seconds: float) -> Job:
        entry, problem = goal.entry, goal.entry.problem
        goal.step, checkpoint = goal.files.checkpoint(self._first_step_needed(goal) or entry.steps)
        # Episodes come from ever longer training, and from the reported agents, which are the best.
        witness_from = 2 * self._identities.episode_steps(problem.name)
        return Job(
            str(entry),
            problem.name,
            entry.run,
            entry.steps,
            checkpoint,
            checkpoint_seconds,
            entry.lowest_rewards,
            goal.files.chunk_folder,
            witness_tasks(problem.sources, problem.targets),
            min(witness_from, entry.steps) if entry.role == "reported" else witness_from,
        )

    def receive(self, goal: Goal, parcel: Parcel) -> None:
        if parcel.crash:
            if self._gives_up(goal, parcel.crash, self.to_train, goal.search.failures):
                self._leave_training(goal)
            return
        self._identities.note_files(parcel.files)
        if parcel.episodes:
            self._identities.note_episodes(goal.entry.problem.name, parcel.step, parcel.episodes)
        # The checkpoint goes last: training resumes from it, so all that came before must be on disk.
        for step, weights in parcel.weights.items():
            goal.files.add_weights(step, weights)
        for name, chunk in parcel.chunks.items():
            goal.files.add_chunk(name, chunk)
        if parcel.curve:
            goal.files.add_to_curve(parcel.curve, self._origin(parcel.software))
        if parcel.diverged:
            goal.files.mark_diverged(parcel.diverged)
        if parcel.checkpoint:
            forks = goal.stage.shared and parcel.last
            (goal.files.add_fork if forks else goal.files.add_checkpoint)(parcel.step, parcel.checkpoint)
            goal.crashes = 0
        self.tally.steps += parcel.step - goal.step
        self.tally.training_seconds += parcel.seconds
        goal.step = parcel.step
        if not goal.stage.shared and goal.entry.role != "specialist":
            self.on_training(goal.entry, parcel.last)
        if parcel.last:
            self._trained(goal)
            self._leave_training(goal)

    def _origin(self, software: dict[str, str]) -> str:
        return record_origin(
            self._folder, {"command": self._request.command, "commit": self._request.commit, **software}
        )

    def _leave_training(self, goal: Goal) -> None:
        del self._untrained[goal.search][goal]
        self._advance(goal.search)

    def _gives_up(self, goal: Goal, crash: Crash, queue: deque[Goal], failures: dict[Place, str]) -> bool:
        if crash.fault is Fault.MISUSE:
            raise MisbehaviourError(crash.cause)
        goal.crashes += 1
        if goal.crashes < ATTEMPTS:
            # A machine that is short of memory now may not be by the time the rest of the queue is done.
            (queue.append if crash.fault is Fault.UNKNOWN else queue.appendleft)(goal)
            return False
        if crash.fault is Fault.WORKER:
            raise SweepError(crash.cause)
        failure = f"crashed {ATTEMPTS} times{' in evaluation' * bool(goal.evaluation)}: {crash.cause}"
        if crash.fault is Fault.UNKNOWN and goal.entry.role == "tuning" and not goal.evaluation:
            raise SweepError(
                f"{goal.entry} {failure}. The machine or the environment may be at fault, so no winner is picked "
                "without it; if memory is short, use fewer --cpus or declare resources={'memory': BYTES}"
            )
        failures[goal.entry.place] = failure
        return True

    def evaluation_job(self, goal: Goal) -> EvaluationJob:
        assert goal.evaluation
        entry, wanted = goal.entry, goal.evaluation
        return EvaluationJob(
            str(entry),
            entry.problem.name,
            entry.run,
            [goal.files.weights(step) for step in wanted.weight_steps(entry.run)],
            wanted.methods,
            entry.lowest_rewards,
            entry.problem.targets if entry.task is None else entry.run.sources,
            wanted.episodes,
        )

    def receive_returns(self, goal: Goal, result: EvaluationResult) -> None:
        assert goal.evaluation
        self._identities.note_files(result.files, goal.evaluation.methods)
        goal.files.add_returns(goal.evaluation.step, goal.evaluation.key, result.returns, self._origin(result.software))
        self.tally.evaluations += 1
        self.tally.evaluation_seconds += result.seconds
        self._unevaluated.remove(goal)

    def evaluation_crashed(self, goal: Goal, crash: Crash) -> None:
        if self._gives_up(goal, crash, self.to_evaluate, goal.search.evaluation_failures):
            self._unevaluated.remove(goal)

"""Training and playing one `External` agent, both in its Tune trial."""

import pickle
import time
from contextlib import suppress

import cloudpickle
import numpy as np

from cgpi_ray.algorithms.external import External, Policy
from cgpi_ray.evaluation.actors import ExternalActor
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.execution.work.evaluation import returns_of
from cgpi_ray.execution.work.jobs import Job, TrainResult
from cgpi_ray.experiment.launch.bundle import CodeBundle
from cgpi_ray.study.runs import chunks

_MOST_BYTES = 1_000_000_000


class ExternalTrainer:
    """Its first report holds the curve and the pickled policy, and its second the returns on the targets."""

    def __init__(self, job: Job, bundle: CodeBundle) -> None:
        self._job, self._bundle = job, bundle
        with bundle.watching():
            self._code = bundle.open(job.env_name)
        self._policy: Policy | None = None
        # The driver takes this from the user's own cache, never from a study.
        with suppress(Exception):  # a policy that no longer loads is trained again
            self._policy = pickle.loads(chunks.opened(job.checkpoint)["policy"].tobytes()) if job.checkpoint else None

    def advance(self) -> TrainResult:
        result, started = TrainResult(step=self._job.until), time.monotonic()
        with self._bundle.watching():
            (self._play if self._policy else self._train)(result)
        result.files, result.seconds = self._bundle.file_watch.use(), time.monotonic() - started
        return result

    def _train(self, result: TrainResult) -> None:
        job, run = self._job, self._job.run
        external = self._code.algorithms[job.algorithm]
        assert isinstance(external, External)
        self._policy, steps = external.trained(
            self._code.env, np.array(run.sources), run.seed, job.until, run.hyperparameters
        )
        with suppress(Exception):  # without a pickle, only other targets or episodes need new training
            if len(data := cloudpickle.dumps(self._policy)) < _MOST_BYTES:
                result.checkpoint = chunks.sealed({"policy": np.frombuffer(data, np.uint8)})
        point = {"source_returns": self._evaluator().source_returns(), "logged": {}}
        result.curve[job.until] = point | {"diagnostics": {"env_steps": steps}}

    def _play(self, result: TrainResult) -> None:
        result.returns = {each.key: returns_of(self._evaluator(), each, self._code) for each in self._job.evaluations}
        result.last = True

    def _evaluator(self) -> Evaluator:
        assert self._policy
        env, run, lowest = self._code.env, self._job.run, self._job.lowest_rewards
        return Evaluator(ExternalActor(self._policy, env), env, np.array(run.sources), np.array(lowest), None, run.seed)

    def close(self) -> None:
        self._policy = None

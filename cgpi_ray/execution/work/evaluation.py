"""Playing one stored agent on the targets."""

import time

import numpy as np
import pandas as pd

from cgpi_ray.evaluation.methods import BUILT_IN_METHODS
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.execution.work.jobs import EvaluationJob, EvaluationResult
from cgpi_ray.experiment.launch.bundle import CodeBundle, UserCode
from cgpi_ray.study.provenance import software


def play_targets(job: EvaluationJob, bundle: CodeBundle) -> EvaluationResult:
    with bundle.watching():
        code, started = bundle.open(job.env_name), time.monotonic()
        spec = code.agent_spec(job.algorithm, job.run)
        returns = returns_of(Evaluator.of(spec, job.weights, code.env, job.lowest_rewards, job.run.seed), job, code)
    return EvaluationResult(returns, time.monotonic() - started, software(), bundle.file_watch.use())


def returns_of(evaluator: Evaluator, job: EvaluationJob, code: UserCode) -> pd.DataFrame:
    table = BUILT_IN_METHODS | dict(code.methods)
    return evaluator.returns({name: table[name] for name in job.methods}, np.array(job.targets), job.episodes)

"""A short run of a user's algorithm on the driver, which shows that it trains, resumes exactly and plays as trained."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import DivergedError, UsageError, described
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.files import pack, unpack

_FIRST_UPDATE, _LATEST_FIRST_UPDATE, _STEPS_EACH_SIDE = 24, 20_000, 20
_SEED = 1
"""Not 0, from which a stored network is rebuilt, so that whatever the weights leave out shows."""


def try_algorithm(env: EnvInfo, arm: Arm, specs: Sequence[AgentSpec]) -> None:
    """One configuration that runs is enough, since a sweep ranks those that fail last."""
    shortened = [replace(spec, settings=spec.settings.starting_by(_FIRST_UPDATE)) for spec in specs]
    # The early start may itself be what an algorithm cannot bear, so the first configuration also runs as it is.
    whole = [spec for spec in specs[:1] if spec.settings != shortened[0].settings]
    errors: list[Exception] = []
    for spec in (*shortened, *whole):
        if spec.settings.first_update > _LATEST_FIRST_UPDATE:
            return
        try:
            _try(env, arm, spec)
        except UsageError:
            raise
        except DivergedError:
            return
        except Exception as error:
            errors.append(error)
        else:
            return
    raise UsageError(f"the algorithm {arm.algorithm.name} raised {described(errors[-1])}") from errors[-1]


def _try(env: EnvInfo, arm: Arm, spec: AgentSpec) -> None:
    start, lowest = max(spec.settings.first_update, _FIRST_UPDATE), np.array(arm.lowest_rewards)
    stop, end = start + _STEPS_EACH_SIDE, start + 2 * _STEPS_EACH_SIDE
    with closing(Learner(env, spec, seed=_SEED, fork=start, lowest_rewards=lowest)) as straight:
        straight.train_until(stop)
        checkpoint = pack(straight.state())
        straight.train_until(end)
        straight.measurements()
        expected = pack(straight.weights())
    with closing(Learner(env, spec, seed=_SEED, fork=start, lowest_rewards=lowest)) as resumed:
        resumed.load_state(unpack(checkpoint))
        resumed.train_until(end)
        if env.tasks.exact and pack(resumed.weights()) != expected:
            raise UsageError(
                f"the algorithm {arm.algorithm.name} trains differently after resuming from a checkpoint: keep all "
                "its state in attributes of self, and draw random numbers from self.rng or a global generator"
            )

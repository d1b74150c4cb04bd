"""A short run of a user's algorithm on the driver, which shows that it trains, resumes exactly and plays as trained."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import DivergedError, UsageError, described
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.files import pack, unpack

_FIRST_UPDATE, _STOP, _STEPS = 24, 40, 64


def try_algorithm(env: EnvInfo, arm: Arm, specs: Sequence[AgentSpec]) -> None:
    """One configuration that runs is enough, since a sweep ranks those that fail last."""
    errors: list[Exception] = []
    for spec in specs:
        try:
            return _try(env, arm, replace(spec, settings=spec.settings.starting_by(_FIRST_UPDATE)))
        except DivergedError:
            continue
        except UsageError:
            raise
        except Exception as error:
            errors.append(error)
    if errors:
        raise UsageError(f"the algorithm {arm.algorithm.name} raised {described(errors[0])}") from errors[0]
    return None


def _try(env: EnvInfo, arm: Arm, spec: AgentSpec) -> None:
    name, lowest = arm.algorithm.name, np.array(arm.lowest_rewards)
    with ExitStack() as stack:

        def new() -> Learner:
            return stack.enter_context(closing(Learner(env, spec, seed=0, fork=_FIRST_UPDATE, lowest_rewards=lowest)))

        straight = new()
        straight.train_until(_STOP)
        checkpoint = pack(straight.state())
        straight.train_until(_STEPS)
        straight.measurements()
        expected = pack(straight.weights())
        if not _plays_as_trained(straight, spec):
            raise UsageError(
                f"the network of {name} gives other outputs once its weights are stored and loaded; keep all that it "
                "learns in its own parameters and buffers"
            )
        straight.close()
        resumed = new()
        resumed.load_state(unpack(checkpoint))
        resumed.train_until(_STEPS)
        if env.tasks.exact and pack(resumed.weights()) != expected:
            raise UsageError(
                f"the algorithm {name} trains differently after resuming from a checkpoint: keep all its state in "
                "attributes of self, and draw random numbers from self.rng or a global generator, not an unseeded one"
            )


def _plays_as_trained(learner: Learner, spec: AgentSpec) -> bool:
    live = learner.algorithm.psi_network
    obs, z = np.stack([learner.episode.obs] * 2), np.full((2, 1, live.d), 0.5, np.float32)
    outputs = []
    for network in (live, spec.load(learner.weights())):
        network.module.eval()
        with network.playing():
            outputs.append(network.predict(obs, z).copy())
    return bool(np.allclose(outputs[0], outputs[1], rtol=1e-4, atol=1e-6, equal_nan=True))

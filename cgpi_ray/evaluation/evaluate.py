"""`evaluate`: zero-shot transfer of one agent."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch

from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.spec import EnvLike
from cgpi_ray.envs.tasks import Tasks, source_tasks, target_tasks
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.agent import Agent
from cgpi_ray.evaluation.choice import Methods, playable
from cgpi_ray.evaluation.predictors import Predictor, predictor_of
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.evaluation.torch_predictors import TorchPredictor
from cgpi_ray.settings.budget import Playing, require_table_fits


def evaluate(
    psi: Callable[[torch.Tensor, torch.Tensor], Any],
    env: EnvLike,
    methods: Methods | None = None,
    targets: Tasks | None = None,
    episodes: int = 10,
    *,
    sources: Tasks | None = None,
    gamma: float | None = None,
) -> pd.DataFrame:
    """Plays greedy episodes and returns one row each: method, w0.., episode, episode_return and the shares.

    `psi` is an agent, or any callable from obs (N, ...) and z (N, d) to ψ (N, actions, d). The defaults are all six
    methods on all of {-1, 1}^d. `sources` and `gamma` default to an agent's own, else to one-hot vectors and 0.9.
    """
    chosen, count = playable(methods), Playing.checked(episodes=episodes).episodes
    if not callable(psi):
        raise UsageError(f"psi must be an agent or a function of (obs, z); got {type(psi).__name__}")
    environment = EnvInfo(env)
    tasks = target_tasks(targets, environment.d, environment.goals)
    require_table_fits(len(chosen) * len(tasks) * count)
    settings = environment.defaults
    predict: Predictor = TorchPredictor(psi, environment.actions)
    if isinstance(psi, Agent):
        _require_fit(psi, environment)
        settings, sources = psi.hyperparameters, psi.sources if sources is None else sources
        if type(psi) is Agent:  # a subclass may compute something else
            predict = predictor_of(psi.weights(), psi.network, psi.earlier)
    known = source_tasks(sources, environment.d, environment.goals)
    discount = settings.changed({} if gamma is None else {"gamma": gamma}).gamma
    bounded = any(method.upper for method in chosen.values())
    lowest = (environment.lowest_rewards if bounded else environment.known_lowest_rewards)(known)
    environment.require_ending()
    return Evaluator(predict, environment, known, lowest, discount).returns(chosen, tasks, count)


def _require_fit(agent: Agent, env: EnvInfo) -> None:
    has, needs = (agent.obs_size, agent.actions, agent.sources.shape[1]), (env.observations.size, env.actions, env.d)
    if has != needs:
        raise UsageError(f"psi was trained for (observations, actions, d) = {has}; env {env.name} has {needs}")

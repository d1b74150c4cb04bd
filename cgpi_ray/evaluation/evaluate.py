"""`evaluate`: zero-shot transfer of one agent."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.algorithms.networks.torch_psi import TorchPsi
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.spec import EnvLike
from cgpi_ray.envs.tasks import Tasks
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.actors import Predictor
from cgpi_ray.evaluation.agent import Agent
from cgpi_ray.evaluation.choice import Methods, playable
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.settings.budget import Playing, require_table_fits
from cgpi_ray.usercode.patches import require_unpatched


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
    own_method = psi.spec.algorithm.method if isinstance(psi, Agent) else "GPI-T"
    chosen, count = playable(methods, own_method=own_method), Playing.checked(episodes=episodes).episodes
    if not callable(psi):
        raise UsageError(f"psi must be an agent or a function of (obs, z); got {type(psi).__name__}")
    require_unpatched()
    info, has_features = EnvInfo(env), own_method != POLICY
    tasks = info.tasks.targets(targets)
    require_table_fits(len(chosen) * len(tasks) * count)
    sizes = info.actions, info.d, *info.observations.shape
    predictor, own_gamma = Predictor([TorchPsi(psi, sizes, has_features=has_features)]), info.defaults.gamma
    if isinstance(psi, Agent):
        _require_fit(psi, info)
        own_gamma, sources = (
            getattr(psi.hyperparameters, "gamma", own_gamma),
            psi.sources if sources is None else sources,
        )
        if type(psi) is Agent:  # a subclass may compute something else
            predictor = psi.predictor()
    known = info.tasks.sources(sources)
    discount = info.defaults.changed({"gamma": own_gamma if gamma is None else gamma}).gamma
    bounded = any(method.upper for method in chosen.values())
    lowest = (info.lowest_rewards if bounded else info.known_lowest_rewards)(known)
    info.require_ending()
    return Evaluator(predictor, info, known, lowest, discount if has_features else None).returns(chosen, tasks, count)


def _require_fit(agent: Agent, env: EnvInfo) -> None:
    has, needs = (agent.obs_size, agent.actions, agent.sources.shape[1]), (env.observations.size, env.actions, env.d)
    if has != needs:
        raise UsageError(f"psi was trained for (observations, actions, d) = {has}; env {env.name} has {needs}")

"""`evaluate`: zero-shot transfer of one agent."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch

from cgpi_ray.bounds.values import value_floors
from cgpi_ray.envs.environment import Environment, EnvLike
from cgpi_ray.envs.tasks import Tasks, source_tasks, target_tasks
from cgpi_ray.settings.budget import Playing, require_table_fits
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.transfer.methods import METHODS, checked_methods
from cgpi_ray.transfer.rollouts import Player, Predictor, tuned_predictor
from cgpi_ray.usfa.agent import Agent
from cgpi_ray.usfa.mlp import Mlp


def evaluate(
    psi: Callable[[torch.Tensor, torch.Tensor], Any],
    env: EnvLike,
    methods: Iterable[str] | None = None,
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
    names, count = checked_methods(methods), Playing.checked(episodes=episodes).episodes
    if not callable(psi):
        raise UsageError(f"psi must be an agent or a function of (obs, z); got {type(psi).__name__}")
    environment = Environment(env)
    tasks = target_tasks(targets, environment.d)
    require_table_fits(len(names) * len(tasks) * count)
    settings, predict = environment.defaults, _torch_predictor(psi, environment)
    if isinstance(psi, Agent):
        _require_fit(psi, environment)
        settings, sources = psi.hyperparameters, psi.sources if sources is None else sources
        if type(psi) is Agent:  # a subclass may compute something else
            predict = tuned_predictor(Mlp(psi.weights()))
    known = source_tasks(sources, environment.d)
    discount = settings.changed({} if gamma is None else {"gamma": gamma}).gamma
    bounded = any(METHODS[name].upper for name in names)
    floors = value_floors(environment.lowest_rewards(known), discount) if bounded else None
    with _one_thread(), torch.no_grad():
        return Player(predict, environment, known, floors).returns(names, tasks, count)


def _require_fit(agent: Agent, env: Environment) -> None:
    d = agent.sources.shape[1]
    has = agent.sizes[0] - d, agent.sizes[-1] // d, d
    if has != (env.obs_size, env.actions, env.d):
        raise UsageError(
            f"psi was trained for (observations, actions, d) = {has}; "
            f"env {env.name} has {env.obs_size, env.actions, env.d}"
        )


def _torch_predictor(psi: Callable[[torch.Tensor, torch.Tensor], Any], env: Environment) -> Predictor:
    def predict(obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        states, policies, d = z.shape
        repeated = torch.tensor(obs, dtype=torch.float32).repeat_interleave(policies, dim=0)
        result = torch.as_tensor(psi(repeated, torch.tensor(z).flatten(0, 1)))
        if result.shape != (len(repeated), env.actions, d):
            raise UsageError(
                f"psi must return shape (N, {env.actions}, {d}); "
                f"for N = {len(repeated)} it returned {tuple(result.shape)}"
            )
        return result.double().numpy(force=True).reshape(states, policies, env.actions, d)

    return predict


@contextmanager
def _one_thread() -> Iterator[None]:
    """torch's products round differently on more threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)

"""`train`: one agent, trained in this process."""

from contextlib import closing
from typing import Any

import torch

from cgpi_ray.algorithms.choice import (
    agent_spec,
    default_settings,
    find_algorithm,
    fitted,
    network_kind,
    require_applicable,
)
from cgpi_ray.algorithms.external import External
from cgpi_ray.algorithms.networks.kinds import MLP, OWN, Network, learns_features, users_network, with_settings
from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.spec import Env, EnvLike
from cgpi_ray.envs.tasks import Tasks
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.agent import Agent
from cgpi_ray.evaluation.methods import require_own_method
from cgpi_ray.settings.budget import Training, fork_step
from cgpi_ray.settings.schedule import averaged_steps
from cgpi_ray.settings.space import owned_by
from cgpi_ray.usercode.patches import require_unpatched


def train(
    env: EnvLike,
    *,
    algorithm: Any = "usfa",
    steps: int = 50_000,
    seed: int = 0,
    sources: Tasks | None = None,
    network: Network | str | None = None,
    device: str = "cpu",
    **hyperparameters: Any,
) -> Agent:
    """Trains an algorithm on the source tasks, in this process and on one core.

    `sources` defaults to the one-hot vectors, and the hyperparameters to the paper's choice for the environment.
    """
    budget, network, code = Training.checked(steps=steps, seed=seed), users_network(network), find_algorithm(algorithm)
    info = EnvInfo(Env(env, **owned_by("env", hyperparameters)))
    if isinstance(code := fitted(code, info), External):
        raise UsageError("an External runs in a Sweep; on its own, call its function yourself")
    require_own_method(code)
    require_unpatched()
    own = {name: value for name, value in hyperparameters.items() if not name.startswith(("env.", "network."))}
    settings, tasks = default_settings(code, info).changed(own), info.tasks.sources(sources)
    kind = with_settings(network_kind(code, info, network), owned_by("network", hyperparameters))
    if network and kind == OWN:
        raise UsageError(f"{code.__name__} builds its own network, so it takes no network=")
    require_applicable(code, kind, own)
    settings.require_updates(budget.steps)
    _require_device(device, kind)
    spec = agent_spec(code, kind, network, dict(settings), tasks)
    lowest = (info.lowest_rewards if spec.algorithm.forks else info.known_lowest_rewards)(tasks)
    learner = Learner(info, spec, seed=budget.seed, fork=fork_step(budget.steps), lowest_rewards=lowest, device=device)
    with closing(learner):
        kept = []
        for step in (*([] if learns_features(kind) else averaged_steps(budget.steps)), budget.steps):
            learner.train_until(step)
            kept.append(learner.weights())
    return Agent(spec, kept)


def _require_device(device: str, kind: Any) -> None:
    if kind == MLP and device != "cpu":
        raise UsageError("the MLP trains on the CPU; device is for torch networks")
    try:
        torch.zeros(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise UsageError(f"torch cannot use the device {device!r}: {error}") from None

"""The check that a learner fits, made before anything is allocated."""

from itertools import pairwise

import psutil

from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters


def network_sizes(env: Environment, settings: Hyperparameters) -> list[int]:
    return [env.obs_size + env.d, *settings.hidden, env.actions * env.d]


def require_memory(env: Environment, settings: Hyperparameters) -> None:
    sizes, policies = network_sizes(env, settings), settings.policy_samples
    # The factors count working copies, and the two more of everything stored that a checkpoint briefly holds.
    parameters = 14 * sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    activations = 3 * settings.batch_size * policies * sum(sizes)
    transition = 3 * (2 * env.obs_size + (policies + 1) * env.d + 3) + policies * sizes[-1]
    needed, free = 4 * (parameters + activations + settings.replay_size * transition), psutil.virtual_memory().available
    if needed > free:
        raise UsageError(
            f"training needs {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB are free: "
            "lower replay_size, hidden or batch_size"
        )

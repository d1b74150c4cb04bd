"""What a learner needs, known before anything is allocated."""

from itertools import pairwise

import psutil

from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters

_TORCH_AND_ENGINES = 750_000_000


class NoRoomError(UsageError, MemoryError):
    """Too little memory is free just now."""


def network_sizes(env: EnvInfo, settings: Hyperparameters) -> list[int]:
    return [env.observations.input_size + env.d, *settings.hidden, env.actions * env.d]


def training_bytes(env: EnvInfo, settings: Hyperparameters) -> int:
    if env.goals:
        stack = env.observations.size * env.observations.dtype.itemsize
        # A frame a step, and one more for each episode that the time limit ends.
        frames = (settings.replay_size + 1024) * (1 + 1 / (env.horizon or 1)) * stack / env.goals.stack
        return int(_TORCH_AND_ENGINES + frames + settings.replay_size * 256 + 40 * settings.batch_size * stack)
    sizes, policies = network_sizes(env, settings), settings.policy_samples
    # The factors count working copies, and the two more of everything stored that a checkpoint briefly holds.
    parameters = 14 * sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    activations = 3 * settings.batch_size * policies * sum(sizes)
    transition = 3 * (2 * env.observations.input_size + (policies + 1) * env.d + 3) + policies * sizes[-1]
    return 4 * (parameters + activations + settings.replay_size * transition)


def require_memory(env: EnvInfo, settings: Hyperparameters) -> None:
    needed, free = training_bytes(env, settings), psutil.virtual_memory().available
    if needed > free:
        raise NoRoomError(
            f"training needs {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB are free: "
            "lower replay_size, hidden or batch_size"
        )

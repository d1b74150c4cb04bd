"""From an environment's name to a function that makes it."""

import dataclasses
import importlib.util
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from cgpi_ray.envs.spec import Env
from cgpi_ray.errors import UsageError
from cgpi_ray.usercode.lookup import load

_SHORT_NAMES = {
    "reacher": "cgpi_ray/Reacher-v0",
    r"scavenger-(?P<d>\d+)": "cgpi_ray/Scavenger-v0",
    "room": "cgpi_ray/Room-v0",
    "room-(?P<engine>dmlab|vizdoom|state)": "cgpi_ray/Room-v0",
}


def named(name: str) -> Callable[..., gymnasium.Env] | Env:
    module, _, env_id = name.rpartition(":")
    arguments: dict[str, Any] = {}
    for pattern, full in _SHORT_NAMES.items():
        if not module and (short := re.fullmatch(pattern, env_id.lower())):
            env_id = full
            arguments = {key: int(text) if text.isdigit() else text for key, text in short.groupdict().items()}
    if module:
        found = getattr(load(module, f"env {name}"), env_id, None)
        if callable(found) or isinstance(found, Env):
            return found
    elif env_id not in gymnasium.registry and importlib.util.find_spec("mo_gymnasium"):
        importlib.import_module("mo_gymnasium")  # not `load`: the running script may have this name
    try:
        spec = self_contained(gymnasium.spec(env_id))
    except gymnasium.error.Error as error:
        raise UsageError(
            f"env {name!r} is not 'reacher', 'scavenger-D', 'room-ENGINE' or a Gymnasium id (write 'module:id' if a "
            f"module registers it): {error}"
        ) from None
    except ImportError as error:
        raise UsageError(f"env {name} needs a package that is not installed: {error}") from None
    return partial(gymnasium.make, spec, disable_env_checker=True, **arguments)


def self_contained(spec: EnvSpec) -> EnvSpec:
    """Workers have neither the driver's registry nor its __main__, so the spec carries the class itself."""
    if isinstance(spec.entry_point, str):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec

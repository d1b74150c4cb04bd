"""The user's code that a live environment holds. A registry or a configuration file may have chosen it by name."""

import gc
from collections import deque
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import gymnasium

from cgpi_ray.usercode.packages import Origin, origin_of

_MOST_OBJECTS = 20_000
# Other libraries' objects are not looked into: a logger, for one, leads to most of the process.
_HOLDERS = dict, list, tuple, deque, partial, MethodType, gymnasium.Env


def code_held_by(env: gymnasium.Env) -> list[type | FunctionType]:
    queue, seen, found = deque[Any]([env]), {id(env)}, set[Any]()
    while queue:
        part = queue.popleft()
        kind = type(part)
        if kind is FunctionType or issubclass(kind, type):
            if "<locals>" not in part.__qualname__ and _is_users(part):  # a local one counts with the code around it
                found.add(part)
        elif issubclass(kind, _HOLDERS) or _is_users(kind):
            for each in filter(gc.is_tracked, (kind, *gc.get_referents(part))):
                if id(each) not in seen and len(seen) < _MOST_OBJECTS:
                    seen.add(id(each))
                    queue.append(each)
    return sorted(found, key=lambda code: (code.__qualname__, code.__module__))


def _is_users(code: Any) -> bool:
    return origin_of(str(code.__module__)) is Origin.USER

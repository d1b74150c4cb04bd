"""The hash by which study format 1 names a network, an encoding and an action table.

It misses some edits of code, so stored training is never reused on its word. It only opens the agents of such a study.
"""

import ast
import hashlib
import inspect
import re
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cgpi_ray.usercode.lookup import is_users


def format1_digest(code: Any) -> str:
    return hashlib.sha256("\n".join(_parts(code, {})).encode()).hexdigest()[:16]


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        yield repr(value)
    elif hasattr(value, "shape") and hasattr(value, "tolist") and not isinstance(value, type):
        yield repr(value.tolist())
    elif isinstance(value, set | frozenset):
        yield from sorted(part for item in value for part in _parts(item, seen))
    elif id(value) not in seen:
        seen[id(value)] = value  # held, so that its id is not used again
        for part in _contents(value):
            yield from _parts(part, seen)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if callable(value) and hasattr(value, "__wrapped__") and not is_users(type(value).__module__):
        own = isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__"))
        return [value.__wrapped__, *(_function(value) if own else [])]
    if isinstance(value, ModuleType) or not is_users(getattr(value, "__module__", None)):
        if hasattr(value, "__name__"):
            return [value.__name__]
        return [re.sub(r"0x\w+", "", repr(value)), value.state_dict() if hasattr(value, "state_dict") else None]
    if isinstance(value, FunctionType):
        return _function(value)
    members = {name: item for name, item in getattr(value, "__dict__", {}).items() if _counts(name, item)}
    return [value.__bases__ if isinstance(value, type) else type(value), members]


def _counts(name: str, member: Any) -> bool:
    return not name.startswith("__") or isinstance(member, FunctionType)


def _function(function: FunctionType) -> list[Any]:
    names = sorted(set(_names(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__ and name[:2] != "__"]
    for module in used:  # grows, for package.module.name
        if isinstance(module, ModuleType) and is_users(module.__name__):
            used += [
                item for name in names if (item := vars(module).get(name)) is not None and id(item) not in map(id, used)
            ]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [_source(function.__code__), function.__defaults__, function.__kwdefaults__, closure, used]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _source(code: CodeType) -> Any:
    """The syntax where there is a file, as it outlasts a Python version; otherwise the bytecode."""
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        tree = ast.Module([], [])
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            found += [node] * (start == code.co_firstlineno)
    constants = [_source(each) if isinstance(each, CodeType) else each for each in code.co_consts if not found]
    return list(map(ast.unparse, found)) or [code.co_code, code.co_names, constants]

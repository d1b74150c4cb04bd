"""A check that the user has not patched cgpi_ray. Workers import their own copy, and would ignore the patch."""

import inspect
import sys
from typing import Any

from cgpi_ray.errors import UsageError
from cgpi_ray.usercode.library import makes_results
from cgpi_ray.usercode.lookup import is_users


def require_unpatched() -> None:
    for name, module in list(sys.modules.items()):
        if makes_results(name):
            for owner in (module, *(each for each in vars(module).values() if _is_class_of(name, each))):
                for attribute, value in vars(owner).items():
                    if not attribute.startswith("__") or attribute in ("__init__", "__call__"):
                        _require_ours(f"{owner.__name__}.{attribute}", value)


def _is_class_of(module: str, value: Any) -> bool:
    return isinstance(value, type) and value.__module__ == module


def _require_ours(place: str, value: Any) -> None:
    if not (callable(value) or isinstance(value, classmethod | property)):
        return
    for wrapper in ("__func__", "fget", "func", "py_func"):
        value = getattr(value, wrapper, value)
    # functools.wraps copies a function's module, but not its globals.
    home = value.__globals__.get("__name__") if inspect.isfunction(value) else getattr(value, "__module__", None)
    if isinstance(home, str) and is_users(home):
        raise UsageError(
            f"{place} has been replaced by code of your own, which workers and compiled code would ignore; "
            "subclass cgpi_ray.USFA and give the class as an algorithm instead"
        )

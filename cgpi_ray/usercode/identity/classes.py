"""What a class's author wrote, as opposed to what Python adds to it, which differs between its versions."""

import dataclasses
import enum
import inspect
from functools import partialmethod
from types import FunctionType
from typing import Any

from cgpi_ray.usercode.identity.variables import is_special
from cgpi_ray.usercode.packages import Origin, origin_of

_BOOKKEEPING = {"_abc_impl", "_is_protocol", "_is_runtime_protocol"}
_NAMED_TUPLE_METHODS = {"__new__", "_make", "_replace", "_asdict"}


def authored_members(cls: type) -> list[str]:
    return sorted(name for name, member in vars(cls).items() if _is_authored(cls, name, member))


def _is_authored(cls: type, name: str, member: Any) -> bool:
    if name in _BOOKKEEPING:
        return False
    if issubclass(cls, tuple) and "_fields" in vars(cls) and name in (*cls._fields, *_NAMED_TUPLE_METHODS):  # type: ignore[attr-defined]
        return False
    if issubclass(cls, enum.Enum) and name in cls.__members__:
        return False
    if not is_special(name) and not (issubclass(cls, enum.Enum) and name[0] == name[-1] == "_"):
        return True
    function = inspect.unwrap(member) if callable(member) or isinstance(member, classmethod) else member
    if not isinstance(function, FunctionType):
        return isinstance(member, partialmethod | property)
    is_generated = function.__code__.co_qualname.startswith("__create_fn__") or name.startswith("__annotate")
    return not is_generated and origin_of(str(function.__globals__.get("__name__"))) is Origin.USER


def declared_fields(cls: type) -> Any:
    """What the generated methods of an enum, a dataclass or a pydantic model are made from."""
    if issubclass(cls, enum.Enum):
        return [(name, member._value_) for name, member in cls.__members__.items()]
    if dataclasses.is_dataclass(cls):
        return [
            (each.name, [item for item in (each.default, each.default_factory) if item is not dataclasses.MISSING])
            for each in dataclasses.fields(cls)
        ]
    fields = vars(cls).get("__pydantic_fields__", {})
    own = inspect.get_annotations(cls) if fields else {}  # the rest count with the class that declares them
    return [(name, each.annotation, each.default, each.default_factory) for name, each in fields.items() if name in own]

"""The places where the user's code keeps values."""

import os
import sys
from collections.abc import Mapping
from types import FunctionType
from typing import Any, NamedTuple


class Variable(NamedTuple):
    """A global of a module, an attribute of a class or a function, or an environment variable."""

    owner: Any
    name: str

    @property
    def namespace(self) -> Mapping[str, Any]:
        return namespace_of(self.owner)

    @property
    def label(self) -> str:
        if self.owner is os.environ:
            return f"${self.name}"
        return f"{self.owner.__name__}.{self.name}" if isinstance(self.owner, type | FunctionType) else self.name

    @property
    def home(self) -> Any:
        """The module that it belongs to, or the globals that stand for one."""
        return sys.modules.get(self.owner.__module__, {}) if callable(self.owner) else self.owner

    def read(self) -> list[Any]:
        """Its value in a list, which is empty if it is not set."""
        return [self.namespace[self.name]] if self.name in self.namespace else []


def namespace_of(owner: Any) -> Mapping[str, Any]:
    return owner if isinstance(owner, Mapping) else vars(owner)


def names_in(owner: Any) -> list[str]:
    return sorted(name for name in namespace_of(owner) if not is_special(name) and name.isidentifier())


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")

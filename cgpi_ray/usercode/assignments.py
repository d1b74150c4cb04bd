"""The driver's values of the variables in the user's modules, which a worker's fresh import may not give.

A script may assign to a module's variable, or a module may read its command line. Workers would miss that in silence.
"""

import os
import pickle
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import NamedTuple

import cloudpickle

from cgpi_ray.usercode.identity.content import Content, content_of
from cgpi_ray.usercode.identity.variables import Variable

_MOST_BYTES = 20_000_000


class Assignment(NamedTuple):
    owner: bytes | None
    """Pickled by name. None for an environment variable."""
    name: str
    digest: str
    value: bytes | None
    """None if it is too large or cannot be pickled."""


def assignments_of(variables: Iterable[tuple[Variable, Content]]) -> list[Assignment]:
    """Those of the script's own are left out, since they travel with its functions and classes."""
    found = {}
    for variable, content in variables:
        owner, name = variable
        if (id(owner), name) not in found and (owner is os.environ or _is_imported_by_workers(owner)):
            reference = None if owner is os.environ else cloudpickle.dumps(owner)
            found[id(owner), name] = Assignment(reference, name, content.digest, _pickled(variable, content))
    return list(found.values())


def assign(assignments: Iterable[Assignment]) -> list[str]:
    """On a worker, before the code has run. Returns the variables that differ and could not be set."""
    unequal = []
    for reference, name, digest, value in assignments:
        variable = Variable(os.environ if reference is None else pickle.loads(reference), name)
        if content_of(variable.read()).digest == digest:
            continue
        if value is None:
            unequal.append(variable.label)
        elif reference is None:
            os.environ[name] = pickle.loads(value)
        else:
            setattr(variable.owner, name, pickle.loads(value))
    return unequal


def _is_imported_by_workers(owner: object) -> bool:
    if isinstance(owner, ModuleType):
        return owner.__name__ != "__main__" and sys.modules.get(owner.__name__) is owner
    module = getattr(owner, "__module__", "__main__")
    return module != "__main__" and module in sys.modules and "<" not in getattr(owner, "__qualname__", "<")


def _pickled(variable: Variable, content: Content) -> bytes | None:
    try:
        return cloudpickle.dumps(variable.read()[0]) if content.size <= _MOST_BYTES else None
    except Exception:
        return None

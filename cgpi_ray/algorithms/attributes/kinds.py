"""The kinds of value that an attribute may hold, as far as saving and restoring must agree on them."""

import random
import sys
from functools import partial
from operator import attrgetter
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from cgpi_ray.errors import MisbehaviourError
from cgpi_ray.usercode.packages import Origin, origin_of

OUTLINE, BYTES = "attributes.outline", "attributes.bytes"
_CODE = FunctionType, BuiltinFunctionType, MethodType, ModuleType, partial, type, np.ufunc

Node = Any
"""A value's part of the outline."""


def is_torch(value: Any, torch_class: str) -> bool:
    """Only if torch is loaded can a value be one of its objects."""
    torch = sys.modules.get("torch")
    return bool(torch) and isinstance(value, attrgetter(torch_class)(torch))


def fields_of(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in np.ravel(vars(kind).get("__slots__", [])).tolist())
    return {name: getattr(value, name) for name in slots if hasattr(value, name)} | getattr(value, "__dict__", {})


def module_fields(module: Any) -> dict[str, Any]:
    """What a module's state_dict leaves out: its mode, its gradients, and the attributes that a user gave it."""
    fields, usual = dict[str, Any](), vars(sys.modules["torch"].nn.Module())
    for prefix, part in module.named_modules():
        is_users = origin_of(type(part).__module__) is Origin.USER
        own = {
            name: value for name, value in vars(part).items() if name == "training" or (is_users and name not in usual)
        }
        own |= {name: part._buffers[name] for name in part._non_persistent_buffers_set}
        fields |= {f"{prefix}.{name}": value for name, value in own.items()}
    return fields


def bit_generator(value: np.random.Generator | np.random.BitGenerator) -> Any:
    return getattr(value, "bit_generator", value)


def is_generator(value: Any) -> bool:
    numpys = np.random.Generator, np.random.BitGenerator, np.random.RandomState
    return isinstance(value, (*numpys, random.Random)) or is_torch(value, "Generator")


def constant_name(value: Any) -> str | None:
    """The name of a value that has no state, such as a function. It is not saved, and must come from `setup` again."""
    if isinstance(value, _CODE):
        return getattr(getattr(value, "func", value), "__name__", "")
    if isinstance(value, np.dtype | range | slice) or is_torch(value, "dtype"):
        return str(value)
    is_frozen = isinstance(value, BaseModel) and value.model_config.get("frozen")
    is_ours = (
        type(value).__module__.startswith("cgpi_ray.")
        and not isinstance(value, tuple)
        and not is_torch(value, "nn.Module")
    )
    return type(value).__name__ if is_frozen or is_ours or is_torch(value, "device") else None


def unsaveable(path: str, reason: str) -> MisbehaviourError:
    name = path.split(".")[1].partition("[")[0]
    return MisbehaviourError(
        f"a checkpoint cannot hold the algorithm's {path}: {reason}. Keep its state in numbers, arrays, tensors and "
        f"containers, or, if training does not depend on it, add `unsaved = ({name!r},)` to the class"
    )

"""From attributes to arrays."""

import enum
import json
import random
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import dtype_to_descr

from cgpi_ray.algorithms.attributes.kinds import (
    BYTES,
    OUTLINE,
    Node,
    bit_generator,
    constant_name,
    fields_of,
    is_generator,
    is_torch,
    module_fields,
    unsaveable,
)
from cgpi_ray.arrays import Arrays

_PLAIN = type(None), bool, int, float, str


def saved_attributes(attributes: Mapping[str, Any]) -> Arrays:
    writer = _Writer()
    outline = json.dumps(writer.named(attributes, "self")).encode()
    return {OUTLINE: np.frombuffer(outline, np.uint8), BYTES: np.frombuffer(writer.data, np.uint8)}


class _Writer:
    def __init__(self) -> None:
        self.data, self._seen = bytearray(), dict[int, tuple[int, Any]]()

    def named(self, values: Mapping[str, Any], path: str) -> dict[str, Node]:
        return {name: self.node(values[name], f"{path}.{name}") for name in sorted(values)}

    def node(self, value: Any, path: str) -> Node:
        if type(value) in _PLAIN:
            return value
        if (name := constant_name(value)) is not None:
            return {"constant": name}
        if isinstance(value, enum.Enum):
            return {"member": value.name, "class": type(value).__qualname__}
        if isinstance(value, np.generic):
            return {"scalar": self._array(value, path)}
        if type(value) is bytes:
            return {"bytes": self._array(np.frombuffer(value, np.uint8), path)}
        if type(value) is frozenset:
            return {"frozenset": self._items(sorted(value, key=repr), path)}
        if isinstance(value, tuple):
            return {"tuple": self._items(list(value), path), "class": type(value).__qualname__}
        if id(value) in self._seen:
            return {"again": self._seen[id(value)][0]}
        number = len(self._seen)
        self._seen[id(value)] = number, value
        return self._mutable(value, path) | {"number": number}

    def _mutable(self, value: Any, path: str) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            base = value.base
            if isinstance(base, np.ndarray) and base.flags.owndata and base.flags.c_contiguous and value.size:
                place = [value.ctypes.data - base.ctypes.data, value.strides, value.shape, dtype_to_descr(value.dtype)]
                return {"view": place, "of": self.node(base, path)}
            return {"array": self._array(value, path)}
        if is_torch(value, "Tensor"):
            is_trained = value.is_leaf and value.requires_grad
            return {"tensor": self._tensor(value, path), "grad": self.node(value.grad, path) if is_trained else False}
        if is_generator(value):
            return {"generator": self.node(_generator_state(value), path)}
        if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            node = {"state_dict": self.node(dict(value.state_dict()), path)}
            if is_torch(value, "nn.Module"):
                gradients = {name: each.grad for name, each in value.named_parameters() if each.grad is not None}
                node |= {"fields": self.named(module_fields(value), path), "gradients": self.named(gradients, path)}
            return node
        if isinstance(value, dict):
            items = self._items(list(value), path), self._items(list(value.values()), path)
            return {"dict": items, "class": type(value).__qualname__}
        if isinstance(value, list | deque | set):
            items = self._items(sorted(value, key=repr) if isinstance(value, set) else list(value), path)
            return {"items": items, "class": type(value).__qualname__, "maxlen": getattr(value, "maxlen", None)}
        is_plain = type(value).__reduce_ex__ is object.__reduce_ex__ and not isinstance(value, Iterator)
        if is_plain and (hasattr(value, "__dict__") or hasattr(value, "__slots__")):
            return {"object": self.named(fields_of(value), path), "class": type(value).__qualname__}
        raise unsaveable(path, f"it is a {type(value).__name__}")

    def _items(self, items: list[Any], path: str) -> Node:
        """A long run of like items, such as a buffer of transitions, is stored by columns."""
        kinds, first = set(map(type, items)), next(iter(items), None)
        if kinds.issubset(_PLAIN):
            return items
        if len(kinds) == 1 and len(items) > 16:
            if isinstance(first, tuple) and first and len(set(map(len, items))) == 1:
                columns = [self._items(list(column), path) for column in zip(*items, strict=True)]
                return {"columns": columns, "class": type(first).__qualname__}
            is_tensor = is_torch(first, "Tensor") and not any(item.requires_grad for item in items)
            if (is_tensor or isinstance(first, np.ndarray | np.generic)) and len(
                {(x.shape, x.dtype) for x in items}
            ) == 1:
                if is_tensor:
                    return {"tensors": self._tensor(sys.modules["torch"].stack(items), path)}
                return {
                    "rows": self._array(np.array(items, items[0].dtype), path),
                    "scalars": isinstance(first, np.generic),
                }
        return [self.node(item, f"{path}[{index}]") for index, item in enumerate(items)]

    def _array(self, array: Any, path: str) -> list[Any]:
        if array.dtype.hasobject:
            raise unsaveable(path, "it is an array of objects; use a list")
        start = len(self.data)
        self.data += array.tobytes()
        return [start, dtype_to_descr(array.dtype), array.shape]

    def _tensor(self, tensor: Any, path: str) -> list[Any]:
        raw = tensor.detach().cpu().reshape(-1).clone().view(sys.modules["torch"].uint8).numpy()
        return [
            self._array(raw, path),
            str(tensor.dtype).removeprefix("torch."),
            list(tensor.shape),
            tensor.device.type,
        ]


def _generator_state(value: Any) -> Any:
    if isinstance(value, np.random.Generator | np.random.BitGenerator):
        return bit_generator(value).state
    return value.getstate() if isinstance(value, random.Random) else value.get_state()

"""From arrays back to attributes."""

import copy
import json
import random
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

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
from cgpi_ray.usercode.packages import Origin, origin_of

_RECORDS = ("Transition", "Batch")
"""cgpi_ray's own classes that a checkpoint may name."""
_MISSING: Any = object()


def restore_attributes(state: Arrays, fresh: Mapping[str, Any]) -> dict[str, Any]:
    """The saved attributes. `fresh` holds those of a run that has just been set up, which it may change in place."""
    if OUTLINE not in state:
        return dict(fresh)
    return _Reader(state[BYTES]).named(json.loads(state[OUTLINE].tobytes()), fresh, "self")


class _Reader:
    def __init__(self, data: np.ndarray) -> None:
        self._data, self._made, self._filled = data, dict[int, Any](), set[int]()
        self._classes: dict[str, type] = {}

    def named(self, nodes: Mapping[str, Node], fresh: Mapping[str, Any], path: str) -> dict[str, Any]:
        return {name: self.value(node, fresh.get(name, _MISSING), f"{path}.{name}") for name, node in nodes.items()}

    def value(self, node: Node, fresh: Any, path: str) -> Any:
        if not isinstance(node, dict):
            return node
        if "constant" in node:
            if fresh is _MISSING or constant_name(fresh) != node["constant"]:
                raise unsaveable(path, "it was set to a function or the like after setup")
            return fresh
        if "member" in node:
            return self._class(node["class"], fresh, path)[node["member"]]
        if "scalar" in node:
            return self._array(node["scalar"])[()]
        if "bytes" in node:
            return self._array(node["bytes"]).tobytes()
        if "frozenset" in node:
            return frozenset(self._items(node["frozenset"], (), path))
        if "tuple" in node:
            return tuple.__new__(self._class(node["class"], fresh, path), self._items(node["tuple"], fresh, path))
        if "again" in node:
            return self._made[node["again"]]
        # Two attributes that shared an object after setup may have parted since.
        fresh = copy.copy(fresh) if id(fresh) in self._filled else fresh
        if fresh is not _MISSING:
            self._filled.add(id(fresh))
        self._made[node["number"]] = made = self._mutable(node, fresh, path)
        return made

    def _mutable(self, node: dict[str, Any], fresh: Any, path: str) -> Any:
        if "array" in node:
            return self._array(node["array"])
        if "view" in node:
            offset, strides, shape, kind = node["view"]
            return np.ndarray(shape, _dtype(kind), self.value(node["of"], _MISSING, path), offset, strides)
        if "tensor" in node:
            return self._restored_tensor(node, fresh, path)
        if "generator" in node or "state_dict" in node:
            if not (is_generator(fresh) if "generator" in node else hasattr(fresh, "load_state_dict")):
                raise unsaveable(path, "a network, an optimiser or a generator must be made in setup")
            self._made[node["number"]] = fresh
            return (self._generator if "generator" in node else self._loaded)(node, fresh, path)
        kind = self._class(node["class"], fresh, path)
        is_reused = type(fresh) is kind and getattr(fresh, "maxlen", None) == node.get("maxlen")
        made: Any = fresh if is_reused else deque(maxlen=node["maxlen"]) if kind is deque else kind.__new__(kind)
        self._made[node["number"]] = made
        if "object" in node:
            before = dict(fields_of(made))
            for name in before.keys() - node["object"].keys():
                object.__delattr__(made, name)
            for name, value in self.named(node["object"], before, path).items():
                object.__setattr__(made, name, value)
        elif "dict" in node:
            keys = self._items(node["dict"][0], (), path)
            values = self._items(node["dict"][1], [made.get(key, _MISSING) for key in keys], path)
            made.clear()
            for key, value in zip(keys, values, strict=True):
                made[key] = value
        else:
            items = self._items(node["items"], made, path)
            made.clear()
            (made.update if isinstance(made, set) else made.extend)(items)
        return made

    def _restored_tensor(self, node: dict[str, Any], fresh: Any, path: str) -> Any:
        tensor = self._tensor(node["tensor"])
        is_parameter = is_torch(fresh, "nn.Parameter") or (is_torch(fresh, "Tensor") and fresh.requires_grad)
        if is_parameter and fresh.shape == tensor.shape:
            fresh.data.copy_(tensor)
            tensor = fresh
        if node["grad"] is not False:
            tensor.requires_grad_().grad = self.value(node["grad"], _MISSING, path)
        return tensor

    def _generator(self, node: dict[str, Any], fresh: Any, path: str) -> Any:
        state = self.value(node["generator"], _MISSING, path)
        if isinstance(fresh, np.random.Generator | np.random.BitGenerator):
            bit_generator(fresh).state = state
        else:
            (fresh.setstate if isinstance(fresh, random.Random) else fresh.set_state)(state)
        return fresh

    def _loaded(self, node: dict[str, Any], fresh: Any, path: str) -> Any:
        fresh.load_state_dict(self.value(node["state_dict"], copy.deepcopy(dict(fresh.state_dict())), path))
        if is_torch(fresh, "optim.Optimizer"):
            _match_memory_order(fresh)
        if "fields" in node:
            for name, value in self.named(node["fields"], module_fields(fresh), path).items():
                owner, _, attribute = name.rpartition(".")
                setattr(fresh.get_submodule(owner), attribute, value)
            gradients = self.named(node["gradients"], {}, path)
            for name, each in fresh.named_parameters():
                each.grad = each.detach().clone().copy_(gradients[name]) if name in gradients else None
        return fresh

    def _items(self, node: Node, fresh: Any, path: str) -> list[Any]:
        if isinstance(node, list):
            old = list(fresh) if isinstance(fresh, list | tuple | deque) else []
            old += [_MISSING] * (len(node) - len(old))
            return [self.value(item, old[index], f"{path}[{index}]") for index, item in enumerate(node)]
        if "columns" in node:
            kind, columns = self._class(node["class"], _MISSING, path), node["columns"]
            return [
                tuple.__new__(kind, row) for row in zip(*(self._items(each, (), path) for each in columns), strict=True)
            ]
        if "tensors" in node:
            return [row.clone() for row in self._tensor(node["tensors"])]
        rows = self._array(node["rows"])
        return list(rows) if node["scalars"] else [np.array(row) for row in rows]

    def _array(self, place: list[Any]) -> np.ndarray:
        start, kind, shape = place
        return np.ndarray(shape, _dtype(kind), self._data, start).copy()

    def _tensor(self, place: list[Any]) -> Any:
        import torch

        raw, kind, shape, device = place
        tensor = torch.empty(shape, dtype=getattr(torch, kind))
        tensor.view(-1).view(torch.uint8).copy_(torch.from_numpy(self._array(raw)))
        return tensor.to(device) if torch.cuda.is_available() else tensor

    def _class(self, name: str, fresh: Any, path: str) -> Any:
        """A checkpoint may come from anyone, so a name leads only to a container or to a loaded class of the user's."""
        if type(fresh).__qualname__ == name:
            return type(fresh)
        if name not in self._classes:
            usual = {
                kind.__name__: kind for kind in (tuple, list, dict, set, deque, OrderedDict, Counter, SimpleNamespace)
            }
            found = usual.get(name) or next((kind for kind in _loaded_classes() if _is_named(kind, name)), None)
            if not found:
                raise unsaveable(path, f"a {name} must be made in setup")
            self._classes[name] = found
        return self._classes[name]


def _match_memory_order(optimiser: Any) -> None:
    """A fused step reads each moment in its parameter's memory order."""
    for parameter, moments in optimiser.state.items():
        for name, value in moments.items():
            if is_torch(value, "Tensor") and value.shape == parameter.shape and value.dtype == parameter.dtype:
                moments[name] = parameter.detach().clone().copy_(value)


def _dtype(description: Any) -> np.dtype:
    fields: Any = description if isinstance(description, str) else list(map(tuple, description))
    kind = descr_to_dtype(fields)
    if kind.hasobject:
        raise ValueError("a checkpoint holds no objects")
    return kind


def _loaded_classes() -> Iterator[type]:
    """The newest come first, as a notebook may have defined one several times."""
    waiting, seen = [object], set[int]()
    while waiting:
        kind = waiting.pop()
        if id(kind) not in seen:
            seen.add(id(kind))
            waiting += type.__subclasses__(kind)
            yield kind


def _is_named(kind: type, name: str) -> bool:
    if kind.__qualname__ != name:
        return False
    return name in _RECORDS if kind.__module__.startswith("cgpi_ray.") else origin_of(kind.__module__) is Origin.USER

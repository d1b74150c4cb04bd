"""A hash of any value by its content, with the variables that the user's code in it can reach."""

import enum
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial, partialmethod
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import Space

from cgpi_ray.errors import UsageError
from cgpi_ray.usercode.identity.classes import authored_members, declared_fields
from cgpi_ray.usercode.identity.references import references_of
from cgpi_ray.usercode.identity.variables import Variable, is_special, names_in
from cgpi_ray.usercode.lookup import load
from cgpi_ray.usercode.packages import Origin, origin_of
from cgpi_ray.usercode.portable import portable
from cgpi_ray.usercode.sources import bytecode_digest, function_digest

_NUMBERS = {type(None), bool, int, float, complex, type(...)}
_IMMUTABLE_TYPE = 1 << 8


@dataclass
class Content:
    digest: str = ""
    size: int = 0
    variables: list[Variable] = field(default_factory=list)
    """What its code reaches. They count beside the digest, each by its own content."""
    packages: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    """Any of them may name a file or an environment variable."""
    folders: set[Path] = field(default_factory=set)
    """Those that its code is in."""
    edited: set[str] = field(default_factory=set)
    """Files that no longer hold the code that was imported from them."""
    is_plain: bool = True
    """Whether it is only numbers, text, arrays, lists of those, and the platform's own names."""
    is_opaque: bool = False
    """Whether some part, such as a lock or a handle, could not be read."""
    uses_environ: bool = False


class _Mark(str):
    """Structure, as opposed to the user's text."""

    __slots__ = ()


def content_of(value: Any) -> Content:
    return _Reader().read(value)


class _Reader:
    """It keeps a stack of its own, as a graph of objects may be deeper than Python's."""

    def __init__(self) -> None:
        self._content, self._seen = Content(), dict[int, tuple[int, Any]]()

    def read(self, root: Any) -> Content:
        digest, stack = hashlib.sha256(), [root]
        while stack:
            value = stack.pop()
            if type(value) is memoryview:
                data: Any = value
            elif isinstance(value, _Mark) or type(value) in _NUMBERS:
                data = f"{type(value).__name__} {hex(value) if type(value) is int else value!a}".encode()
            elif type(value) is not tuple and type(value) is not str and id(value) in self._seen:
                data = b"again %d" % self._seen[id(value)][0]
            else:
                if not isinstance(value, str | bytes | tuple | frozenset):  # Python shares those as it sees fit
                    self._seen[id(value)] = len(self._seen), value
                parts = self._parts(value)
                stack += reversed(parts)
                data = b"parts %d" % len(parts)
            digest.update(b"%d:" % len(data))
            digest.update(data)
            self._content.size += len(data)
        self._content.digest = digest.hexdigest()[:16]
        return self._content

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is str:
            self._content.texts.add(value)
            return [_Mark(portable(value))]
        if kind in (list, tuple, dict):
            items = [*value, *value.values()] if kind is dict else value
            are_numbers = _NUMBERS.issuperset(map(type, items))
            return [_Mark(kind.__name__), *([memoryview(repr(items).encode())] if are_numbers else items)]
        if kind is np.ndarray or issubclass(kind, np.generic):
            flat = np.ascontiguousarray(value).reshape(-1)
            data = flat.tolist() if value.dtype.hasobject else flat.view(np.uint8).data
            return [_Mark(f"{value.dtype} {value.shape}"), data]
        if issubclass(kind, type):
            return self._class(value)
        if kind is FunctionType:
            return self._function(value)
        if issubclass(kind, ModuleType):
            return self._module(value)
        self._content.is_plain = False
        return self._object(value)

    def _object(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (bytes, bytearray):
            return [_Mark("bytes"), memoryview(value)]
        if kind in (set, frozenset):
            return [_Mark("set"), *sorted(value, key=_set_order)]
        if issubclass(kind, PurePath):
            return [_Mark("path"), str(value)]
        if issubclass(kind, enum.Enum):
            return [kind, value._name_, value._value_]
        if issubclass(kind, partial | partialmethod):
            return [_Mark("partial"), value.func, value.args, value.keywords]
        if kind is MethodType:
            return [_Mark("method"), value.__func__, value.__self__]
        if kind is BuiltinFunctionType and isinstance(value.__self__, ModuleType | None):
            return [self._library_name(value.__module__ or "builtins", value.__qualname__)]
        if kind in (staticmethod, classmethod):
            return [kind, value.__func__]
        if issubclass(kind, property):
            return [kind, value.fget, value.fset, value.fdel]
        if kind is cached_property:
            return [kind, value.func]
        if kind is MemberDescriptorType:
            return [_Mark("slot")]
        if kind is CodeType:
            return [_Mark(bytecode_digest(value))]
        if value is os.environ:
            self._content.uses_environ = True
            return [_Mark("environ")]
        if issubclass(kind, Space):  # sampling seeds its generator from the clock
            return [kind, {name: item for name, item in vars(value).items() if name != "_np_random"}]
        if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
            flat = value.detach().to_dense().cpu().contiguous().view(-1)
            return [_Mark(f"{value.dtype} {value.shape} {value.requires_grad}"), flat.view(torch.uint8).numpy()]
        if "__wrapped__" in getattr(value, "__dict__", {}) and origin_of(kind.__module__) is not Origin.USER:
            return [kind, value.__wrapped__]  # such as a cached or compiled function
        return self._reduced(value)

    def _reduced(self, value: Any) -> list[Any]:
        """Any other object counts by what pickling would keep of it."""
        kind = type(value)
        try:
            reducer = cloudpickle.Pickler.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
            if isinstance(reduced, str):
                return [kind, reduced]
            return [kind, *(list(part) if isinstance(part, Iterator) else part for part in reduced[1:])]
        except Exception:
            self._content.is_opaque = True
            return [kind, _Mark("opaque")]

    def _library_name(self, module: str, name: str) -> _Mark:
        """Private parts of a module's name are left out, as they move between versions."""
        top, *rest = module.split(".")
        if origin_of(module) is not Origin.PLATFORM:
            self._content.packages.add(top)
        public = [] if top == "cgpi_ray" else rest[: next((i for i, p in enumerate(rest) if p[:1] == "_"), None)]
        return _Mark(".".join([top.lstrip("_"), *public, name]))

    def _module(self, module: ModuleType) -> list[Any]:
        """One of the user's that is used as a whole counts with all that it holds."""
        if origin_of(module.__name__) is not Origin.USER:
            return [self._library_name(module.__name__, "")]
        return [_Mark("module"), *self._reach(module, names_in(module))]

    def _reach(self, owner: Any, names: list[str]) -> list[Any]:
        self._content.is_plain = False
        self._content.variables += [Variable(owner, name) for name in names]
        return list(map(_Mark, names))

    def _class(self, cls: type) -> list[Any]:
        module = cls.__module__ if isinstance(cls.__module__, str) else "builtins"
        has_its_name = getattr(sys.modules.get(module), cls.__qualname__.partition(".")[0], None) is not None
        if origin_of(module) is not Origin.USER and (has_its_name or cls.__flags__ & _IMMUTABLE_TYPE):
            return [self._library_name(module, cls.__qualname__)]
        return [
            _Mark(cls.__name__),
            type(cls),
            cls.__bases__,
            declared_fields(cls),
            *self._reach(cls, authored_members(cls)),
        ]

    def _function(self, function: FunctionType) -> list[Any]:
        code, namespace = function.__code__, function.__globals__
        held = [
            function.__defaults__,
            function.__kwdefaults__,
            [_cell_content(cell) for cell in function.__closure__ or ()],
        ]
        module = str(namespace.get("__name__"))
        if origin_of(module) is not Origin.USER:
            name = self._library_name(module, code.co_qualname)
            return [name, *held] if "<locals>" in code.co_qualname else [name]

        owner = sys.modules[module] if getattr(sys.modules.get(module), "__dict__", None) is namespace else namespace
        syntax, references = function_digest(function), references_of(code)
        # The script's own functions travel to the workers as they are. A module's are imported there.
        if syntax is None and module != "__main__" and owner is not namespace:
            self._content.edited.add(code.co_filename)
        self._content.texts |= references.texts
        self._content.folders.add(Path(code.co_filename).parent)
        self._content.uses_environ |= references.uses_environ
        for names in references.names:
            self._follow(owner, names)
        imported = [self._imported(name, taken, namespace) for name, taken in references.imports]
        attributes = self._reach(function, names_in(function))
        everything = self._reach(owner, names_in(namespace)) if references.uses_any_global else []
        return [_Mark(syntax or bytecode_digest(code)), *held, imported, attributes, everything]

    def _follow(self, owner: Any, names: tuple[str, ...]) -> None:
        """Of `helper.reward`, only that one name of the module counts."""
        variable = Variable(owner, names[0])
        for name in names[1:]:
            module = variable.namespace.get(variable.name)
            if not (isinstance(module, ModuleType) and name in vars(module) and not is_special(name)):
                break
            if origin_of(module.__name__) is not Origin.USER:
                break
            variable = Variable(module, name)
        if not is_special(variable.name):
            self._content.variables.append(variable)

    def _imported(self, name: str, taken: tuple[str, ...], namespace: Mapping[str, Any]) -> Any:
        """An import inside a function. The user's modules are loaded now, so that they count by their content."""
        try:
            name = importlib.util.resolve_name(name, namespace.get("__package__"))
            if origin_of(name) is not Origin.USER:
                return self._library_name(name, "")
            module = load(name, name)
            for each in taken:
                if not hasattr(module, each):
                    load(f"{name}.{each}", name)
        except (ImportError, UsageError):
            return _Mark("not importable")
        return self._reach(module, list(taken)) if taken else [module, sys.modules.get(name.partition(".")[0])]


def _cell_content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _Mark("unbound")


def _set_order(item: Any) -> str:
    """Iteration order changes with each process, for text and for objects."""
    if type(item) is tuple:
        return repr(list(map(_set_order, item)))
    if isinstance(item, type | FunctionType):
        return item.__qualname__
    return repr(item) if isinstance(item, str | enum.Enum) or type(item) in _NUMBERS else content_of(item).digest

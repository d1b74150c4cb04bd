"""Users' code by `module:name`, so that a study can say where its code is without storing any."""

import importlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from cgpi_ray.errors import UsageError, described
from cgpi_ray.paths import enclosing_study
from cgpi_ray.usercode.imports import StudyBlindFinder, ignoring_study_code

importing = ContextVar("importing", default=False)

_INSTALLED = sysconfig.get_path("stdlib"), sysconfig.get_path("scripts")
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def _installed_apart() -> tuple[str, ...]:
    """The packages that `pip install --target` has put in other folders of the import path."""
    folders = [Path(entry).absolute() for entry in sys.path if _PACKAGE_FOLDERS.isdisjoint(Path(entry).parts)]
    records = ((folder, record) for folder in folders for record in folder.glob("*.dist-info/RECORD"))
    names = {
        (folder, re.split("[/,]", line)[0])
        for folder, record in records
        for line in record.read_text("utf-8", "replace").splitlines()
    }
    return tuple(f"{folder / name}{'/' * (folder / name).is_dir()}" for folder, name in names if name.strip("."))


_APART = _installed_apart()


def _is_in_a_package(path: str) -> bool:
    return f"{path}/".startswith(_APART) or not _PACKAGE_FOLDERS.isdisjoint(Path(path).parts)


def is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED) or _is_in_a_package(path)


def is_users(module: str | None) -> bool:
    """Whether a loaded module is neither this package nor one that an installer put here."""
    if module is None or module.partition(".")[0] == "cgpi_ray" or module in sys.builtin_module_names:
        return False
    return not is_installed(getattr(sys.modules.get(module), "__file__", None) or "")


def _script() -> Path:
    return Path(getattr(sys.modules["__main__"], "__file__", "__main__")).absolute()


def script_folder() -> str:
    """Relative to the current folder, and empty if it is not below it."""
    return "/".join(_script().parent.relative_to(Path.cwd()).parts) if _script().is_relative_to(Path.cwd()) else ""


def add_script_folder(folder: str) -> None:
    """Makes a stored `script_folder` importable, if it is a folder of the user's own below the current one."""
    path = Path(os.path.realpath(folder.replace("\0", "")))
    is_own = path.is_relative_to(Path.cwd()) and not is_installed(str(path)) and not enclosing_study(path)
    if folder and is_own and str(path) not in sys.path:
        sys.path.append(str(path))


def script_module() -> str:
    """The name under which the running script can be imported from the current folder."""
    if spec := sys.modules["__main__"].__spec__:
        return spec.name
    return ".".join(Path(script_folder(), _script().stem).parts)


@contextmanager
def only_importing() -> Iterator[None]:
    """A sweep script that is imported inside this, for one of its names, does not run its sweep."""
    token = importing.set(True)
    try:
        yield
    finally:
        importing.reset(token)


def load(module: str, purpose: str) -> ModuleType:
    """Imports a module. Its name may come from a study, so it is never a file in one, nor an installed program."""
    module = module.removesuffix(".py")
    if module == script_module() and is_users("__main__"):
        return sys.modules["__main__"]
    try:
        with only_importing(), ignoring_study_code():
            if not _is_program(module):
                return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if file := StudyBlindFinder.passed_over.pop(error.name or "", None):
            raise UsageError(
                f"{purpose} needs {file}, and code inside a study is never run: if you trust it, copy it out"
            ) from None
        raise UsageError(
            f"{purpose} needs the module {error.name}: install it, run this in the folder that holds it, or "
            "add that to PYTHONPATH"
        ) from None
    except Exception as error:
        raise UsageError(f"{purpose} needs the module {module}, whose import raised {described(error)}") from None
    raise UsageError(f"{purpose} names the installed module {module}, which is not your own code and may be a program")


def _is_program(module: str) -> bool:
    """Whether importing it could start an installed program: a `__main__`, a script, or part of Python itself."""
    parts = module.split(".")
    if module in sys.modules or not (spec := importlib.util.find_spec(parts[0])):
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    if not any(map(is_installed, places)):
        return False
    return "__main__" in parts or not all(map(_is_in_a_package, places))


def find(reference: str, kind: str) -> Any:
    module, _, name = reference.strip().rpartition(":")
    if not module:
        raise UsageError(f"{kind} {reference!r} must be written as module:name")
    found = _attribute(load(module, f"{kind} {reference}"), name)
    if found is None:
        raise UsageError(f"{kind} {reference} is missing: the module {module} has no {name}")
    return found


def find_stored(reference: str | None, kind: str, hint: str, base: type | None = None) -> Any:
    """A study may come from anyone, so its names lead only to the user's own code or to a subclass of `base`."""
    if not reference:
        raise UsageError(f"the study does not say where its {kind} is; {hint}")
    try:
        found = find(reference, kind)
    except UsageError as error:
        raise UsageError(f"{error}; or {hint}") from None
    module, _, name = reference.strip().rpartition(":")
    # A function that the user's module merely imported is not theirs; an object that it built is.
    home = found.__module__ if inspect.isroutine(found) or isinstance(found, type) else load(module, kind).__name__
    if not (base and isinstance(found, type) and issubclass(found, base)) and ("." in name or not is_users(home)):
        raise UsageError(f"the study's {kind} is {reference}, which is not your own code; to run it, {hint}")
    return found


def reference_of(code: Any) -> str | None:
    """Where `find` would find it. A lambda or a partial has a place only if a module gave it a name."""
    for module in filter(None, (getattr(code, "__module__", None), "__main__")):
        for name, value in getattr(sys.modules.get(module), "__dict__", {}).items():
            if value is code:
                return f"{script_module() if module == '__main__' else module}:{name}"
    return None


def _attribute(module: Any, name: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)

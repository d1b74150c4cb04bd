"""The identity of a piece of the user's code: a hash of all the code and values that it can reach."""

import ast
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgpi_ray.settings.errors import UsageError
from cgpi_ray.usercode.content import Content, Variable, content_of, globals_in
from cgpi_ray.usercode.packages import package_digest
from cgpi_ray.usercode.sources import loaded_source, parsed
from cgpi_ray.usercode.syntax import short_hash, source_digest

_FILE_NAME = re.compile(r"[^\0\n]{1,1000}\.(?!py$)\w{1,12}")
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]*")
_OF_THE_MACHINE = re.compile(
    r"HOME|HOSTNAME|USER|PATH|PWD|DISPLAY|TMP|TEMP|TMPDIR|LD_.*|PYTHON.*|.*_NUM_THREADS|(CUDA|MUJOCO|RAY|SDL|SLURM)_.*"
)


@dataclass(frozen=True)
class Identity:
    key: str
    parts: dict[str, str]
    """A hash of each thing reached, by its name, so that a change can be named."""
    is_plain: bool
    """Whether it holds no code of the user's, and only values that JSON can state."""
    named_files: list[Path]
    """Files whose names it holds. A compiled library may read them unseen."""
    variables: list[tuple[Variable, Content]]


def identify(roots: Mapping[str, Any]) -> Identity:
    """Where the code is, and what the roots' functions are called, makes no difference."""
    with running_users_code():
        contents = [(label, _first_seen((id(root), ""), lambda root=root: [root])) for label, root in roots.items()]  # type: ignore[misc]
        variables = _reached([each for _, content in contents for each in content.variables])
        contents += [(variable.label, content) for variable, content in variables]
        texts = {text for _, content in contents for text in content.texts}
        if any(content.uses_environ for _, content in contents):
            names = [text for text in texts if _VARIABLE_NAME.fullmatch(text) and not _OF_THE_MACHINE.fullmatch(text)]
            settings = _reached([Variable(os.environ, name) for name in sorted(names)])
            variables += settings
            contents += [(variable.label, content) for variable, content in settings]

    if edited := sorted(file for _, content in contents for file in content.edited):
        raise UsageError(f"{edited[0]} was edited after it was imported; reload it, or start Python again")
    hashes = [(label, content.digest) for label, content in contents]
    packages = sorted({name for _, content in contents for name in content.packages})
    hashes += [(f"the package {name}", package_digest(name)) for name in packages]
    for file, source in _opaque_sources(variables).items():
        hashes.append((Path(file).name, source_digest(source)))
        texts |= {node.value for node in ast.walk(parsed(source)) if isinstance(getattr(node, "value", None), str)}  # type: ignore[attr-defined]

    parts: dict[str, str] = {}
    for label, digest in hashes:
        parts[label] = short_hash(parts[label] + digest) if label in parts else digest
    folders = {"", *(folder for _, content in contents for folder in content.folders)}
    is_plain = not packages and all(content.is_plain for _, content in contents)
    return Identity(short_hash(repr(hashes)), parts, is_plain, _files_named(texts, folders), variables)


def _reached(start: list[Variable]) -> list[tuple[Variable, Content]]:
    """Each variable that is set, and those that it leads to."""
    queue, seen, found = deque(start), set(), []
    while queue:
        variable = queue.popleft()
        if (key := (id(variable.owner), variable.name)) not in seen:
            seen.add(key)
            content = _first_seen(key, lambda variable=variable: value_of(variable))  # type: ignore[misc]
            if content.digest != _UNSET:
                found.append((variable, content))
                queue += content.variables
            if content.is_opaque:
                home = _home(variable)
                queue += [Variable(home, name) for name in globals_in(Variable(home, "").namespace)]
    return found


def value_of(variable: Variable) -> list[Any]:
    """In a list, which is empty if the variable is not set."""
    return [variable.namespace[variable.name]] if variable.name in variable.namespace else []


_UNSET = content_of([]).digest


def _home(variable: Variable) -> Any:
    """The module that it belongs to, or the globals that stand for one."""
    return sys.modules.get(variable.owner.__module__, {}) if callable(variable.owner) else variable.owner


def _opaque_sources(variables: list[tuple[Variable, Content]]) -> dict[str, bytes]:
    """A value that cannot be read counts by the whole module that made it."""
    homes = [Variable(_home(variable), "").namespace for variable, content in variables if content.is_opaque]
    files = {home["__file__"]: home.get("__spec__") for home in homes if Path(home.get("__file__") or "").is_file()}
    return {file: loaded_source(file, spec) for file, spec in files.items()}


def _files_named(texts: set[str], folders: set[str]) -> list[Path]:
    """Beside the code, in a folder beside it, or from the current folder."""
    if not (names := sorted(filter(_FILE_NAME.fullmatch, texts))):
        return []
    below = [each.path for folder in folders if os.path.isdir(folder) for each in os.scandir(folder) if each.is_dir()]  # noqa: PTH112
    below = [folder for folder in below if not Path(folder, "study.json").exists()]
    paths = (os.path.join(folder, os.path.expanduser(name)) for folder in [*folders, *below] for name in names)  # noqa: PTH111, PTH118
    return sorted({Path(path).absolute() for path in paths if os.path.isfile(path)})  # noqa: PTH113


@dataclass
class _Seen:
    read: Callable[[], Any]
    content: Content
    digest_when_left: str = ""


_SEEN: dict[tuple[int, str], _Seen] = {}
_DEPTH = [0]


def _first_seen(key: tuple[int, str], read: Callable[[], Any]) -> Content:
    if key not in _SEEN:
        _SEEN[key] = _Seen(read, content_of(read()))
    return _SEEN[key].content


@contextmanager
def running_users_code() -> Iterator[None]:
    """What the code does to its own variables in here, such as filling a cache, does not count as an edit."""
    if not _DEPTH[0]:
        for key, seen in list(_SEEN.items()):
            if content_of(seen.read()).digest != seen.digest_when_left:
                del _SEEN[key]
    _DEPTH[0] += 1
    try:
        yield
    finally:
        _DEPTH[0] -= 1
        if not _DEPTH[0]:
            for key, seen in list(_SEEN.items()):
                seen.digest_when_left = content_of(seen.read()).digest
                if seen.digest_when_left == seen.content.digest:
                    del _SEEN[key]

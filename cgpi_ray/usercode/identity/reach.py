"""The identity of a piece of the user's code: a hash of all the code and values that it can reach."""

import ast
import os
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgpi_ray.errors import UsageError
from cgpi_ray.paths import MANIFEST
from cgpi_ray.usercode.identity.content import Content, content_of
from cgpi_ray.usercode.identity.running import content_at_first, running_users_code
from cgpi_ray.usercode.identity.variables import Variable, names_in, namespace_of
from cgpi_ray.usercode.packages import package_digest
from cgpi_ray.usercode.sources import loaded_source, loaded_sources, parsed
from cgpi_ray.usercode.syntax import short_hash, source_digest

_UNSET = content_of([]).digest
_FILE_NAME = re.compile(r"[^\0\n]{1,1000}\.\w{1,12}")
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
        contents = [(label, content_at_first(root, "", [root].copy)) for label, root in roots.items()]
        variables = _reached([each for _, content in contents for each in content.variables])
        variables += _reached(_environment_variables([content for _, content in (*contents, *variables)]))
    contents += [(variable.label, content) for variable, content in variables]
    if edited := sorted(file for _, content in contents for file in content.edited):
        raise UsageError(f"{edited[0]} was edited after it was imported; reload it, or start Python again")

    packages, sources = sorted({name for _, each in contents for name in each.packages}), _opaque_sources(variables)
    hashes = [(label, content.digest) for label, content in contents]
    hashes += [(f"the package {name}", package_digest(name)) for name in packages]
    hashes += [(Path(file).name, source_digest(source)) for file, source in sources.items()]
    parts: dict[str, str] = {}
    for label, digest in hashes:
        parts[label] = short_hash(parts[label] + digest) if label in parts else digest

    texts = {text for _, content in contents for text in content.texts}.union(*map(_texts_in, sources.values()))
    named_files = _files_named(texts, {folder for _, content in contents for folder in content.folders})
    is_plain = not packages and all(content.is_plain for _, content in contents)
    return Identity(short_hash(repr(hashes)), parts, is_plain, named_files, variables)


def _reached(start: list[Variable]) -> list[tuple[Variable, Content]]:
    """Each variable that is set, and those that it leads to."""
    queue, seen, found = deque(start), set(), []
    while queue:
        variable = queue.popleft()
        if (key := (id(variable.owner), variable.name)) not in seen:
            seen.add(key)
            content = content_at_first(variable.owner, variable.name, variable.read)
            if content.digest != _UNSET:
                found.append((variable, content))
                queue += content.variables
            if content.is_opaque:
                queue += [Variable(variable.home, name) for name in names_in(variable.home)]
    return found


def _environment_variables(contents: list[Content]) -> list[Variable]:
    """Where code reads any, all the text in it that could name one, unless that describes the machine."""
    texts = {text for each in contents for text in each.texts} if any(each.uses_environ for each in contents) else ()
    names = (text for text in texts if _VARIABLE_NAME.fullmatch(text) and not _OF_THE_MACHINE.fullmatch(text))
    return [Variable(os.environ, name) for name in sorted(names)]


def _opaque_sources(variables: list[tuple[Variable, Content]]) -> dict[str, bytes]:
    """A value that cannot be read counts by the whole module that made it."""
    homes = [namespace_of(variable.home) for variable, content in variables if content.is_opaque]
    files = {home["__file__"]: home.get("__spec__") for home in homes if Path(home.get("__file__") or "").is_file()}
    return {file: loaded_source(file, spec) for file, spec in files.items()}


def _texts_in(source: bytes) -> set[str]:
    constants = (node.value for node in ast.walk(parsed(source)) if isinstance(node, ast.Constant))
    return {constant for constant in constants if isinstance(constant, str)}


def _files_named(texts: set[str], code_folders: set[Path]) -> list[Path]:
    """Beside the code, in a folder beside it, or from the current folder."""
    if not (names := list(filter(_FILE_NAME.fullmatch, texts))):
        return []
    below = [each for folder in code_folders for each in folder.glob("*/") if not os.access(each / MANIFEST, os.F_OK)]
    # os.path answers False where pathlib would raise, as for a name that is too long.
    paths = (folder / os.path.expanduser(name) for folder in (Path(), *code_folders, *below) for name in names)  # noqa: PTH111
    files = {path.absolute() for path in paths if os.path.isfile(path)}  # noqa: PTH113
    # A module that names its own file, to find others beside it, counts by what is reached of it.
    modules = {path.resolve() for path in loaded_sources()} if any(path.suffix == ".py" for path in files) else ()
    return sorted(path for path in files if path.resolve() not in modules)

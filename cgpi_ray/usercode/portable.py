"""Names for paths that stay the same when a project moves, and on a worker's copy of it."""

import os
import re
from pathlib import Path

_RELOCATION: list[str] = []
"""On a worker: the folder that mirrors the driver's files, and the driver's current folder."""


def relocate(mirror: Path, cwd: Path) -> None:
    _RELOCATION[:] = str(mirror), str(cwd)


def portable(text: str) -> str:
    """The text, with each path in it made relative to the project, the installed packages or the home folder."""
    if "/" not in text:
        return text
    mirror, cwd = _RELOCATION or ("", os.getcwd())  # noqa: PTH109
    text = re.sub(r"/\S*/(?:site|dist)-packages/", "site-packages/", text.replace(mirror, "") if mirror else text)
    for folder, name in ((cwd, "."), (str(Path.home()), "~")):
        if folder != "/":
            text = re.sub(rf"(?<![\w.~]){re.escape(folder)}(?=/|$)", name, text)
    return text


def portable_name(path: str | os.PathLike[str]) -> str:
    """On the driver, `Path(name).expanduser()` leads back to it."""
    return portable(os.path.abspath(path)).removeprefix("./")  # noqa: PTH100

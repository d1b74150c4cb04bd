"""The files that the user's code reads while it runs."""

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from cgpi_ray.usercode.filehashes import ABSENT, file_digest
from cgpi_ray.usercode.lookup import importing, is_installed
from cgpi_ray.usercode.packages import Origin, origin_of
from cgpi_ray.usercode.portable import portable_name

CHANGED = "changed"
"""In place of the hash of a file that is no longer what the code read."""
_NO_DATA = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib", "/usr/share/", f"{Path(__file__).parents[1]}/")


class FileUse(NamedTuple):
    """By portable name."""

    for_training: dict[str, str]
    """The hash of each file that an environment or a network read."""
    for_methods: dict[str, str]
    written: frozenset[str]
    """These are the code's own logs and caches, and no input."""


NO_FILES = FileUse({}, {}, frozenset())


class FileWatch:
    """Sees each file that the user's code opens through Python. One that it looked for in vain counts too."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, bool], str] = {}
        """The file's hash when it was first opened, by its path and by whether a method read it."""
        self._written: set[str] = set()
        self._writable: set[str] = set()
        """Opened to read and write, as NumPy's memmap does by default. They are input while they stay as they were."""
        self._own_folders: set[Path] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not _WATCHES:
            _WATCHES.append(None)
            sys.addaudithook(_audit)
        _WATCHES.append(self)
        try:
            yield
        finally:
            _WATCHES.pop()

    def use(self) -> FileUse:
        """Of all that was seen so far, since a later use of a cached file opens nothing."""
        read: dict[bool, dict[str, str]] = {False: {}, True: {}}
        for (path, by_method), first in list(self._read.items()):
            now = first if path in self._written else file_digest(Path(path))
            if now != first and (path in self._writable or now == ABSENT):
                self._written.add(path)
            if path not in self._written:
                read[by_method][portable_name(path)] = first if now == first else CHANGED
        return FileUse(read[False], read[True], frozenset(map(portable_name, self._written)))

    def opened(self, path: str, flags: int, by_method: bool) -> None:
        if "__pycache__" in path:
            if not path.endswith(".pyc"):
                return
            path = importlib.util.source_from_cache(path)
        if not self._own_folders.isdisjoint(Path(path).parents):
            return
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._written.add(path)
        elif (path, by_method) not in self._read and not Path(path).is_dir():
            self._read[path, by_method] = file_digest(Path(path))
        if flags & os.O_RDWR:
            self._writable.add(path)

    def making(self, folder: Path) -> None:
        """A new folder holds only what the code, or a program that it starts, puts there."""
        if not folder.exists():
            self._own_folders.add(folder)


_WATCHES: list[FileWatch | None] = []
"""The innermost is last. An audit hook cannot be removed, so the first entry stands for not watching."""


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.mkdir") or not (watch := _WATCHES[-1]) or isinstance(arguments[0], int):
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
    if importing.get() or path.startswith(_NO_DATA) or is_installed(path):
        return
    if (caller := _caller_of_users_code(sys._getframe().f_back)) is not None:
        if event == "open":
            watch.opened(path, arguments[2], by_method=caller.endswith("evaluation.methods"))
        else:
            watch.making(Path(path))


def _caller_of_users_code(frame: FrameType | None) -> str | None:
    """The module of this package that called the code which opens a file. None if that code is not the user's."""
    origins = set[Origin]()
    while frame:
        module, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
        if module.partition(".")[0] == "cgpi_ray":
            return module if origins - {Origin.PLATFORM} else None
        if module in ("linecache", "tokenize") or (frame.f_code.co_name == "<module>" and is_installed(file)):
            return None  # a warning quoting its line, or a library starting up
        origins.add(origin_of(module))
        frame = frame.f_back
    return "" if Origin.USER in origins else None  # a thread that the user's code started

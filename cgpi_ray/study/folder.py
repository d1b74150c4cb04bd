"""The folder itself: its version, its one writer, and writes that are all or nothing."""

import os
import shlex
import shutil
import socket
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cgpi_ray.credentials import without_logins
from cgpi_ray.errors import UsageError
from cgpi_ray.paths import FORMAT, MANIFEST, study_manifest
from cgpi_ray.study.files import checked_key, json_bytes

VERSION = 2
_READABLE_VERSIONS = (1, VERSION)

_LOCK, _WRITER, _PARTIAL = ".lock", ".writer", ".partial"
# What a first run leaves if it is killed before its manifest is written, and what file browsers leave.
_HARMLESS = {_LOCK, _WRITER, _PARTIAL, ".DS_Store", "Thumbs.db", "desktop.ini"}


class Folder:
    """A study, or a place where one may be made. Anything else is refused untouched."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.manifest: dict[str, Any] = self._read_manifest()
        self.is_writing = False

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "Folder":
        if not Path(path, MANIFEST).expanduser().is_file():
            raise UsageError(f"there is no study at {path}")
        return cls(path)

    def _read_manifest(self) -> dict[str, Any]:
        nearest = next(place for place in (self.path, *self.path.parents) if place.exists())
        if not nearest.is_dir():
            raise UsageError(f"{nearest} is a file, not a study folder; choose another --out")
        if not self.path.exists():
            return {}
        is_new = not (self.path / MANIFEST).is_file()
        if is_new and any(entry.name not in _HARMLESS for entry in self.path.iterdir()):
            raise UsageError(f"{self.path} holds something other than a study; choose a new or empty folder for --out")
        if not (manifest := study_manifest(self.path) or {}) and not is_new:
            raise UsageError(f"{self.path / MANIFEST} does not describe a cgpi-ray study; choose another --out")
        _require_self_contained(self.path)
        if is_new:
            return manifest
        if manifest.get("version") not in _READABLE_VERSIONS:
            raise UsageError(
                f"{self.path} has format version {manifest.get('version')} "
                f"and this cgpi-ray reads up to {VERSION}; upgrade cgpi-ray"
            )
        checked_key(manifest.get("id"), self.path / MANIFEST)
        return manifest

    @contextmanager
    def writing(self, name: str = "") -> Iterator[None]:
        """Makes this process the one writer. The system frees the lock when the process ends, however it ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK).acquire(timeout=0.5)
        except Timeout:
            raise UsageError(
                f"{self.path} is in use by {self._writer()}; wait for it or choose another --out"
            ) from None
        except OSError as error:
            raise UsageError(f"cannot write to {self.path}: {error.strerror}; choose another --out") from None
        with lock:
            self.remove_partial()
            self.post("starting")
            stored = self._read_manifest()
            # Version 2 only adds files, so raising the number is the whole migration.
            new = {"format": FORMAT, "version": VERSION, "name": name, "id": uuid.uuid4().hex}
            self.manifest = (stored or new) | {"version": VERSION}
            if self.manifest != stored:
                self.write(self.path / MANIFEST, json_bytes(self.manifest))
            self.is_writing = True
            try:
                yield
            finally:
                self.is_writing = False

    def remove_partial(self) -> None:
        """Deletes the folder in which files are written before they take their place."""
        shutil.rmtree(self.path / _PARTIAL, ignore_errors=True)

    def post(self, news: str) -> None:
        """Tells other processes who the writer is and how it is getting on."""
        command = shlex.join(map(without_logins, [Path(sys.argv[0]).name, *sys.argv[1:]]))
        self.write(self.path / _WRITER, f"process {os.getpid()} on {socket.gethostname()} ({command}): {news}".encode())

    def _writer(self) -> str:
        return (self.path / _WRITER).read_text("utf-8") if (self.path / _WRITER).exists() else "another process"

    def active_writer(self) -> str | None:
        if not (self.path / _LOCK).exists():
            return None
        try:
            with FileLock(self.path / _LOCK, timeout=0):
                return None
        except Timeout:
            return self._writer()

    def write(self, path: Path, data: bytes) -> None:
        """A reader, or a power cut, finds the old file or the whole new one."""
        partial = self.path / _PARTIAL / uuid.uuid4().hex
        partial.parent.mkdir(exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def _require_self_contained(study: Path) -> None:
    """Refuses a folder that could lead a reader or a writer outside it, so that no later step needs to check."""
    for path in study.glob("__init__.*"):
        # Ray's workers import from the current folder, and would take the study for a package of its name.
        raise UsageError(f"{path} makes the study a Python package; remove it")
    folders = [os.fspath(study)]
    while folders:
        # A running sweep may remove a folder meanwhile.
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not entry.is_file(follow_symlinks=False) and os.path.lexists(entry):
                    kind = "a symbolic link" if entry.is_symlink() else "not a regular file"
                    raise UsageError(f"{entry.path} is {kind}, and could lead outside the study; remove it")

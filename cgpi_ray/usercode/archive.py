"""The user's code and data as they were at launch, and their mirror on a worker."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from cgpi_ray.errors import UsageError
from cgpi_ray.usercode.filehashes import file_digest, files_in
from cgpi_ray.usercode.lookup import is_installed
from cgpi_ray.usercode.portable import relocate
from cgpi_ray.usercode.sources import loaded_sources
from cgpi_ray.usercode.syntax import short_hash

MAX_BYTES = 500_000_000


class SourceArchive:
    """Data are held as arrays, which Ray's workers on one machine share without a copy."""

    def __init__(self, data: Sequence[Path], *, with_code: bool) -> None:
        self._cwd, code = Path.cwd(), dict(_users_code()) if with_code else {}
        self._roots = list(dict.fromkeys(code.values()))
        paths = [path for name in data for path in _files_at(name)]
        if (size := sum(path.stat().st_size for path in [*code, *paths])) > MAX_BYTES:
            raise UsageError(
                f"your code and `files` come to {size / 1e6:,.0f} MB and the limit is {MAX_BYTES / 1e6:.0f}; "
                "put large data on the workers"
            )
        loaded = {_normal(path): source for path, source in loaded_sources().items()} if with_code else {}
        self._code = {path: loaded[path] if path in loaded else path.read_bytes() for path in sorted(code)}
        self._data = {path: np.fromfile(path, np.uint8) for path in paths if path not in code}
        self._hashes = {path: short_hash(content.data) for path, content in self._data.items()}
        self._key = short_hash(repr((self._cwd, self._code, self._hashes)))

    def install(self) -> Path:
        """Makes this worker import the launch-time code. Returns the folder in which relative paths find the data."""
        has_data = all(file_digest(path, by_syntax=False) == digest for path, digest in self._hashes.items())
        mirror = Path.home().resolve() / ".cache/cgpi-ray/code" / f"{self._key}{'' if has_data else '-data'}"
        files = self._code | ({} if has_data else self._data)
        if files and not mirror.exists():
            self._write(mirror, files)
        # Code often opens files beside itself. Where this machine has the originals, they show through.
        for folder in {parent for path in files for parent in path.parents[:2]}:
            for original in folder.iterdir() if os.access(folder, os.R_OK) else ():
                if original.name != "__pycache__":
                    with suppress(FileExistsError):
                        _within(mirror, original).symlink_to(original)
        sys.path[:0] = [str(_within(mirror, root)) for root in self._roots]
        relocate(mirror, self._cwd)
        if has_data and self._cwd.is_dir():
            return self._cwd
        return _within(mirror, self._cwd) if files else Path()

    def _write(self, mirror: Path, files: dict[Path, bytes | np.ndarray]) -> None:
        mirror.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        partial = Path(tempfile.mkdtemp(dir=mirror.parent))
        _within(partial, self._cwd).mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            _within(partial, path).parent.mkdir(parents=True, exist_ok=True)
            _within(partial, path).write_bytes(memoryview(content))  # type: ignore[arg-type]
        with suppress(OSError):  # another worker was quicker
            partial.rename(mirror)
        shutil.rmtree(partial, ignore_errors=True)


def _within(mirror: Path, path: Path) -> Path:
    return mirror / path.relative_to(path.anchor)


def _files_at(name: Path) -> list[Path]:
    path = _normal(name.expanduser())
    if not path.exists():
        raise UsageError(f"files lists {name}, which does not exist")
    return files_in(path) if path.is_dir() else [path]


def _normal(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def _users_code() -> Iterator[tuple[Path, Path]]:
    """Each Python file that no installer put here, with the folder that it is imported from."""
    lone_modules = set()
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        if "." in name or name == "cgpi_ray":
            continue
        for place in attributes.get("__path__") or [attributes.get("__file__")]:
            if not isinstance(place, str) or is_installed(place) or not (path := _normal(place)).exists():
                continue
            if path.is_dir():
                yield from ((file, path.parent) for file in path.rglob("*.py") if file.is_file())
            else:
                lone_modules.add(path.parent)
    lone_modules &= {Path(entry).absolute() for entry in sys.path} | {Path(entry).resolve() for entry in sys.path}
    # Their neighbours may be imported later, inside a function.
    yield from ((file, folder) for folder in sorted(lone_modules) for file in folder.glob("*.py") if file.is_file())

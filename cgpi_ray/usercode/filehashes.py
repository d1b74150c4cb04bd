"""Hashes of files by their content."""

import hashlib
import time
from pathlib import Path

from cgpi_ray.usercode.syntax import short_hash, source_digest

ABSENT = "absent"
_SETTLED_NANOSECONDS = 2_000_000_000
_KNOWN: dict[tuple[int, ...], str] = {}


def file_digest(path: Path, *, by_syntax: bool = True) -> str:
    """Of a file, or of all the files in a folder. A Python file's comments count only without `by_syntax`."""
    if path.is_dir():
        hashes = [
            (file.relative_to(path).as_posix(), file_digest(file, by_syntax=by_syntax)) for file in files_in(path)
        ]
        return short_hash(repr(hashes))
    if not path.is_file():
        return ABSENT
    status, by_syntax = path.stat(), by_syntax and path.suffix == ".py"
    version = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, by_syntax
    if version in _KNOWN:
        return _KNOWN[version]
    # A file's times are too coarse to tell two quick edits apart, so a new file's hash is not remembered.
    is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NANOSECONDS
    with path.open("rb") as file:
        digest = source_digest(file.read()) if by_syntax else hashlib.file_digest(file, "sha256").hexdigest()[:16]
    if is_settled:
        _KNOWN[version] = digest
    return digest


def files_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.rglob("*")) if "__pycache__" not in file.parts and file.is_file()]

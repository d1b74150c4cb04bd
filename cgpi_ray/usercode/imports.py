"""Keeps Python from importing any file inside a study folder, since a study may come from anyone."""

import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from cgpi_ray.paths import enclosing_study

# Nearly every import comes from these, so they are not looked into.
_TRUSTED = tuple(
    f"{folder}/" for folder in (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), Path(__file__).parents[1])
)


class StudyBlindFinder(PathFinder):
    """Python's finder of modules on a path, which passes over those in a study as if they were not there."""

    passed_over: ClassVar[dict[str, str]] = {}
    """The file for each module's name."""

    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path, target)
        if not (file := _file_in_study(spec)):
            return spec
        cls.passed_over[fullname] = file
        entries = sys.path if path is None else path
        others = [entry for entry in entries if not _file_in_study(PathFinder.find_spec(fullname, [entry]))]
        return PathFinder.find_spec(fullname, others, target)


def _file_in_study(spec: ModuleSpec | None) -> str | None:
    """A namespace package has no file and runs nothing. Its modules are judged when they are imported."""
    file = spec.origin if spec else None
    return file if file and not file.startswith(_TRUSTED) and enclosing_study(Path(file)) else None


@contextmanager
def ignoring_study_code() -> Iterator[None]:
    """Inside this, no import finds a file in a study, whatever the current folder and `sys.path` are."""
    is_outermost = StudyBlindFinder not in sys.meta_path
    _swap(PathFinder, StudyBlindFinder)
    try:
        yield
    finally:
        if is_outermost:
            _swap(StudyBlindFinder, PathFinder)


def _swap(old: type[PathFinder], new: type[PathFinder]) -> None:
    sys.meta_path[:] = [new if finder is old else finder for finder in sys.meta_path]

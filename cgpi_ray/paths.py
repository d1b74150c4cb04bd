"""Paths: where relative ones point, and names that are safe in them."""

import json
import os
import re
from pathlib import Path
from typing import Any

MANIFEST, FORMAT = "study.json", "cgpi-ray study"


def persistent_path(path: str | Path) -> Path:
    """An absolute path. A submitted Ray job starts in a folder that Ray deletes, so it uses ~/cgpi-ray instead."""
    here = Path.cwd()
    return (Path.home() / "cgpi-ray" if "working_dir_files" in here.parts else here) / Path(path).expanduser()


def study_manifest(folder: Path) -> dict[str, Any] | None:
    """The manifest that makes a folder a study, if it has one."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).is_file() else None
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def enclosing_study(path: Path) -> Path | None:
    """The outermost study that is or holds `path`, before or after links are followed."""
    ends = Path(os.path.realpath(path)), Path(os.path.normpath(path.absolute()))
    return next((folder for end in ends for folder in (*reversed(end.parents), end) if study_manifest(folder)), None)


def outside_studies(folder: Path) -> Path:
    """The folder itself, or the nearest one above it that is in no study."""
    study = enclosing_study(folder)
    return study.parent if study else folder


def stays_inside(name: str) -> bool:
    """Whether a relative path names something below the folder that it is joined to."""
    return "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def metric_name(name: str) -> str:
    """MLflow allows few characters in a key."""
    return re.sub(r"[^\w-]+", "_", name)[:100]


def slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "study"

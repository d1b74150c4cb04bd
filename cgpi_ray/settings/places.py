"""Paths: where relative ones point, and names that are safe in them."""

import re
from pathlib import Path


def lasting(path: str | Path) -> Path:
    """An absolute path. A submitted Ray job starts in a folder that Ray deletes, so it uses ~/cgpi-ray instead."""
    here = Path.cwd()
    return (Path.home() / "cgpi-ray" if "working_dir_files" in here.parts else here) / Path(path).expanduser()


def metric_name(name: str) -> str:
    """MLflow allows few characters in a key."""
    return re.sub(r"[^\w-]+", "_", name)[:100]


def slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "study"

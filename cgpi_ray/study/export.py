"""A small, movable copy of a study: its results and final weights, without checkpoints."""

import shutil
import tempfile
from pathlib import Path

from cgpi_ray.settings.errors import UsageError
from cgpi_ray.study.files import json_bytes, read_csv
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.runs import RunFiles


def export(folder: Folder, destination: Path) -> None:
    """Copies every finished request. The copy appears whole or not at all."""
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise UsageError(f"{destination} already holds something; choose a new folder for the export")
    latest = RequestFiles.finished(folder)
    wanted = {folder.path / "study.json"}
    for records in ("identities", "origins", "searches"):
        wanted |= set(folder.path.glob(f"{records}/*.json"))
    for files in RequestFiles.all(folder):
        if files.is_finished:
            wanted |= _files_of(files)

    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{destination.name}.", dir=destination.parent) as aside:
        copy = Path(aside, "study")
        copies = {path.relative_to(folder.path): path for path in wanted} | {
            Path(name): latest.path / name for name in latest.record["outputs"]
        }
        for name, original in copies.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy / name)
        (copy / "latest.json").write_bytes(json_bytes({"request": latest.key, "outputs": latest.record["outputs"]}))
        copy.replace(destination)


def _files_of(files: RequestFiles) -> set[Path]:
    request, wanted = (
        files.request(),
        {files.path / name for name in ("request.json", "finished.json", *files.record["outputs"])},
    )
    for row in read_csv(files.path / "agents.csv").itertuples():
        entry = request.entry_of(row)
        for run in filter(None, (entry.run, entry.run.parent)):
            path = RunFiles(files.folder, run).path
            wanted |= {*path.glob("*.json"), *path.glob("returns-*")}
        if entry.role != "tuning":
            wanted |= set(map(RunFiles(files.folder, entry.run).weights_path, entry.run.late_steps(entry.steps)))
    return wanted

"""A small, movable copy of a study: its results and final weights, without checkpoints."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from cgpi_ray.errors import UsageError
from cgpi_ray.study.files import require_present
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.results import Outcome
from cgpi_ray.study.runs.files import RunFiles


def export(
    folder: Folder,
    destination: Path,
    outcomes_of: Callable[[RequestFiles], Sequence[Outcome]],
    outputs_of: Callable[[RequestFiles], dict[str, bytes]],
) -> None:
    """Copies every finished request. The copy appears whole or not at all."""
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise UsageError(f"{destination} already holds something; choose a new folder for the export")
    latest = RequestFiles.finished(folder)
    finished = [files for files in RequestFiles.all(folder) if files.is_finished]
    wanted = {folder.path / "study.json"}
    for records in ("identities", "origins", "searches"):
        wanted |= set(folder.path.glob(f"{records}/*.json"))
    for files in finished:
        wanted.add(files.path / "request.json")
        for outcome in outcomes_of(files):
            wanted |= _run_files(folder, outcome)

    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{destination.name}.", dir=destination.parent) as aside:
        for original in sorted(wanted):
            path = Path(aside, "study", original.relative_to(folder.path))
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(require_present(original), path)
        copy = Folder(Path(aside, "study"))
        for files in finished:
            outputs, copied = outputs_of(files), RequestFiles(copy, files.key)
            copied.store(outputs, basis="")
            if files.key == latest.key:
                copied.make_latest(outputs)
        copy.remove_partial()
        copy.path.replace(destination)


def _run_files(folder: Folder, outcome: Outcome) -> set[Path]:
    wanted = {RunFiles(folder, trial.run).returns_path(each.step, each.key) for trial, each in outcome.evaluated}
    for trial in outcome.trials:
        for run in filter(None, (trial.run, trial.run.parent)):
            path = RunFiles(folder, run).path
            wanted |= {*path.glob("*.json"), *path.glob("returns-*")}
        if trial.role != "tuning":
            wanted |= set(map(RunFiles(folder, trial.run).weights_path, trial.run.late_steps(trial.steps)))
    return wanted

"""`cgpi export`."""

from pathlib import Path

from cgpi_ray.experiment.export import export as copy_results
from cgpi_ray.experiment.rebuild import stored_outcomes
from cgpi_ray.report.outputs import verified_outputs
from cgpi_ray.study.folder import Folder


def export(study: Path, destination: Path | None, out: Path | None) -> None:
    folder = Folder.existing(study)
    copy = (destination or out or Path(f"{folder.path.resolve()}-export")).expanduser().absolute()
    copy_results(folder, copy, stored_outcomes, verified_outputs)
    print(f"Exported {sum(path.stat().st_size for path in copy.rglob('*') if path.is_file()) / 1e6:.1f} MB to {copy}")

"""`cgpi sync`."""

from pathlib import Path

from cgpi_ray.errors import SweepError
from cgpi_ray.report.outputs import rewrite_outputs
from cgpi_ray.settings.numbers import counted
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.results import Results
from cgpi_ray.tracking.connection import Address
from cgpi_ray.tracking.experiment import Experiment
from cgpi_ray.tracking.publishing import publish


def sync(study: Path) -> None:
    folder, address = Folder.existing(study), Address()
    # A running sweep writes to the same runs, and would be raced.
    with folder.writing():
        finished = [files for files in RequestFiles.all(folder) if files.is_finished]
        for files in finished:
            if not files.intact_outputs():  # they are uploaded as files
                rewrite_outputs(files)
        try:
            experiment = Experiment(address, folder)
            for files in finished:
                publish(experiment, files, Results.read(files.path), thorough=True)
        except Exception as error:
            raise SweepError(f"MLflow at {address} failed: {address.reason(error)}") from None
    print(f"Synced {counted(len(finished), 'finished request')}.\nMLflow: {address.link(experiment.id)}")

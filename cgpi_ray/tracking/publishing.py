"""Writes a finished request to MLflow."""

from cgpi_ray.study.files import key_of
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.results import Results
from cgpi_ray.tracking.connection import configurations_page
from cgpi_ray.tracking.experiment import Experiment
from cgpi_ray.tracking.nodes import finished_children, finished_sweep, sweep_node


def publish(experiment: Experiment, files: RequestFiles, results: Results, *, thorough: bool = False) -> None:
    """The sweep's own run is finished last, so it vouches for the rest unless `thorough` asks to check them all."""
    request, stamp = files.request(), key_of(files.record["outputs"])
    if not thorough and experiment.has_finished((request.key,), stamp):
        return
    experiment.write(sweep_node(request))
    for node in finished_children(files, request, results):
        experiment.write(node)
    sweep = finished_sweep(files, request, results, stamp)
    sweep.tags["mlflow.note.content"] = (
        "The report is under Artifacts. [The configurations, best "
        f"first]({configurations_page(experiment.id, request.key)})."
    )
    experiment.write(sweep)

"""Writes a finished request to MLflow."""

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.study.files import key_of
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Results
from cgpi_ray.tracking.experiment import Experiment
from cgpi_ray.tracking.nodes import finished_children, finished_sweep, sweep_node
from cgpi_ray.tracking.pages import configurations_page, parallel_coordinates_page

_MOST_CHARTED = 120
"""Their ids must fit in the run's description."""


def publish(experiment: Experiment, files: RequestFiles, results: Results, *, thorough: bool = False) -> None:
    """The sweep's own run is finished last, so it vouches for the rest unless `thorough` asks to check them all."""
    request, stamp = files.request(), key_of(files.record["outputs"])
    if not thorough and experiment.has_finished((request.key,), stamp):
        return
    experiment.reread(request.key)
    experiment.write(sweep_node(request))
    ranked = []
    for node in finished_children(files, request, results):
        run_id = experiment.write(node)
        if "rank" in node.metrics and "source_score" in node.metrics:
            ranked.append((node.metrics["rank"], run_id))
    sweep = finished_sweep(files, request, results, stamp)
    sweep.tags["mlflow.note.content"] = _description(experiment.id, request, [run_id for _, run_id in sorted(ranked)])
    experiment.write(sweep)


def _description(experiment: str, request: Request, ranked: list[str]) -> str:
    methods = dict.fromkeys("CGPI-T" if arm.gives_psi else POLICY for arm in request.arms)
    links = {
        "by source score": configurations_page(experiment, request.key, "source_score"),
        **{
            f"by {name}'s IQM": configurations_page(experiment, request.key, f"tuning_iqm/all/{name}")
            for name in methods
        },
        "as parallel coordinates": parallel_coordinates_page(experiment, ranked[:_MOST_CHARTED]),
    }
    configurations = f" See the configurations {', '.join(f'[{text}]({page})' for text, page in links.items())}."
    return "The report is under Artifacts." + configurations * (len(ranked) > 1)

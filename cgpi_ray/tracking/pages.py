"""Places in MLflow's UI, relative to its address."""

import json
from urllib.parse import quote


def runs_page(experiment: str) -> str:
    """The bare experiment page would show MLflow's GenAI welcome instead."""
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning"


def configurations_page(experiment: str, request: str, metric: str) -> str:
    only = quote(f"tags.level = 'configuration' and tags.`cgpi.request` = '{request}'")
    return f"{runs_page(experiment)}&searchFilter={only}&orderByKey={quote(f'metrics.`{metric}`')}&orderByAsc=false"


def parallel_coordinates_page(experiment: str, runs: list[str]) -> str:
    return f"#/compare-runs?runs={quote(json.dumps(runs))}&experiments={quote(json.dumps([experiment]))}"

"""A stored study's methods and algorithms, found again."""

from cgpi_ray.errors import unknown
from cgpi_ray.evaluation.methods import Method
from cgpi_ray.study.request import Request

NETWORK_HINT = "give --network MODULE:NAME"
ALGORITHM_HINT = "give --code NAME=MODULE:NAME"


def stored_methods(request: Request, names: str) -> dict[str, Method]:
    """Those of the study's own methods that a flag names."""
    wanted = {name.strip() for name in names.split(",")}
    return {name: request.code_refs.method(name) for name in request.code_refs.methods if name in wanted}


def moved_algorithms(request: Request, flag: str | None) -> dict[str, str]:
    """The `module:name` that `--code` gives for each algorithm's name."""
    moved = {
        name.strip(): place for name, _, place in (part.rpartition("=") for part in (flag or "").split(",") if part)
    }
    for name in moved:
        if name not in request.code_refs.algorithms:
            raise unknown("algorithm in --code NAME=MODULE:NAME,", name, request.code_refs.algorithms)
    return moved

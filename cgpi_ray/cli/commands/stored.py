"""A stored study's methods, found again."""

from cgpi_ray.evaluation.methods import Method
from cgpi_ray.study.request import Request

NETWORK_HINT = "give --network MODULE:NAME"


def stored_methods(request: Request, names: str) -> dict[str, Method]:
    """Those of the study's own methods that a flag names."""
    wanted = {name.strip() for name in names.split(",")}
    return {name: request.code_refs.method(name) for name in request.code_refs.methods if name in wanted}

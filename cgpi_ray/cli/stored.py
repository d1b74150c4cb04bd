"""A stored study's environment, network and methods, found again."""

from collections.abc import Mapping

from cgpi_ray.study.request import Problem, Request
from cgpi_ray.sweep.shipment import Kit
from cgpi_ray.transfer.methods import Method


def stored_kit(
    request: Request, problem: Problem, env: str | None, network: str | None, methods: Mapping[str, Method]
) -> Kit:
    """`env` and `network` say where those are now, if the study cannot."""
    places = request.whereabouts
    return Kit(
        places.environment(problem.name, problem.env, env),
        places.network_of(problem.network, network, "give --network MODULE:NAME"),
        methods,
    )


def stored_methods(request: Request, names: str) -> dict[str, Method]:
    """Those of the study's own methods that a flag names."""
    wanted = {name.strip() for name in names.split(",")}
    return {name: request.whereabouts.method(name) for name in request.whereabouts.methods if name in wanted}

"""The agents that failed in a finished request. A crash leaves nothing under runs/, so the request records it."""

import math

from cgpi_ray.settings.base import Settings
from cgpi_ray.study.results import parse_table

AGENTS, CURVES = "agents.csv", "curves.csv"


class Failure(Settings):
    """One agent's divergence or crash."""

    env: str
    run: str
    steps: int
    """How far the request meant to train it."""
    cause: str
    trained: bool
    """Whether it got there and failed only in evaluation, which selection never hears of."""
    measured: int
    """The step of the last point of its curve, or 0."""


def failures_in(agents: bytes, curves: bytes | None) -> list[Failure]:
    """From the bytes of those two tables."""
    failed = parse_table("agents", agents).query("failure != ''")
    agent = ["env", "algorithm", "config", "seed"]
    last = parse_table("curves", curves).groupby(agent)["steps"].max() if curves and len(failed) else {}
    return [
        Failure(
            env=row.env,
            run=row.run,
            steps=row.steps,
            cause=row.failure,
            trained=not math.isnan(row.source_return),
            measured=last.get((row.env, row.algorithm, row.config, row.seed), 0),
        )
        for row in failed.itertuples()
    ]

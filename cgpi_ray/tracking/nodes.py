"""What each MLflow run should hold. The runs nest as sweep → configuration → seed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from cgpi_ray.settings.numbers import written
from cgpi_ray.study.request import Entry, Problem, Request
from cgpi_ray.study.results import Outcome, Results, curve_rows
from cgpi_ray.study.runs import Curve

_MAX_TARGET_NAME = 100


@dataclass
class Node:
    path: tuple[str, ...]
    """Identifies the run within its study. Its parent's path is one shorter."""
    name: str
    status: str = "RUNNING"
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curve: list[tuple[int, dict[str, float]]] = field(default_factory=list)


def sweep_node(name: str, request: Request) -> Node:
    params = {key: str(value) for key, value in request.budget.model_dump().items()}
    params["env"] = ", ".join(problem.name for problem in request.problems)
    params |= {f"space.{axis}": ",".join(map(written, values)) for axis, values in request.problems[0].space.items()}
    title = f"{name} ({request.budget_name} budget, {request.key[:6]})"
    return Node((request.key,), title, params=params, tags={"level": "sweep", "request": request.key})


def config_node(request: Request, entry: Entry) -> Node:
    env, settings = entry.problem.name, entry.run.hyperparameters
    params = {"env": env} | {name: written(value) for name, value in settings}
    name = f"{env} {entry.config}" if len(request.problems) > 1 else entry.config
    return Node((request.key, f"{env} {entry.config}"), name, params=params, tags={"level": "configuration"})


def seed_node(request: Request, entry: Entry, curve: Curve) -> Node:
    parent, seed = config_node(request, entry), entry.run.seed
    points = [(step, _finite({"source_return": value, "loss": loss})) for step, value, loss in curve_rows(curve)]
    return Node(
        (*parent.path, str(seed)),
        f"seed={seed}" if entry.role == "reported" else f"tuning seed={seed}",
        params=parent.params | {"seed": str(seed)},
        tags={"level": "seed", "role": entry.role, "run": entry.run.key},
        curve=points,
    )


def finished_nodes(
    sweep: Node,
    request: Request,
    outcomes: Sequence[Outcome],
    results: Results,
    curves: dict[tuple[str, str, int], Curve],
) -> Iterator[Node]:
    """Every run of a finished request, parents first. The sweep's own comes last, as it vouches for the rest."""
    summaries = dict(iter(results.summary[results.summary["metric"] == "iqm"].groupby(["env", "config"])))
    scores = dict(iter(results.agent_scores.dropna(subset="score").groupby(["env", "config", "seed"])))
    agents, ranking = results.agents.set_index(["env", "config", "seed"]), results.ranking.set_index(["env", "config"])
    for outcome in outcomes:
        env, targets, configs = outcome.problem.name, _target_names(outcome.problem), set()
        for entry in outcome.entries:
            if entry.config not in configs:
                configs.add(entry.config)
                node, summary = config_node(request, entry), summaries.get((env, entry.config), results.summary[:0])
                node.status = "FINISHED"
                node.metrics = _iqms(summary, "reported") | _iqms(summary, "tuning", "tuning_")
                if (env, entry.config) in ranking.index:
                    row = ranking.loc[env, entry.config]
                    _conclude(node, {"source_score": row["source_score"], "rank": row["rank"]}, row["failure"])
                    node.tags["winner"] = str(row["rank"] == 1).lower()
                    if row["rank"] == 1:
                        prefix = f"{_legal(env)}/" if len(outcomes) > 1 else ""
                        sweep.metrics |= _iqms(summary, "reported", prefix)
                        sweep.tags[f"{prefix}winning_config"] = entry.config
                yield node
            node, agent = seed_node(request, entry, curves[entry.place]), agents.loc[entry.place]
            if (own := scores.get(entry.place)) is not None:
                node.metrics = {f"score/{row.method}/{targets[row.task]}": row.score for row in own.itertuples()}
                node.metrics |= {
                    f"mean_score/{method}": score for method, score in own.groupby("method")["score"].mean().items()
                }
            _conclude(node, {"source_score": agent["source_score"]}, agent["failure"])
            yield node
    sweep.status = "FINISHED"
    yield sweep


def _conclude(node: Node, metrics: dict[str, float], failure: str) -> None:
    node.metrics |= _finite(metrics)
    node.status = "FAILED" if failure else "FINISHED"
    if failure:
        node.tags["failure"] = failure


def _iqms(summary: pd.DataFrame, role: str, prefix: str = "") -> dict[str, float]:
    metrics = {}
    for row in summary[summary["role"] == role].itertuples():
        for suffix, value in (("", row.value), ("_low", row.low), ("_high", row.high)):
            metrics[f"{prefix}iqm{suffix}/{row.targets}/{row.method}"] = value
    return _finite(metrics)


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    return {key: float(value) for key, value in metrics.items() if math.isfinite(value)}


def _legal(text: str) -> str:
    return "".join(character if character.isalnum() or character in "-_." else "_" for character in text)


def _target_names(problem: Problem) -> list[str]:
    names = ["_".join(written(value).replace("+", "") for value in target) for target in problem.targets]
    return names if max(map(len, names)) <= _MAX_TARGET_NAME else [f"task-{index}" for index in range(len(names))]

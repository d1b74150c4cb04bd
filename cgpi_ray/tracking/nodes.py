"""What each MLflow run should hold. The runs nest as sweep → configuration → seed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cgpi_ray.paths import metric_name, slug
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.space import axis_text, label, landmarks
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Arm, Request, Trial
from cgpi_ray.study.results import Results
from cgpi_ray.study.runs import RunFiles

AGENT_FOLDER = "agent"
_MAX_TARGET_NAME = 100
_SMALL_OUTPUTS = ("report.html", "summary.csv", "differences.csv", "ranking.csv", "figures/", "tables/")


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
    artifacts: dict[Path, str | None] = field(default_factory=dict)
    """Files, with the folder that each goes into."""
    stamp: str = ""
    """Changes when the artifacts do."""


def sweep_node(request: Request) -> Node:
    params = {key: str(value) for key, value in request.budget.model_dump().items()}
    params["env"] = ", ".join(arm.name for arm in request.arms)
    params |= {f"space.{axis}": axis_text(values)[:5000] for axis, values in request.arms[0].space.items()}
    tags = {"level": "sweep", "request": request.key, "command": request.command[:5000]}
    tags |= {"mlflow.source.git.commit": request.commit} if request.commit else {}
    return Node(
        (request.key,), f"{request.name} ({request.budget_name} budget, {request.key[:6]})", params=params, tags=tags
    )


def config_node(request: Request, trial: Trial) -> Node:
    arm, settings = trial.arm, trial.run.hyperparameters
    values = arm.values(trial.config)
    params = {"env": arm.name} | {name: format_value(value) for name, value in (dict(settings) | values).items()}
    varied = {
        name: values[name] for name, axis in landmarks(arm.space).items() if len(axis) > 1 or name == "constraint"
    }
    name = f"{arm.name} " * (len(request.arms) > 1) + (label(varied) if varied else trial.config)
    return Node((request.key, f"{arm.name} {trial.config}"), name, params=params, tags={"level": "configuration"})


def seed_node(request: Request, trial: Trial, curve: Iterable[tuple[int, float, float]]) -> Node:
    parent, seed = config_node(request, trial), trial.run.seed
    return Node(
        (*parent.path, str(seed)),
        f"seed={seed}" if trial.role == "reported" else f"tuning seed={seed}",
        params=parent.params | {"seed": str(seed)},
        tags={"level": "seed", "role": trial.role, "run": trial.run.key},
        curve=[(int(step), _finite({"curve/source_return": value, "curve/loss": loss})) for step, value, loss in curve],
    )


def finished_children(files: RequestFiles, request: Request, results: Results) -> Iterator[Node]:
    """The runs below a finished sweep's own, parents first."""
    config, agent = ["env", "config"], ["env", "config", "seed"]
    summaries = _rows_by(results.summary[results.summary["metric"] == "iqm"], config)
    ranks, scores, curves = (
        _rows_by(results.ranking, config),
        _rows_by(results.agent_scores, agent),
        _rows_by(results.curves, agent),
    )
    targets = {arm.name: _target_names(arm) for arm in request.arms}
    for key, agents in _rows_by(results.agents[results.agents["role"] != "specialist"], config).items():
        trials = [request.trial_of(row) for row in agents]
        node = config_node(request, trials[0])
        node.status, node.metrics = (
            "FINISHED",
            _iqms(summaries.get(key, []), "reported") | _iqms(summaries.get(key, []), "tuning", "tuning_"),
        )
        for rank in ranks.get(key, []):
            _conclude(node, {"source_score": rank.source_score, "rank": rank.rank}, rank.failure)
            node.tags["winner"] = str(rank.rank == 1).lower()
        yield node
        for row, trial in zip(agents, trials, strict=True):
            node = seed_node(
                request,
                trial,
                ((point.steps, point.source_return, point.loss) for point in curves.get(trial.place, [])),
            )
            node.metrics = _finite(
                {
                    f"score/{metric_name(each.method)}/{targets[row.env][each.task]}": each.score
                    for each in scores.get(trial.place, [])
                }
            )
            _conclude(node, {"source_score": row.source_score}, row.failure)
            if trial.role == "reported":
                stored = RunFiles(files.folder, trial.run)
                node.artifacts = dict.fromkeys(
                    (stored.path / "run.json", *map(stored.weights_path, trial.run.late_steps(trial.steps))),
                    AGENT_FOLDER,
                )
                node.stamp = trial.run.key
            yield node


def finished_sweep(files: RequestFiles, request: Request, results: Results, stamp: str) -> Node:
    node = sweep_node(request)
    node.status, node.stamp = "FINISHED", stamp
    outputs = (Path(name) for name in files.record["outputs"] if name.startswith(_SMALL_OUTPUTS))
    node.artifacts = {files.path / name: name.parent.name or None for name in outputs}
    for winner in results.ranking[results.ranking["rank"] == 1].itertuples():
        prefix = f"{slug(winner.env)}/" * (len(request.arms) > 1)
        summary = results.on(winner.env).of_finalist("summary", winner.config)
        node.metrics |= _iqms(summary[summary["metric"] == "iqm"].itertuples(), "reported", prefix)
        node.tags[f"{prefix}winning_config"] = winner.config
    return node


def _rows_by(table: pd.DataFrame, columns: list[str]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for key, row in zip(table[columns].itertuples(index=False, name=None), table.itertuples(), strict=True):
        groups.setdefault(key, []).append(row)
    return groups


def _conclude(node: Node, metrics: dict[str, float], failure: str) -> None:
    node.metrics |= _finite(metrics)
    node.status = "FAILED" if failure else "FINISHED"
    if failure:
        node.tags["failure"] = failure


def _iqms(summary: Iterable[Any], role: str, prefix: str = "") -> dict[str, float]:
    ends = (("", "value"), ("_low", "low"), ("_high", "high"))
    return _finite(
        {
            f"{prefix}iqm{end}/{row.targets}/{metric_name(row.method)}": getattr(row, column)
            for row in summary
            if row.role == role
            for end, column in ends
        }
    )


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    return {key: float(value) for key, value in metrics.items() if math.isfinite(value)}


def _target_names(arm: Arm) -> list[str]:
    names = ["_".join(format_value(value).replace("+", "") for value in target) for target in arm.targets]
    return names if max(map(len, names)) <= _MAX_TARGET_NAME else [f"task-{index}" for index in range(len(names))]

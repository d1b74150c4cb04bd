"""What each MLflow run should hold. The runs nest as sweep → configuration → seed."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cgpi_ray.paths import metric_name, slug
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.space import axis_text, label, landmarks
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.request import Request, Trial
from cgpi_ray.study.results import Finalist, Results
from cgpi_ray.study.runs.files import RunFiles
from cgpi_ray.study.runs.run import PAPER, is_external

AGENT_FOLDER = "agent"
_MAX_TARGET_NAME = 100
_OWN_PARAMS = ("env", "algorithm", "seed")
_CONFIG = ["env", "algorithm", "config"]
_ENDS = (("", "value"), ("_low", "low"), ("_high", "high"))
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
    params["env"] = ", ".join(request.suites)
    arms, *_ = request.suites.values()
    if len(arms) > 1:
        params["algorithms"] = ", ".join(arm.algorithm.name for arm in arms)
    for arm in arms:
        prefix = "space." + f"{metric_name(arm.algorithm.name)}." * (len(arms) > 1)
        params |= {prefix + axis: axis_text(values)[:5000] for axis, values in arm.space.items()}
    tags = {"level": "sweep", "request": request.key, "command": request.command[:5000]}
    tags |= {"mlflow.source.git.commit": request.commit} if request.commit else {}
    return Node(
        (request.key,), f"{request.name} ({request.budget_name} budget, {request.key[:6]})", params=params, tags=tags
    )


def config_node(request: Request, trial: Trial) -> Node:
    arm, values, config = trial.arm, trial.config.values, trial.config.label
    params = {"env": arm.name, "algorithm": trial.algorithm} | {
        "setting." * (name in _OWN_PARAMS) + name: format_value(_with_tuples(value))[:5000]
        for name, value in (trial.run.hyperparameters | values).items()
    }
    varied = {
        name: values[name] for name, axis in landmarks(arm.space).items() if len(axis) > 1 or name == "constraint"
    }
    algorithm = _algorithm_prefix(request, trial)
    name = (
        f"{arm.name} " * (len(request.suites) > 1) + algorithm + (label(varied) if varied else config * (not algorithm))
    )
    # The paper's algorithm keeps the paths of earlier releases, so that their runs are found again.
    place = f"{arm.name} {config}" if arm.algorithm.name == PAPER else json.dumps([arm.name, trial.algorithm, config])
    return Node((request.key, place), name.strip(), params=params, tags={"level": "configuration"})


def _algorithm_prefix(request: Request, trial: Trial) -> str:
    return f"{trial.algorithm} " * (len(request.suites[trial.arm.name]) > 1)


def _with_tuples(value: Any) -> Any:
    """JSON has turned a setting's tuples into lists."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value


def seed_node(request: Request, trial: Trial, curve: Iterable[Mapping[str, float]]) -> Node:
    """Each point of `curve` holds `steps` and the numbers measured there."""
    parent, seed = config_node(request, trial), trial.run.seed
    return Node(
        (*parent.path, str(seed)),
        _algorithm_prefix(request, trial) + (f"seed={seed}" if trial.role == "reported" else f"tuning seed={seed}"),
        params=parent.params | {"seed": str(seed)},
        tags={"level": "seed", "role": trial.role, "run": trial.run.key},
        curve=[
            (int(point["steps"]), _finite({f"curve/{name}": value for name, value in point.items() if name != "steps"}))
            for point in curve
        ],
    )


def finished_children(files: RequestFiles, request: Request, results: Results) -> Iterator[Node]:
    """The runs below a finished sweep's own, parents first."""
    agent = [*_CONFIG, "seed"]
    summaries = _rows_by(results.summary[results.summary["metric"] == "iqm"], _CONFIG)
    ranks, scores = _rows_by(results.ranking, _CONFIG), _rows_by(results.agent_scores, agent)
    # Not as named tuples, which would rename a logged number such as `lambda`.
    curves = {key: rows.drop(columns=[*agent, "role"]) for key, rows in results.curves.groupby(agent, sort=False)}
    targets = {arm.name: _target_names(arm) for arm in request.arms}
    for key, agents in _rows_by(results.agents[results.agents["role"] != "specialist"], _CONFIG).items():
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
            place = (*key, row.seed)
            node = seed_node(request, trial, curves[place].to_dict("records") if place in curves else [])
            node.metrics = _finite(
                {
                    f"score/{metric_name(each.method)}/{targets[row.env][each.task]}": each.score
                    for each in scores.get(place, [])
                }
            )
            _conclude(node, {"source_score": row.source_score}, row.failure)
            if trial.role == "reported":
                stored = RunFiles(files.folder, trial.run)
                steps = [] if is_external(trial.run.algorithm) else trial.run.late_steps(trial.steps)
                node.artifacts = dict.fromkeys(
                    (stored.path / "run.json", *map(stored.weights_path, steps)), AGENT_FOLDER
                )
                node.stamp = trial.run.key
            yield node


def finished_sweep(files: RequestFiles, request: Request, results: Results, stamp: str) -> Node:
    node = sweep_node(request)
    node.status, node.stamp = "FINISHED", stamp
    outputs = (Path(name) for name in files.record["outputs"] if name.startswith(_SMALL_OUTPUTS))
    node.artifacts = {files.path / name: name.parent.name or None for name in outputs}
    for env, arms in request.suites.items():
        own, prefix = results.on(env), f"{slug(env)}/" * (len(request.suites) > 1)
        prefixes = [(each, f"{prefix}{metric_name(each.algorithm)}/") for each in own.finalists] * (
            len(own.finalists) > 1
        )
        if len(arms) == 1:  # a constrained winner comes after its twin
            prefixes.append((own.finalists[-1], prefix))
        for finalist, start in prefixes:
            summary = own.of_finalist("summary", finalist)
            node.metrics |= _iqms(summary[summary["metric"] == "iqm"].itertuples(), "reported", start)
            node.tags[f"{start}winning_config"] = finalist.config
        node.metrics |= _gains(own, prefix)
    return node


def _gains(results: Results, prefix: str) -> dict[str, float]:
    """The paired differences in IQM between algorithms, each under its own method."""
    own = {finalist: results.own_method(finalist) for finalist in results.finalists}
    metrics: dict[str, float] = {}
    for row in results.differences[results.differences["metric"] == "iqm"].itertuples():
        ours, theirs = Finalist(row.algorithm, row.config), Finalist(row.versus_algorithm, row.versus_config)
        if (row.method, row.versus) == (own[ours], own[theirs]):
            pair = f"{row.targets}/{metric_name(ours.algorithm)}/over/{metric_name(theirs.algorithm)}"
            metrics |= {f"{prefix}iqm_gain{end}/{pair}": getattr(row, column) for end, column in _ENDS}
    return _finite(metrics)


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
    return _finite(
        {
            f"{prefix}iqm{end}/{row.targets}/{metric_name(row.method)}": getattr(row, column)
            for row in summary
            if row.role == role
            for end, column in _ENDS
        }
    )


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    return {key: float(value) for key, value in metrics.items() if math.isfinite(value)}


def _target_names(arm: Arm) -> list[str]:
    names = ["_".join(format_value(value).replace("+", "") for value in target) for target in arm.targets]
    return names if max(map(len, names)) <= _MAX_TARGET_NAME else [f"task-{index}" for index in range(len(names))]

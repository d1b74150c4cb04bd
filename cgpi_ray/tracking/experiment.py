"""A study's MLflow experiment. Writing a node sends only what its run lacks, so nothing is ever duplicated."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from cgpi_ray.study.files import key_of
from cgpi_ray.tracking.nodes import Node

_STUDY, _REQUEST, _NODE, _CURVE_END = "cgpi.study", "cgpi.request", "cgpi.node", "cgpi.curve_end"
_BATCH_METRICS = 900


@dataclass
class _Logged:
    id: str
    started: int
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]

    @classmethod
    def of(cls, run: Run) -> "_Logged":
        return cls(
            run.info.run_id, run.info.start_time, run.info.status, run.data.params, run.data.tags, run.data.metrics
        )


class Experiment:
    def __init__(self, client: MlflowClient, study_name: str, study_id: str, request: str) -> None:
        self._client, self._request = client, request
        self.id = self._find_or_create(study_name, study_id)
        # A study has one writer, so whatever still claims to be running was killed.
        for run in list(self._search("attributes.status = 'RUNNING'")):
            client.set_terminated(run.info.run_id, "KILLED")
        self._runs = {run.data.tags[_NODE]: _Logged.of(run) for run in self._search(f"tags.`{_REQUEST}` = '{request}'")}

    def _find_or_create(self, name: str, study_id: str) -> str:
        found = self._client.search_experiments(ViewType.ACTIVE_ONLY, filter_string=f"tags.`{_STUDY}` = '{study_id}'")
        if found:
            return found[0].experiment_id
        title, copy = name, 1
        while self._client.get_experiment_by_name(title):  # another study's, or one in the bin
            copy += 1
            title = f"{name} ({copy})"
        return self._client.create_experiment(
            title, tags={_STUDY: study_id, "mlflow.experimentKind": "custom_model_development"}
        )

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self.id], f"tags.`{_NODE}` != '' and {condition}", page_token=token)
            yield from page
            if not (token := page.token):
                return

    def has(self, path: tuple[str, ...]) -> bool:
        return key_of(path) in self._runs

    def write(self, node: Node, artifacts: list[Path] | None = None) -> None:
        logged = self._runs.get(key_of(node.path)) or self._create(node)
        now, end = int(time.time() * 1000), int(logged.tags.get(_CURVE_END, 0))
        # MLflow drops a resent point only if its timestamp is the same.
        metrics = [
            Metric(key, value, logged.started, step)
            for step, point in node.curve
            if step > end
            for key, value in point.items()
        ]
        metrics += [
            Metric(key, value, now, 0) for key, value in node.metrics.items() if logged.metrics.get(key) != value
        ]
        wanted = node.tags | ({_CURVE_END: str(max(end, node.curve[-1][0]))} if node.curve else {})
        tags = {key: value for key, value in wanted.items() if logged.tags.get(key) != value}
        params = [Param(key, value) for key, value in node.params.items() if key not in logged.params]
        while len(metrics) > _BATCH_METRICS:
            self._client.log_batch(logged.id, metrics[:_BATCH_METRICS])
            metrics = metrics[_BATCH_METRICS:]
        if metrics or params or tags:
            self._client.log_batch(logged.id, metrics, params, [RunTag(key, value) for key, value in tags.items()])
        logged.params |= node.params
        logged.tags |= tags
        logged.metrics |= node.metrics
        for path in artifacts or []:
            self._client.log_artifact(logged.id, str(path))
        self._set_status(logged, node.status)

    def _create(self, node: Node) -> _Logged:
        tags = node.tags | {_REQUEST: self._request, _NODE: key_of(node.path)}
        if parent := node.path[:-1]:
            tags["mlflow.parentRunId"] = self._runs[key_of(parent)].id
        self._runs[tags[_NODE]] = _Logged.of(self._client.create_run(self.id, tags=tags, run_name=node.name))
        return self._runs[tags[_NODE]]

    def _set_status(self, logged: _Logged, status: str) -> None:
        if status != logged.status:
            (self._client.update_run if status == "RUNNING" else self._client.set_terminated)(logged.id, status)
            logged.status = status

    def end_running(self, status: str) -> None:
        for logged in self._runs.values():
            if logged.status == "RUNNING":
                self._set_status(logged, status)

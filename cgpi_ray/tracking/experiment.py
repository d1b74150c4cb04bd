"""A study's MLflow experiment. Writing a node sends only what its run lacks, so nothing is ever duplicated."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count

from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException

from cgpi_ray.study.files import key_of
from cgpi_ray.study.folder import Folder
from cgpi_ray.tracking.connection import Address
from cgpi_ray.tracking.nodes import Node

_STUDY, _REQUEST, _NODE, _CURVE_END = "cgpi.study", "cgpi.request", "cgpi.node", "cgpi.curve_end"
_STAMP = "cgpi.artifacts"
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
    """Only the holder of the study's lock may use one."""

    def __init__(self, address: Address, folder: Folder) -> None:
        self._client = address.connect()
        self.id = self._find_or_create(folder.manifest["name"], folder.manifest["id"], address)
        self._requests: dict[str, dict[str, _Logged]] = {}
        # A study has one writer, so whatever still claims to be running was killed.
        for run in list(self._search("attributes.status = 'RUNNING'")):
            self._client.set_terminated(run.info.run_id, "KILLED")

    def _find_or_create(self, name: str, study_id: str, address: Address) -> str:
        tags = {_STUDY: study_id, "mlflow.experimentKind": "custom_model_development"}
        # The name may belong to another study, or to an experiment in the bin.
        titles = chain([name], (f"{name} ({number})" for number in count(2)))
        while not (
            found := self._client.search_experiments(
                ViewType.ACTIVE_ONLY, filter_string=f"tags.`{_STUDY}` = '{study_id}'"
            )
        ):
            try:
                return self._client.create_experiment(next(titles), address.artifact_folder(study_id), tags)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        return found[0].experiment_id

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self.id], f"tags.`{_NODE}` != '' and {condition}", page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _runs(self, request: str) -> dict[str, _Logged]:
        if request not in self._requests:
            self.reread(request)
        return self._requests[request]

    def reread(self, request: str) -> None:
        """A slow server may carry out a call that had timed out here, which leaves an empty twin of a run."""
        runs: dict[str, _Logged] = {}
        found = self._search(f"tags.`{_REQUEST}` = '{request}'")
        for run in sorted(found, key=lambda run: (not run.data.params, run.info.start_time)):
            if run.data.tags[_NODE] in runs:
                self._client.delete_run(run.info.run_id)
            else:
                runs[run.data.tags[_NODE]] = _Logged.of(run)
        self._requests[request] = runs

    def has_finished(self, path: tuple[str, ...], stamp: str) -> bool:
        return any(
            self._search(
                f"tags.`{_NODE}` = '{key_of(path)}' and tags.`{_STAMP}` = '{stamp}' and attributes.status = 'FINISHED'"
            )
        )

    def write(self, node: Node) -> str:
        """Returns the run's id."""
        logged = self._runs(node.path[0]).get(key_of(node.path)) or self._create(node)
        if node.stamp != logged.tags.get(_STAMP):
            for path, folder in node.artifacts.items():
                self._client.log_artifact(logged.id, str(path), folder)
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
        wanted = (
            node.tags
            | ({_CURVE_END: str(max(end, node.curve[-1][0]))} if node.curve else {})
            | ({_STAMP: node.stamp} if node.stamp else {})
        )
        tags = {key: value for key, value in wanted.items() if logged.tags.get(key) != value}
        params = [Param(key, value) for key, value in node.params.items() if key not in logged.params]
        while len(metrics) > _BATCH_METRICS:
            self._client.log_batch(logged.id, metrics[:_BATCH_METRICS])
            metrics = metrics[_BATCH_METRICS:]
        if metrics or params or tags:
            self._client.log_batch(logged.id, metrics, params, [RunTag(key, value) for key, value in tags.items()])
        if "failure" in logged.tags and node.status == "FINISHED":  # a later command's retry succeeded
            self._client.delete_tag(logged.id, "failure")
            del logged.tags["failure"]
        logged.params |= node.params
        logged.tags |= tags
        logged.metrics |= node.metrics
        self._set_status(logged, node.status)
        return logged.id

    def _create(self, node: Node) -> _Logged:
        runs, tags = self._runs(node.path[0]), node.tags | {_REQUEST: node.path[0], _NODE: key_of(node.path)}
        if parent := node.path[:-1]:
            tags["mlflow.parentRunId"] = runs[key_of(parent)].id
        runs[tags[_NODE]] = _Logged.of(self._client.create_run(self.id, tags=tags, run_name=node.name))
        return runs[tags[_NODE]]

    def _set_status(self, logged: _Logged, status: str) -> None:
        if status != logged.status:
            (self._client.update_run if status == "RUNNING" else self._client.set_terminated)(logged.id, status)
            logged.status = status

    def end_running(self, status: str) -> None:
        for runs in self._requests.values():
            for logged in runs.values():
                if logged.status == "RUNNING":
                    self._set_status(logged, status)

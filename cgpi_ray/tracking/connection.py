"""Where MLflow is, and a client for it."""

import os
import re
import shlex
import tempfile
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

_SQLITE, _DEFAULT_FILE = "sqlite:///", "mlflow.db"
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


class Address:
    def __init__(self) -> None:
        self._uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{_DEFAULT_FILE}"
        self._file = None
        if self._uri.startswith(_SQLITE) and not {"?", ":"} & set(self._uri.removeprefix(_SQLITE)):
            # MLflow keeps one store for each URI, so a relative one would go stale when the directory changes.
            self._file = Path(self._uri.removeprefix(_SQLITE)).absolute()
            self._uri = f"{_SQLITE}{self._file}"

    def __str__(self) -> str:
        return without_credentials(self._uri)

    def connect(self) -> MlflowClient:
        if self._file and not self._file.exists():
            _create_database(self._file)
        return MlflowClient(self._uri)

    def link(self, experiment: str) -> str:
        """How to open an experiment's runs. The bare experiment page would show MLflow's GenAI welcome instead."""
        page = f"/#/experiments/{experiment}/runs?workflowType=machine_learning"
        if self._uri.startswith(("http://", "https://")):
            return f"{str(self).rstrip('/')}{page}"
        store = "" if self._file == Path(_DEFAULT_FILE).absolute() else f" --backend-store-uri {shlex.quote(str(self))}"
        return f"run `mlflow ui{store}` here, then open http://127.0.0.1:5000{page}"


def _create_database(file: Path) -> None:
    """Builds it aside, because MLflow cannot open one whose creation was raced or cut short."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if not file.exists():
            with tempfile.TemporaryDirectory(prefix=f"{file.name}.", dir=file.parent) as aside:
                MlflowClient(f"{_SQLITE}{aside}/{file.name}").search_experiments()
                Path(aside, file.name).replace(file)

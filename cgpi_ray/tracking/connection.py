"""Where MLflow is, and a client for it."""

import logging
import os
import re
import shlex
import tempfile
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock
from mlflow import MlflowClient

from cgpi_ray.errors import UsageError
from cgpi_ray.paths import enclosing_study, persistent_path
from cgpi_ray.tracking.pages import runs_page

_SQLITE, _DEFAULT_FILE = "sqlite:///", "mlflow.db"
_URI = re.compile(r"(?P<scheme>[\w+.-]*://|)(?:(?P<login>.*)@)?(?P<place>[^?]*)(?:\?(?P<query>.*))?", re.DOTALL)
_SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


class Address:
    """Printing one never shows its credentials."""

    def __init__(self) -> None:
        self._uri = self._shown = os.environ.get("MLFLOW_TRACKING_URI", "").strip() or f"{_SQLITE}{_DEFAULT_FILE}"
        self.file, hidden = None, [os.environ.get(name, "") for name in _SECRET_VARIABLES]
        if self._uri.startswith(_SQLITE) and not {"?", ":"} & set(self._uri.removeprefix(_SQLITE)):
            # MLflow keeps one store for each URI, so a relative one would go stale when the directory changes.
            self.file = persistent_path(self._uri.removeprefix(_SQLITE))
            self._uri = self._shown = f"{_SQLITE}{self.file}"
        elif parts := _URI.fullmatch(self._uri):
            self._shown = parts["scheme"] + parts["place"]
            hidden += [parts["login"] or "", parts["query"] or ""]
        # An error may quote them whole, decoded, encoded, escaped, or cut wherever a URL parser gave up.
        words = {word for text in hidden for each in (text, unquote(text)) for word in re.split(r"[\s:/@&?#=]", each)}
        self._secrets = {spelling for word in words if word for spelling in (word, quote(word), repr(word)[1:-1])}

    def __str__(self) -> str:
        return self._shown

    def reason(self, error: Exception) -> str:
        """The error in a short line that is safe to print."""
        text = " ".join(str(error).replace(self._uri, self._shown).split())
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
        return text[:200]

    def connect(self, *, create: bool = True) -> MlflowClient:
        # MLflow's own warnings quote the URI in full.
        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        if self.file and (study := enclosing_study(self.file)):
            # A database says where artifacts are written, so one that came with a study could point anywhere.
            raise UsageError(f"the database lies inside the study {study}; set MLFLOW_TRACKING_URI to another")
        if self.file and not self.file.exists():
            if not create:
                raise FileNotFoundError(f"there is no {self.file}")
            _create_database(self.file)
        return MlflowClient(self._uri)

    def artifact_folder(self, study_id: str) -> str | None:
        """Beside a database file, wherever the command was run. A server chooses for itself."""
        return (self.file.parent / "mlruns" / f"study-{study_id}").as_uri() if self.file else None

    def link(self, experiment: str) -> str:
        """How to open an experiment's runs."""
        if self._uri.startswith(("http://", "https://")):
            return f"{self._shown.rstrip('/')}/{runs_page(experiment)}"
        store = (
            "" if self.file == Path(_DEFAULT_FILE).absolute() else f" --backend-store-uri {shlex.quote(self._shown)}"
        )
        return f"run `mlflow ui{store}` in {Path.cwd()}, then open http://127.0.0.1:5000/{runs_page(experiment)}"


def _create_database(file: Path) -> None:
    """Builds it aside, because MLflow cannot open one whose creation was raced or cut short."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if not file.exists():
            with tempfile.TemporaryDirectory(prefix=f"{file.name}.", dir=file.parent) as aside:
                MlflowClient(f"{_SQLITE}{aside}/{file.name}").search_experiments()
                Path(aside, file.name).replace(file)

import os
import shutil
import sys
import tempfile

import matplotlib
import pytest
from hypothesis import settings
from project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def own_ray(tmp_path, monkeypatch):
    """Keeps a test away from the developer's token and cluster. Ray's sockets need a short path."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short:
        monkeypatch.setenv("RAY_TMPDIR", short)
        monkeypatch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())  # or each test would list the fonts again
        monkeypatch.setenv("HOME", str(tmp_path))
        yield


@pytest.fixture(scope="session")
def _empty_database(tmp_path_factory):
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def ready_mlflow(_empty_database, tmp_path):
    """Saves the seconds that a new MLflow database takes."""
    shutil.copy(_empty_database, tmp_path)


@pytest.fixture
def few_resamples(monkeypatch):
    """For tests that make many studies and do not look at the accuracy of their intervals."""
    for name in ("_FEWEST_RESAMPLES", "_RESAMPLED_SCORES"):
        monkeypatch.setattr(f"cgpi_ray.experiment.scoring.scores.{name}", 100)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PRIZE", "1")
    made = Project()
    yield made
    made.forget()

"""Ways for MLflow's credentials to reach the output or the study. test_faults.py tries a real server."""

from pathlib import Path

import pytest

from cgpi_ray import UsageError
from cgpi_ray.cli.commandline import one_line_errors
from cgpi_ray.credentials import without_logins
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import command_and_commit
from cgpi_ray.tracking.connection import Address

pytestmark = pytest.mark.usefixtures("few_resamples")

URI = "http://alice:s3/cr@3t@127.0.0.1:1/mlflow"


@pytest.mark.parametrize(
    ("variables", "quoted"),
    [
        ({"URI": "alice:s3cr3t@127.0.0.1:1"}, "s3cr3t"),
        ({"URI": "http://alice:s3é3t@127.0.0.1:1"}, "s3%C3%A93t"),
        ({"URI": "http://alice:s3\\3t@127.0.0.1:1"}, "s3\\\\3t"),
        ({"URI": "http://127.0.0.1:1", "TOKEN": "s3cr3t\n"}, "Bearer s3cr3t\\n"),
        ({"URI": "http://127.0.0.1:1", "PASSWORD": "s3cr3t"}, "s3cr3t"),
    ],
)
def test_an_error_hides_them_however_it_spells_them(variables, quoted, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_TRACKING_{name}", value)
    address = Address()
    assert str(address).removeprefix("http://") == "127.0.0.1:1"
    assert "s3" not in address.reason(ValueError(f"cannot send {quoted}"))


def test_a_command_line_is_stored_and_quoted_without_them(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["sweep.py", f"--tracking={URI}"])
    monkeypatch.setattr("sys.orig_argv", ["python", "sweep.py", f"--tracking={URI}"])
    with Folder("study").writing(), pytest.raises(SystemExit), one_line_errors():
        raise UsageError(f"unrecognized arguments: --tracking={URI}")
    for text in (command_and_commit()["command"], Path("study/.writer").read_text(), capsys.readouterr().err):
        assert "--tracking=http://***@127.0.0.1:1/mlflow" in text


def test_other_text_is_left_alone():
    text = "cgpi compare study@1f3a http://127.0.0.1:1/a me@example.invalid"
    assert without_logins(text) == text

"""A study from someone else runs no code of its own, and leads no command outside its folder."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from cgpi_ray import Study, UsageError
from cgpi_ray.cli.main import main
from cgpi_ray.study.files import pack
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.provenance import command_and_commit
from cgpi_ray.study.runs import chunks
from cgpi_ray.study.runs.files import RunFiles
from cgpi_ray.tracking.connection import Address
from cgpi_ray.usercode.imports import ignoring_study_code
from cgpi_ray.usercode.lookup import add_script_folder, find_stored, load

pytestmark = pytest.mark.usefixtures("few_resamples")

THEIRS = Path("inbox/theirs")
REQUEST = THEIRS / "requests/06d8cef957c49d6d"


@pytest.fixture(autouse=True)
def _received(monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "data/study-v1", THEIRS)
    Path("private").mkdir()
    Path("private/notes.txt").write_text("mine")
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in [name for name in sys.modules if name.startswith(("inbox", "their", "walks", "an_app"))]:
        del sys.modules[name]


def plant(path):
    """A module that leaves the file RAN if it is imported."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"open({str(Path('RAN').absolute())!r}, 'w').close()\ndef make(): pass\n")
    importlib.invalidate_caches()


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def outside():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if THEIRS not in path.parents}


def refusal(capsys, *words):
    """The command's error, once it is seen to have changed nothing outside the study."""
    before = outside()
    with pytest.raises(SystemExit, match="2"):
        main([*words, str(THEIRS)])
    assert outside() == before
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("folder", "at"),
    [
        ("inbox/theirs", "their_code:make"),
        ("inbox/theirs", "their_code:Registered-v0"),
        ("inbox/theirs/site-packages", "their_other:make"),
        ("inbox", "theirs.their_code:make"),
        ("", "inbox.theirs.their_code:make"),
        ("", " inbox.theirs.their_code.py:make"),
        ("", "inbox.theirs.package.inner:make"),
    ],
)
def test_render_runs_no_file_that_the_study_names(folder, at, capsys):
    for name in ("their_code", "site-packages/their_other", "package/__init__"):
        plant(THEIRS / f"{name}.py")
    places = {"folder": folder, "envs": {"scavenger-1": {"at": at}}}
    edit(REQUEST / "request.json", lambda request: request.update(code_refs=places))
    assert "needs" in refusal(capsys, "render")


def test_a_link_into_a_study_is_no_way_in_and_a_copy_outside_is_the_users_own():
    plant(THEIRS / "their_code.py")
    Path("their_link.py").symlink_to(THEIRS / "their_code.py")
    with pytest.raises(UsageError, match="code inside a study is never run"):
        find_stored("their_link:make", "network", "give it")
    assert not Path("RAN").exists()
    shutil.copy(THEIRS / "their_code.py", "their_copy.py")
    importlib.invalidate_caches()
    assert find_stored("their_copy:make", "network", "give it").__name__ == "make"


def test_a_users_module_is_found_behind_a_studys_and_beside_a_study_of_its_name(monkeypatch):
    plant(THEIRS / "walks.py")
    shutil.copytree(THEIRS, "walks")
    Path("walks.py").write_text("OWNER = 'me'")
    monkeypatch.syspath_prepend(THEIRS.absolute())
    finders = list(sys.meta_path)
    assert load("walks", "env").OWNER == "me"
    assert sys.meta_path == finders


def test_a_study_with_a_librarys_name_is_not_that_library(monkeypatch):
    plant(THEIRS / "__init__.py")
    monkeypatch.syspath_prepend(THEIRS.parent.absolute())
    with ignoring_study_code(), pytest.raises(ModuleNotFoundError):
        importlib.import_module("theirs")
    with pytest.raises(UsageError, match="makes the study a Python package"):
        Study(THEIRS)


def test_installed_programs_are_not_imported(monkeypatch):
    plant("site-packages/an_app/__main__.py")
    plant("bin/an_app_script.py")
    Path("site-packages/an_app/__init__.py").write_text("NAME = 'library'")
    monkeypatch.setattr("cgpi_ray.usercode.lookup._INSTALLED", (str(Path("bin").absolute()),))
    for folder in ("site-packages", "bin"):
        monkeypatch.syspath_prepend(Path(folder).absolute())
    for module in ("an_app.__main__", "an_app.__main__.more", "an_app_script"):
        with pytest.raises(UsageError, match="may be a program"):
            load(module, "env")
    assert not Path("RAN").exists()
    assert load("an_app", "env").NAME == "library"


def test_only_a_folder_of_the_users_own_joins_the_import_path():
    before = list(sys.path)
    for folder in ("", "..", "/", "inbox/theirs", "private/../inbox/theirs/runs", "venv/site-packages/pip", "private"):
        add_script_folder(folder)
    assert sys.path == [*before, str(Path("private").resolve())]


def test_a_command_run_inside_a_study_takes_nothing_from_it():
    for optional in ("numexpr", "bottleneck"):  # pandas tries to import them
        plant(THEIRS / f"{optional}.py")
    command = [Path(sys.executable).with_name("cgpi"), "status", "."]
    assert "Winner on scavenger-1" in subprocess.check_output(command, cwd=THEIRS, text=True)
    assert not Path("RAN").exists()


def test_a_command_leaves_the_study_and_keeps_its_paths(monkeypatch):
    study, seen = THEIRS.absolute(), {}
    monkeypatch.setattr("cgpi_ray.cli.commands.compare.compare", lambda **given: seen.update(given, cwd=Path.cwd()))
    monkeypatch.chdir(study / "runs")
    main(["compare", "..", "other@key"])
    studies, out = [f"{study}/runs/..", f"{study}/runs/other@key"], f"{study}/runs/comparison"
    assert seen == {"studies": studies, "out": out, "cwd": study.parent}
    assert Path.cwd() == study / "runs"


def test_a_studys_git_repository_and_mlflow_database_are_not_used(monkeypatch):
    git = ["git", "-C", THEIRS, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in ("init -q", "commit -q --allow-empty -m test"):
        subprocess.check_call([*git, *words.split()])
    monkeypatch.setattr("sys.argv", ["cgpi"])
    monkeypatch.chdir(THEIRS)
    assert command_and_commit()["commit"] == ""
    with pytest.raises(UsageError, match="lies inside the study"):
        Address().connect()


@pytest.mark.parametrize("name", ["figures/../../../../../private/notes.txt", "../../../../private/notes.txt", "/"])
@pytest.mark.parametrize("record", [REQUEST / "finished.json", THEIRS / "latest.json"], ids=lambda path: path.name)
def test_outputs_cannot_be_named_outside(record, name, capsys):
    name = str(Path("private/notes.txt").absolute()) if name == "/" else name
    edit(record, lambda stored: stored["outputs"].update({name: "0"}))
    for command in ("export", "report", "render", *["sync"] * (record.name == "finished.json")):
        assert "leads outside its folder" in refusal(capsys, command)


@pytest.mark.parametrize(
    ("file", "field", "command"),
    [("latest.json", "request", "export"), ("begun.json", "request", "report"), ("study.json", "id", "sync")],
)
@pytest.mark.parametrize("key", ["../../../private", "x' or '1", 7])
def test_keys_are_plain_words(file, field, command, key, capsys):
    edit(THEIRS / file, lambda stored: stored.update({field: key}))
    assert "is not a key" in refusal(capsys, command)


def test_an_origin_is_not_read_from_outside(capsys):
    Path("private/keys.json").write_text('{"command": "mine"}')
    path = next(THEIRS.glob("runs/*/returns-*"))
    returns = pd.read_parquet(path)
    returns.attrs["origin"] = "../../../private/keys"
    returns.to_parquet(path)
    assert "is not a key" in refusal(capsys, "report")


def test_a_checkpoint_that_lists_a_path_is_damaged():
    study = Study(THEIRS)
    files = RunFiles(study.files.folder, study.trial(0, study.scores["config"][0], None).run)
    (files.path / "checkpoint-20.safetensors").write_bytes(pack(chunks.as_list(["../../../../../private/notes.txt"])))
    assert files.checkpoint(20)[0] == 10


@pytest.mark.parametrize(
    ("link", "target"),
    [
        *((name, "private") for name in (".partial", "provisional", "figures", "identities", "runs/more")),
        *((name, "private/notes.txt") for name in (".lock", ".writer", "report.html", "origins/more.json")),
        ("requests/06d8cef957c49d6d/figures", "private"),
        (".lock", "private/new.txt"),
    ],
)
def test_links_are_refused(link, target, capsys):
    (THEIRS / link).symlink_to(Path(target).absolute())
    for command in ("status", "report", "export", "sync", "render"):
        assert f"{link} is a symbolic link" in refusal(capsys, command)
    with pytest.raises(UsageError, match="symbolic link"):
        Study(THEIRS)


def test_a_pipe_and_a_link_in_a_folder_that_is_not_yet_a_study_are_refused(capsys):
    os.mkfifo(THEIRS / "origins/more.json")
    assert "is not a regular file" in refusal(capsys, "export")
    Path("new").mkdir()
    Path("new/.lock").symlink_to("../private/notes.txt")
    with pytest.raises(UsageError, match="symbolic link"):
        Folder("new")


def test_a_study_that_is_reached_through_a_link_works():
    Path("shortcut").symlink_to(THEIRS)
    (THEIRS / "identities").mkdir()
    (THEIRS / "identities/abc.json").write_text("{}")
    main(["export", "shortcut", "copy"])
    with Folder("shortcut").writing():
        pd.testing.assert_frame_equal(Study("copy").scores, Study("shortcut").scores)
    assert Path("copy/identities/abc.json").exists()

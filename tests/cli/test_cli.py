"""The `cgpi` commands that need no Ray."""

import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inline import PowerCut, run_inline
from PIL import Image
from scripts import mlflow_runs
from toys import Walk

import cgpi_ray
from cgpi_ray import Study
from cgpi_ray.cli.main import main
from cgpi_ray.study.files import pack, read_csv
from cgpi_ray.study.folder import Folder
from cgpi_ray.tracking.connection import Address

pytestmark = pytest.mark.usefixtures("few_resamples")


@pytest.fixture
def cgpi(capsys):
    def call(*words):
        main(words)
        return capsys.readouterr().out

    return call


@pytest.fixture
def refused(capsys):
    def call(*words):
        with pytest.raises(SystemExit, match="2"):
            main(words)
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return call


def cut_short(after, **fields):
    """Stops the sweep when training reaches `after`, with all before it evaluated."""

    def alter(item, result):
        if after(item.trial):
            raise PowerCut
        return result

    with pytest.raises(PowerCut):
        run_inline(alter=alter, order_seed=None, **fields)


def test_status(cgpi):
    done = run_inline({"lr": [1e-3, 1e20]})
    cut_short(lambda trial: trial.run.seed == 4, space={"lr": [1e-3, 1e20]}, seeds=5)
    out = cgpi("status", "study")
    assert "Not running" in out
    assert f"Request {done.request.key}, custom budget: finished" in out
    assert f"Winner on Walk: {done.winner}" in out
    assert re.search(r"unfinished; run its command again.*Stored: 2,\d00 of 2,700 training steps", out, re.DOTALL)
    assert out.count("diverged at step") == 4
    with (folder := Folder("study")).writing():
        folder.post("about 3 min left")
        assert re.search(
            r"Running: process \d+ on .*about 3 min left.*budget: running", cgpi("status", "study"), re.DOTALL
        )


def test_a_provisional_report_uses_the_agents_that_are_complete(cgpi, refused):
    cut_short(lambda trial: True)
    assert "no agent is complete yet" in refused("report", "study")
    cut_short(lambda trial: trial.role == "reported")
    with Folder("study").writing():
        assert "tuning agents stand in" in cgpi("report", "study")
    finished = run_inline(seeds=2, out="straight")
    shutil.copytree("straight/runs", "study/runs", dirs_exist_ok=True)
    out, page = cgpi("report", "study"), Path("study/provisional/report.html").read_text()
    assert "(provisional)</title>" in page
    assert "stand in" not in page
    iqm = finished.results.summary.query("role == 'reported' and metric == 'iqm' and method == 'GPI-T'")["value"]
    assert re.search(r"2 seeds.* GPI-T +{:.2f} +{:.2f} ".format(*iqm), out, re.DOTALL)
    assert not Path("study/report.html").exists()


@pytest.mark.usefixtures("ready_mlflow")
def test_an_export_is_small_and_works_with_the_original_gone(cgpi, refused):
    done = run_inline({"constraint": [0.1, 1]}, steps=2500)
    cgpi("report", "study")
    page, weights = Path("study/report.html").read_bytes(), Study("study").agent(1, config=done.winner).weights()
    cgpi("export", "study")
    assert "already holds something" in refused("export", "study")
    shutil.rmtree("study")
    Path("study-export").rename("moved")
    assert [path.name for path in Path("moved").rglob("*.safetensors")] == ["weights-2500.safetensors"] * 6
    assert Path("moved/scores.csv").read_bytes() == done.files["scores.csv"]

    Path("moved/report.html").unlink()
    cgpi("report", "moved")
    assert Path("moved/report.html").read_bytes() == page

    for _ in range(2):
        assert "Synced 1 finished request" in cgpi("sync", "moved")
        client, runs = mlflow_runs()
        assert [each.info.status for each in runs] == ["FINISHED"] * (1 + 3 + 4 + 6)
    (winner,) = (each for each in runs if each.data.tags.get("winner") == "true")
    assert winner.info.run_name == done.winner.split()[-1]
    (seed,) = (
        each
        for each in runs
        if each.info.run_name == "seed=1" and each.data.tags["mlflow.parentRunId"] == winner.info.run_id
    )
    client.delete_run(next(each for each in runs if each.info.run_name == "seed=2").info.run_id)
    twin = client.create_run(seed.info.experiment_id, start_time=0, tags=seed.data.tags)  # as after a timed-out call
    cgpi("sync", "moved")
    kept = [each.info.run_id for each in mlflow_runs()[1]]
    assert (len(kept), twin.info.run_id in kept) == (len(runs), False)
    shutil.rmtree("moved")
    assert pack(cgpi_ray.load_agent(seed.info.run_id).weights()) == pack(weights)
    with pytest.raises(cgpi_ray.UsageError, match="holds no agent"):
        cgpi_ray.load_agent(winner.info.run_id)


def test_studies_of_one_name_get_an_experiment_each(cgpi):
    for out in ("first", "second"):
        run_inline({}, seeds=1, out=out)
    links = [cgpi("sync", out) for out in ("first", "second", "first")]
    assert links[0] == links[2] != links[1]
    client = Address().connect()
    client.delete_experiment("1")
    cgpi("sync", "first")
    assert {each.name for each in client.search_experiments()} == {"Default", "test (2)", "test (3)"}


def test_compare_puts_studies_on_one_scale(cgpi):
    first, second = (
        run_inline({"lr": 1e-2}, out="=1+1"),
        run_inline({"lr": 1e-6}, out="b", seeds=4, targets=[[1, 1], [1, -1], [-1, 1], [-1, -1]]),
    )
    out = cgpi("compare", "=1+1", f"b@{second.request.key}")
    scores = read_csv(Path("comparison/scores.csv"))
    expected = pd.concat([first.results.scores, second.results.scores], ignore_index=True)
    returns = expected.groupby(["w0", "w1"])["episode_return"]
    low, high = returns.transform("min"), returns.transform("max")
    np.testing.assert_allclose(scores["score"], (expected["episode_return"] - low) / (high - low))
    assert scores["config"].unique().tolist() == ["=1+1", f"b@{second.request.key}"]
    iqm = read_csv(Path("comparison/summary.csv")).query("metric == 'iqm' and targets == 'all'")
    best = iqm.loc[iqm["value"].idxmax()]
    assert f"under {best['method']}, {best['config']} has an IQM of {best['value']:.2f} against" in out
    assert ",'=1+1," in Path("comparison/scores.csv").read_text()


def test_compare_refuses_what_is_not_comparable(refused, monkeypatch):
    run_inline({}, out="base")
    for name, fields in {
        "episodes": {"episodes": 3},
        "targets": {"targets": "one-hot"},
        "env": {"env": "scavenger-2"},
    }.items():
        run_inline({}, out=name, **fields)
    assert "2 and 3 episodes" in refused("compare", "base", "episodes")
    assert "targets on Walk differ" in refused("compare", "base", "targets")
    assert "Walk and on scavenger-2" in refused("compare", "base", "env")
    monkeypatch.setattr(Walk, "pay", 0.5)
    run_inline({}, out="edited")
    assert "was edited" in refused("compare", "base", "edited")
    assert "two or more different" in refused("compare", "base", "./base")
    assert "something other than a comparison" in refused("compare", "base", "edited", "--out", "base")
    assert "no longer behaves" in refused("evaluate", "base", "--episodes", "1", "--env", "toys:Walk")
    assert not Path("comparison").exists()


@pytest.mark.parametrize(("env", "target", "frames"), [("reacher", "-1,1,1,-1", 251), ("scavenger-2", "(1, −1)", 51)])
def test_render_shows_the_evaluation_episode(cgpi, env, target, frames, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    scores = run_inline({}, env=env, seeds=1, targets=target).results.scores
    out = cgpi("render", "study", "--target", target, "--methods", "gpi-s,CGPI-T", "--episode", "1")
    for method in ("GPI-S", "CGPI-T"):
        assert f"{method} {scores.query('method == @method and episode == 1')['episode_return'].item():.2f}" in out
    with Image.open("render.gif") as gif:
        assert (gif.n_frames, gif.width) == (frames, 480)
        first = np.asarray(gif.convert("RGB")).astype(int)
    if env == "reacher":
        for x, y in [(1, 0), (0, 1), (-1, 0), (0, -1)]:
            assert np.abs(first[150 - 48 * y, 120 + 48 * x] - (214, 39, 40)).max() < 20


def test_results_record_what_produced_them(monkeypatch):
    monkeypatch.setattr("sys.orig_argv", ["/some/where/python3", "sweep.py", "--steps", "2500"])
    monkeypatch.setattr("sys.argv", ["sweep.py"])
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in ("init -q", "commit -q --allow-empty -m test", "rev-parse HEAD"):
        commit = subprocess.check_output([*git, *words.split()], text=True).strip()
    run_inline({}, seeds=1, steps=2500)
    monkeypatch.setattr("sys.orig_argv", ["python", "sweep.py", "--steps", "4500"])
    run_inline({}, seeds=1, steps=4500)
    rows = Study("study").provenance
    assert sorted(zip(rows["work"], rows["steps"], rows["command"].str[-12:], strict=True)) == [
        ("evaluation", 4500, "--steps 4500"),
        ("training", 2000, "--steps 2500"),
        ("training", 4500, "--steps 4500"),
    ]
    assert set(zip(rows["commit"], rows["mujoco"], strict=True)) == {(commit, version("mujoco"))}


@pytest.mark.parametrize(
    "uri",
    [
        "http://alice:s3cr3t@127.0.0.1:1",
        "http://alice:s3cr3t/x@y@127.0.0.1:1/mlflow",
        "http://127.0.0.1:1?token=s3cr3t",
        "postgresql://alice:s3cr3t%21@127.0.0.1:1/db",
        "nonsense://alice:s3cr3t@127.0.0.1:1",
    ],
)
def test_credentials_are_never_shown(uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    address = Address()
    shown = f"{address} {address.link('1')} {address.reason(OSError(f'{uri} or s3cr3t!'))}"
    assert "127.0.0.1:1" in shown
    assert "s3cr3t" not in shown
    assert "alice" not in shown


@pytest.mark.usefixtures("own_ray")
def test_doctor(capsys, monkeypatch):
    with pytest.raises(SystemExit, match="0"):
        main(["doctor"])
    assert re.findall(r"^ok +(\w+)", capsys.readouterr().out, re.MULTILINE) == [
        "versions",
        "cluster",
        "mlflow",
        "disk",
        "renderer",
    ]
    assert not Path("mlflow.db").exists()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    with pytest.raises(SystemExit, match="1"):
        main(["doctor", "--address", "127.0.0.1:1"])
    assert re.findall(r"^PROBLEM +(\w+)", capsys.readouterr().out, re.MULTILINE) == ["cluster", "mlflow"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("status nowhere", "there is no study at nowhere"),
        ("report study --request abc", "unknown request"),
        ("evaluate study", "give what is new"),
        ("evaluate study --methods best", "unknown method"),
        ("evaluate study --episodes 0", "for episodes"),
        ("evaluate study --targets 1,1,1", "targets must have shape"),
        ("evaluate study --methods nowhere:mine", "method nowhere:mine needs the module nowhere"),
        ("evaluate study --references specialist", "run the sweep's script with --references specialist"),
        ("evaluate study --episodes 1 --env nowhere:Walk", "needs the module nowhere"),
        ("render study", "cannot be drawn"),
        ("render study --seed 9", "unknown seed"),
        ("render study --out study/scores.csv", "must end in .gif"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line(refused, words, message):
    run_inline({}, seeds=1)
    assert message in refused(*words.split())

"""Faults on one machine, with the real Ray and MLflow. Those that need several are in test_cluster.py."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from inline import run_inline
from scripts import (
    MlflowServer,
    checkpoints,
    is_gone,
    mlflow_runs,
    run,
    start,
    stored_steps,
    wait_until,
    work_of,
    write_script,
)

from cgpi_ray import Study
from cgpi_ray.study.folder import Folder

pytestmark = pytest.mark.usefixtures("own_ray", "ready_mlflow")


def assert_unharmed(runs, uri=None, **fields):
    scores = Path("study/scores.csv").read_bytes().replace(b"FragileWalk", b"Walk").replace(b"PacedWalk", b"Walk")
    assert scores == run_inline(out="inline", **fields).files["scores.csv"]
    client, logged = mlflow_runs(uri)
    assert [each.info.status for each in logged] == ["FINISHED"] * runs
    points = [
        point.step for each in logged for point in client.get_metric_history(each.info.run_id, "curve/source_return")
    ]
    assert sorted(points) == sorted(Study("study").curves["steps"])


def assert_secret(out, *words):
    """That no word is printed, or stored in the study or by MLflow."""
    stored = [path for top in ("study", "mlartifacts") for path in Path(top).rglob("*") if path.is_file()]
    for word in words:
        assert word not in out
        assert not [path for path in (*stored, *Path().glob("mlflow.db*")) if word.encode() in path.read_bytes()]


def end(driver, stop):
    """Stops a driver, and waits until nothing of its Ray is left."""
    children = psutil.Process(driver.pid).children(recursive=True)
    stop(driver.pid)
    _, err = driver.communicate()
    for child in children:
        # These two are idle, but spend a minute looking for their head before they exit.
        with suppress(psutil.NoSuchProcess):
            if "agent" in " ".join(child.cmdline()).lower() and child.name() != "raylet":
                child.kill()
    wait_until(lambda: all(map(is_gone, children)))
    return driver.returncode, err


def kill_9(pid):
    os.kill(pid, signal.SIGKILL)


def test_ctrl_c_kill_9_and_a_corrupted_checkpoint():
    fields = {"space": {}, "steps": 20_000, "seeds": 1}
    write_script("PacedWalk", checkpoint_seconds=0, **fields)
    Path("slow").touch()
    interrupted = 130, "Interrupted. Run the same command to continue.\n"
    for stop, ending in ((lambda pid: os.killpg(pid, signal.SIGINT), interrupted), (kill_9, (-9, ""))):
        before, driver = stored_steps(), start("--cpus", "2")
        wait_until(lambda before=before: stored_steps() > before)
        assert end(driver, stop) == ending
    (*_, older, newest), *_ = checkpoints().values()
    newest.write_bytes(newest.read_bytes()[:-1])
    Path("slow").unlink()
    assert work_of(run("--cpus", "1")) == 20_000 - int(older.stem.split("-")[1])
    assert_unharmed(3, **fields)


@pytest.mark.slow
def test_killed_workers_are_replaced_and_mlflow_is_down_at_the_start(tmp_path):
    write_script("FragileWalk", checkpoint_seconds=0)
    for victim in ("trainer", "evaluator"):
        Path(victim).touch()
    out = run("--cpus", "2", KILL_NOTES=str(tmp_path), MLFLOW_TRACKING_URI="http://user:s3cr3t@127.0.0.1:1")
    assert not Path("trainer").exists()
    assert not Path("evaluator").exists()
    assert work_of(out) == 7 * 300
    assert out.count("MLflow at http://127.0.0.1:1 failed") == 1
    assert_secret(out, "s3cr3t")
    run(KILL_NOTES=str(tmp_path))
    assert_unharmed(10)


@pytest.mark.slow
def test_mlflow_hangs_midway_while_training_goes_on_and_a_second_driver_is_refused():
    fields = {"space": {}, "steps": 40_000, "seeds": 1}
    write_script("PacedWalk", checkpoint_seconds=0, **fields)
    Path("slow").touch()
    with MlflowServer() as server:
        # Importing cgpi_ray here may have silenced MLflow's links, which the commands must do for themselves.
        variables = {
            "MLFLOW_TRACKING_URI": server.uri.replace("//", "//alice:s3cr3t@"),
            "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "false",
        }
        driver = start("--cpus", "1", MLFLOW_HTTP_REQUEST_TIMEOUT="2", **variables)
        out = driver.stdout.readline()
        # It holds the lock once it prints its plan. Paused, it cannot finish before the second one has started.
        driver.send_signal(signal.SIGSTOP)
        second = start()
        refusal = second.communicate()[1]
        driver.send_signal(signal.SIGCONT)
        assert f"in use by process {driver.pid} on" in refusal
        assert second.returncode == 2

        wait_until(lambda: len(server.client.search_experiments()) == 2 and stored_steps())
        server.signal(signal.SIGSTOP)
        while f"MLflow at {server.uri} failed" not in out:
            out += next(driver.stdout)
        Path("slow").unlink()
        wait_until(lambda: stored_steps() == 40_000)
        server.signal(signal.SIGCONT)
        out += driver.stdout.read() + driver.communicate()[1]
        assert (driver.returncode, out.count(f"{server.uri} failed")) == (0, 1)
        out += subprocess.check_output(
            [Path(sys.executable).with_name("cgpi"), "sync", "study"],
            env=os.environ | variables,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert f"MLflow: {server.uri}/#/experiments" in out
        assert_secret(out, "alice:", "s3cr3t")
        assert_unharmed(3, server.uri, **fields)


def steps_left(study, agents, steps):
    """An agent is trained once its last measurement is stored, even if the checkpoint after it never was."""
    curves = Path(study).glob("runs/*/curve.json")
    trained = {path.parent for path in curves if str(steps) in json.loads(path.read_text())}
    resumable = [paths[-1] for run, paths in checkpoints(study).items() if run not in trained]
    return (agents - len(trained)) * steps - sum(int(path.stem.split("-")[1]) for path in resumable)


@pytest.mark.parametrize(("refused", "retrains"), [("weights-300", True), ("curve", True), ("checkpoint-300", False)])
def test_a_disk_that_fills_while_an_agent_is_stored(refused, retrains, monkeypatch):
    fields, write = {"space": {}, "seeds": 1}, Folder.write

    def write_until_full(folder, path, data):
        if path.name.startswith(refused):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(folder, path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Folder, "write", write_until_full)
        run_inline(**fields)
    expected, resumed = steps_left("study", 1, 300), run_inline(**fields)
    assert resumed.work[0] == expected
    assert (expected > 0) == retrains
    assert resumed.files == run_inline(**fields, out="straight").files


def test_a_full_disk_then_freed():
    Path("disk").mkdir()
    write_script(checkpoint_seconds=0, out="disk/study")
    script = f"""
        mount -t tmpfs -o size=20120k none disk || exit 77
        head -c 20000K /dev/zero > disk/ballast
        {sys.executable} sweep.py --cpus 2 2> full; echo $? >> full
        cp -r disk/study study
        rm disk/ballast
        {sys.executable} sweep.py --cpus 2 && mv study before && cp -r disk/study study
    """
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script], stdout=subprocess.PIPE, text=True
    )
    if not Path("full").exists():
        pytest.skip("needs a mount namespace")
    message, status = Path("full").read_text().splitlines()
    assert ("No space left on device" in message, status, done.returncode) == (True, "1", 0)
    assert 0 < work_of(done.stdout) == steps_left("before", 7, 300) < 7 * 300
    assert_unharmed(10)


@pytest.mark.soak
def test_kill_9_at_twenty_random_moments():
    fields, rng = {"steps": 40_000, "seeds": 3, "search": "halving"}, random.Random(0)
    write_script("PacedWalk", checkpoint_seconds=0, **fields)
    Path("slow").touch()
    for kill in range(20):
        before, driver = stored_steps(), start("--cpus", "2")
        if kill % 2:  # every other kill comes during training, however slowly this machine starts
            wait_until(lambda before=before: stored_steps() > before)
        time.sleep(rng.uniform(0, 8))
        assert end(driver, kill_9) == (-9, "")
        assert stored_steps() >= before
    Path("slow").unlink()
    # Two configurations have one cut, at half the budget. The loser's two seeds stop there, and five agents go on.
    left = 2 * 20_000 + (2 + 3) * 40_000 - stored_steps()
    assert work_of(run("--cpus", "2")) == left
    assert_unharmed(10, **fields)

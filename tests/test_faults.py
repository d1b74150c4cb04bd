"""Faults on one machine, with the real Ray and MLflow. Those that need several are in test_cluster.py."""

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

pytestmark = pytest.mark.usefixtures("own_ray")


def assert_unharmed(runs, uri=None, **fields):
    scores = Path("study/scores.csv").read_bytes().replace(b"FragileWalk", b"Walk")
    assert scores == run_inline(out="inline", **fields).files["scores.csv"]
    client, logged = mlflow_runs(uri)
    assert [each.info.status for each in logged] == ["FINISHED"] * runs
    points = [
        point.step for each in logged for point in client.get_metric_history(each.info.run_id, "curve/source_return")
    ]
    assert sorted(points) == sorted(Study("study").curves["steps"])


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
    fields = {"space": {}, "steps": 160_000, "seeds": 1}
    write_script(checkpoint_seconds=0, **fields)
    interrupted = 130, "Interrupted. Run the same command to continue.\n"
    for stop, ending in ((lambda pid: os.killpg(pid, signal.SIGINT), interrupted), (kill_9, (-9, ""))):
        before, driver = stored_steps(), start("--cpus", "2")
        wait_until(lambda before=before: stored_steps() > before)
        assert end(driver, stop) == ending
    (*_, older, newest), *_ = checkpoints().values()
    newest.write_bytes(newest.read_bytes()[:-1])
    assert work_of(run("--cpus", "1")) == 160_000 - int(older.stem.split("-")[1])
    assert_unharmed(3, **fields)


def test_killed_workers_are_replaced_and_mlflow_is_down_at_the_start(tmp_path):
    write_script("FragileWalk", checkpoint_seconds=0)
    for victim in ("trainer", "evaluator"):
        Path(victim).touch()
    out = run("--cpus", "2", KILL_NOTES=str(tmp_path), MLFLOW_TRACKING_URI="http://user:s3cr3t@127.0.0.1:1")
    assert not Path("trainer").exists()
    assert not Path("evaluator").exists()
    assert work_of(out) == 7 * 300
    assert out.count("MLflow at http://127.0.0.1:1 failed") == 1
    assert "s3cr3t" not in out
    assert not [path for path in Path("study").rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]
    run(KILL_NOTES=str(tmp_path))
    assert_unharmed(10)


def test_mlflow_hangs_midway_while_training_goes_on_and_a_second_driver_is_refused():
    fields = {"space": {}, "steps": 150_000, "seeds": 1}
    write_script(checkpoint_seconds=0, **fields)
    with MlflowServer() as server:
        driver = start("--cpus", "1", MLFLOW_TRACKING_URI=server.uri, MLFLOW_HTTP_REQUEST_TIMEOUT="2")
        wait_until(lambda: len(server.client.search_experiments()) == 2 and stored_steps())
        server.signal(signal.SIGSTOP)
        second = start()
        assert f"in use by process {driver.pid} on" in second.communicate()[1]
        assert second.returncode == 2
        assert "failed" in next(line for line in driver.stdout if "MLflow" in line)
        wait_until(lambda: stored_steps() == 150_000)
        server.signal(signal.SIGCONT)
        out, _ = driver.communicate()
        assert driver.returncode == 0
        assert "failed" not in out
        subprocess.run(
            [Path(sys.executable).with_name("cgpi"), "sync", "study"],
            env=os.environ | {"MLFLOW_TRACKING_URI": server.uri},
            check=True,
        )
        assert_unharmed(3, server.uri, **fields)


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
    assert 0 < work_of(done.stdout) == 7 * 300 - stored_steps("before") < 7 * 300
    assert_unharmed(10)


@pytest.mark.soak
def test_kill_9_at_twenty_random_moments():
    fields, rng = {"steps": 700_000, "seeds": 3, "search": "halving"}, random.Random(0)
    write_script(checkpoint_seconds=0, **fields)
    for _ in range(20):
        before, driver = stored_steps(), start("--cpus", "2")
        time.sleep(rng.uniform(0, 12))
        assert end(driver, kill_9) == (-9, "")
        assert stored_steps() >= before
    before = stored_steps()
    assert before
    assert work_of(run("--cpus", "2")) == 2 * (700_000 // 3) + 5 * 700_000 - before
    assert_unharmed(10, **fields)

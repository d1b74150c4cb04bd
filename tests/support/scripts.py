"""Runs sweep scripts as a user would, each test with a home and a Ray folder of its own."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from inline import SMALL
from mlflow import MlflowClient

ROOT = Path(__file__).parents[2]
TIMEOUT = 240


def write_script(env="Walk", **fields):
    """The counterpart of `inline.small_sweep`, with the environment in a file beside the script."""
    shutil.copy(ROOT / "tests/support/toys.py", "toys.py")
    fields = {
        "name": "test",
        "space": {"lr": [1e-3, 1e-2]},
        "steps": 300,
        "seeds": 3,
        "episodes": 2,
        "out": "study",
    } | fields
    fields["space"] = SMALL | fields["space"]
    Path("sweep.py").write_text(f"import cgpi_ray, toys\ncgpi_ray.Sweep(env=toys.{env}, **{fields!r}).main()\n")


def _heed_ctrl_c():
    """A shell makes its background jobs, and so their children, ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(*flags, script="sweep.py", **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, script, *flags],
        env=os.environ | variables,
        start_new_session=True,
        preexec_fn=_heed_ctrl_c,
        **pipes,
    )


def run(*flags, **options):
    with start(*flags, **options) as process:
        try:
            out, err = process.communicate(timeout=TIMEOUT)
        finally:
            process.kill()
    assert (process.returncode, err) == (0, ""), out + err
    return out


def work_of(out):
    """The training steps that a command reports."""
    return int(re.search(r"Finished in .*: ([\d,]+) training steps", out)[1].replace(",", ""))


def checkpoints(study="study"):
    """Each run's, oldest first."""
    runs = {}
    for path in sorted(Path(study).glob("runs/*/checkpoint-*"), key=lambda path: int(path.stem.split("-")[1])):
        runs.setdefault(path.parent, []).append(path)
    return runs


def stored_steps(study="study"):
    return sum(int(paths[-1].stem.split("-")[1]) for paths in checkpoints(study).values())


def wait_until(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def mlflow_runs(uri=None):
    """The client and every run of the one experiment that the test made."""
    client = MlflowClient(uri or f"sqlite:///{Path('mlflow.db').absolute()}")
    (experiment,) = (each for each in client.search_experiments() if each.name != "Default")
    return client, list(client.search_runs([experiment.experiment_id]))


class MlflowServer:
    """A plain `mlflow ui` in the current folder, on a free loopback port."""

    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-m", "mlflow", "ui", "--port", str(port), "--workers", "1"]
        lean = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.process = subprocess.Popen(
            command, env=lean, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self.uri = f"http://127.0.0.1:{port}"
        self.client = MlflowClient(self.uri)

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listening)
        return self

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def __exit__(self, *_):
        self.signal(signal.SIGKILL)
        self.process.wait()


def cgpi(*words, status=0, **options):
    done = subprocess.run([Path(sys.executable).with_name("cgpi"), *words], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr

import json
import os
import shutil
import subprocess
import sys

import pytest
from scripts import ROOT, TIMEOUT

NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
AVAILABLE = shutil.which("unshare") and shutil.which("ip") and subprocess.run([*NAMESPACES, "true"]).returncode == 0

pytestmark = [
    pytest.mark.skipif(not AVAILABLE, reason="needs Linux user namespaces and `ip`"),
    pytest.mark.usefixtures("own_ray"),
]


def watched(*arguments):
    # A bare environment: MLflow sends nothing when it sees CI or pytest, and that must not be why this passes.
    variables = {name: os.environ[name] for name in ("PATH", "HOME", "RAY_TMPDIR")}
    command = [*NAMESPACES, sys.executable, ROOT / "tests/support/watch_network.py", sys.executable, *arguments]
    return json.loads(subprocess.check_output(command, env=variables, timeout=TIMEOUT))


def test_the_watcher_sees_what_it_looks_for():
    program = """
import socket, time
server = socket.create_server(("0.0.0.0", 0))
socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("10.77.0.2", 9))
time.sleep(1)
"""
    assert watched("-c", program) == {"status": 0, "listening": ["0.0.0.0"], "sent": [["10.77.0.2", 9]]}


@pytest.mark.parametrize("first", ["pass", pytest.param("import ray.tune", marks=pytest.mark.slow)])
def test_a_default_run_listens_on_loopback_and_sends_nothing(first):
    program = f"{first}; import runpy; runpy.run_path({str(ROOT / 'sweeps/reacher_hparams.py')!r}, run_name='__main__')"
    seen = watched("-c", program, "--steps=2100", "--seeds=1", "--tuning-seeds=1", "--targets=cube:1")
    assert (seen["status"], seen["sent"]) == (0, [])
    assert {"127.0.0.1"} <= set(seen["listening"]) <= {"127.0.0.1", "::1"}

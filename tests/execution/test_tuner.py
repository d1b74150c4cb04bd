"""What the real Tune does with the driver's own errors."""

from pathlib import Path

import pytest
from scripts import run

SCRIPT = """
import os, ray
from types import SimpleNamespace
from cgpi_ray.errors import MisbehaviourError, SweepError
from cgpi_ray.execution.cluster.session import ray_session
from cgpi_ray.execution.tuner import run_trials

def fail(*arguments):
    raise error

class Fatal:
    @property
    def label(self):
        os._exit(1)

# With no bundle to install, the first job reports a crash at once. The second ends its worker.
reports, dies = SimpleNamespace(label="a job"), Fatal()
cases = [("next_job", None, SweepError("a")), ("receive", reports, MisbehaviourError("b"))]
cases += [("receive", reports, OSError(28, "c")), ("trial_died", dies, SweepError("d"))]
with ray_session(None, 1):
    for method, job, error in cases:
        jobs = iter([job])
        allocator = SimpleNamespace(**{"next_job": lambda trial_id: next(jobs, None), method: fail})
        try:
            run_trials(SimpleNamespace(training_is_over=False), allocator, ray.put(None), {"CPU": 1})
        except Exception as raised:
            print(raised is error or repr(raised))
"""


@pytest.mark.slow
@pytest.mark.usefixtures("own_ray")
def test_errors_come_out_as_themselves_and_tune_leaves_no_trace():
    Path("sweep.py").write_text(SCRIPT)
    assert run().splitlines().count("True") == 4
    assert not (Path.home() / "ray_results").exists()

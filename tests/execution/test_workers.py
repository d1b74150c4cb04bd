"""What reaches the workers of the real Ray, and what comes back when one hangs."""

import re
import signal
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from inline import SMALL, run_inline, small_sweep
from scripts import start

from cgpi_ray import Study
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.experiment.launch.config import LaunchConfig

SCRIPT = f"""
import os, time, pathlib, cgpi_ray.execution.cluster.stalls, script
cgpi_ray.execution.cluster.stalls.STALL_SECONDS = 3
script.lab.rewards.OPTIONS.by_name = script.Base.inherited = 50.0
script.Rules.static = staticmethod(lambda: 7.0)

class Stuck(script.Long):
    def reset(self, *, seed=None, options=None):
        if seed >= 2**20 and pathlib.Path("hang").exists():
            print("the simulator is lost", flush=True)
            while pathlib.Path("hang").exists(): time.sleep(0.1)
        return super().reset(seed=seed)

env = cgpi_ray.Env(Stuck, **script.ENV.arguments)
fields = dict(space={SMALL}, steps=110, seeds=2, episodes=1, targets="1,1", methods=[script.mine])
if __name__ == "__main__":
    cgpi_ray.Sweep(name="test", env=env, out="study", **fields).main()
"""


@pytest.mark.usefixtures("own_ray", "ready_mlflow")
def test_workers_get_the_drivers_values_and_a_stall_is_named(project):
    Path("sweep.py").write_text(SCRIPT)
    Path("hang").touch()
    with start("--cpus", "1") as driver:
        try:
            # On a busy machine, its start may count as a stall first.
            line = next(line for line in driver.stdout if line.startswith("Stalled") and "simulator" in line)
            assert re.match(
                r"Stalled: the training of Stuck .* seed 0 has made no step for \d+ s, in your script:\d+ in reset",
                line,
            )
            assert "the simulator is lost" in Path(re.search(r"output is in (\S+)", line)[1]).read_text()
            project.set("method_helper", 2.0)
            Path("hang").unlink()
            assert (driver.communicate()[1], driver.returncode) == ("", 0)
        finally:
            driver.send_signal(signal.SIGINT)

    project.set("method_helper", 1.0)
    project.load()
    exec(SCRIPT.replace("= 3", "+= 0"), script := {"__name__": "sweep"})
    expected = run_inline(env=script["env"], **script["fields"], out="inline").results.scores
    assert Study("study").scores["episode_return"].tolist() == expected["episode_return"].tolist()
    (record,) = (path.read_text() for path in Path("study/identities").iterdir() if '"env"' in path.read_text())
    assert all(f'"{name}"' in record for name in ("plugin.py", "data/late.txt"))


def test_a_job_carries_none_of_the_bundle():
    Path("data.bin").write_bytes(np.random.default_rng(0).bytes(1_000_000))
    launch = LaunchConfig.checked(vars(small_sweep(files=["data.bin"])), "custom")
    queue = WorkQueue(launch.folder, launch.request, launch.identities)
    assert (
        len(cloudpickle.dumps(queue.job(queue.to_train[0], 20)))
        < 10_000
        < 10**6
        < len(cloudpickle.dumps(launch.bundle))
    )

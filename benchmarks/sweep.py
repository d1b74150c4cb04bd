"""Whole sweep scripts: what they cost beyond training and evaluation, how that scales, and how well it is foreseen."""

import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from timing import header, row

SWEEPS = Path(__file__).parents[1] / "sweeps"
REACHER = SWEEPS / "reacher_hparams.py"
LAPTOP_SCRIPTS = "constrained_training.py", "reacher_hparams.py", "scavenger_hparams.py"


class Cost(NamedTuple):
    wall: float
    work: float
    """Core-seconds of training and evaluation."""
    driver_seconds: float
    driver_bytes: int
    worker_bytes: int
    output: str


def measure(folder, *arguments):
    with tempfile.TemporaryFile("w+") as log:
        start, cpu, driver, worker = time.perf_counter(), 0, 0, 0
        with psutil.Popen([sys.executable, *arguments], cwd=folder, stdout=log) as sweep:
            while sweep.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    cpu, driver = sum(sweep.cpu_times()[:2]), max(driver, sweep.memory_info().rss)
                    worker = max([worker, *(child.memory_info().rss for child in sweep.children(recursive=True))])
                time.sleep(0.25)
        assert sweep.returncode == 0
        log.seek(0)
        wall, output = time.perf_counter() - start, log.read()
    work = re.findall(r"(?:steps|evaluations) in ([\d.,]+)", output)
    return Cost(wall, sum(float(part.replace(",", "")) for part in work), cpu, driver, worker, output)


def fresh(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return measure(folder, *arguments)


def declared(**fields):
    return "-c", f"import cgpi_ray; cgpi_ray.Sweep(name='benchmark', **{fields!r}).main()"


def overhead():
    short = ["--steps=300", "--set", "replay_size=128", "--tuning-seeds=24", "--seeds=4", "--targets=cube:1"]
    cases = [
        ("100 short Reacher trials", 100, 1, [REACHER, *short]),
        ("100 short Reacher trials", 100, 2, [REACHER, *short]),
        ("8 Reacher trials of 250k steps", 8, 2, [REACHER, "--steps=250k", "--tuning-seeds=1"]),
        ("2 Scavenger trials, d = 10, 1,024 targets", 2, 2, declared(env="scavenger-10", steps=2000, seeds=2)),
    ]
    header("sweep", "cores", "wall", "training and evaluation", "other core time a trial", "driver", "largest worker")
    for name, trials, cores, arguments in cases:
        cost = fresh(*arguments, f"--cpus={cores}")
        spent = f"{cost.work / (cost.wall * cores):.0%}", f"{(cost.wall * cores - cost.work) / trials:.2f} s"
        row(
            name,
            cores,
            f"{cost.wall:.0f} s",
            *spent,
            f"{cost.driver_seconds:.0f} s",
            f"{cost.worker_bytes / 1e6:.0f} MB",
        )


def scale():
    header("trials of 20 steps", "wall", "driver time a trial", "driver's peak memory", "running it again")
    for trials in (200, 2000):
        space = {"lr": [1e-5 * (1 + index) for index in range(trials // 4 - 1)], "replay_size": 8, "hidden": 16}
        sweep = declared(env="scavenger-2", space=space, steps=20, tuning_seeds=4, seeds=4, episodes=2, cpus=2)
        with tempfile.TemporaryDirectory() as folder:
            cost, again = measure(folder, *sweep), measure(folder, *sweep)
        row(
            f"{trials:,}",
            f"{cost.wall:.0f} s",
            f"{1000 * cost.driver_seconds / trials:.0f} ms",
            f"{cost.driver_bytes / 1e6:.0f} MB",
            f"{again.wall:.1f} s",
        )


def driver():
    """Each trial reports once a second, here with a checkpoint every time. The driver's idle polling counts too."""
    short, long = (
        fresh(*declared(env="reacher", steps=steps, seeds=2, episodes=1, targets="cube:1", checkpoint_seconds=0))
        for steps in (40_000, 200_000)
    )
    cost = (long.driver_seconds - short.driver_seconds) / (long.work - short.work)
    header("driver time for a result with a Reacher checkpoint", "cores fed at one result in 20 s")
    row(f"{1000 * cost:.0f} ms", f"{20 / cost:,.0f}")


def scripts():
    header("script, with no flags", "dry run's estimate", "real time", "estimated disk", "real disk")
    for script in [SWEEPS / name for name in LAPTOP_SCRIPTS]:
        with tempfile.TemporaryDirectory() as folder:
            time_text, disk = re.search(
                r"Estimated time: (.*?) on .* and (.*) of disk", measure(folder, script, "--dry-run").output
            ).groups()
            wall = measure(folder, script).wall
            used = sum(path.stat().st_size for path in Path(folder, "results").rglob("*") if path.is_file())
        row(script.name, time_text, f"{wall:.0f} s", disk, f"{used / 1e6:.0f} MB")

"""What a whole sweep script costs beyond training and evaluation, and its largest worker's memory."""

import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from timing import header, row

SCRIPT = Path(__file__).parents[1] / "sweeps/reacher_hparams.py"
SHORT = ["--steps=300", "--set", "replay_size=128", "--tuning-seeds=24", "--seeds=4", "--targets=cube:1"]
WIDE = "import cgpi_ray; cgpi_ray.Sweep(name='wide', env='scavenger-10', steps=2000, seeds=2).main()"
CASES = [
    ("100 short Reacher trials", 100, 1, [SCRIPT, *SHORT]),
    ("100 short Reacher trials", 100, 2, [SCRIPT, *SHORT]),
    ("2 Scavenger agents, d = 10, 1,024 targets", 2, 2, ["-c", WIDE]),
]


def measure(arguments):
    """Wall seconds from launch to exit, core-seconds of real work, and the peak resident bytes of any Ray process."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        with psutil.Popen([sys.executable, *arguments], cwd=folder, stdout=log) as sweep:
            while sweep.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max([peak, *(child.memory_info().rss for child in sweep.children(recursive=True))])
                time.sleep(0.25)
        wall = time.perf_counter() - start
        log.seek(0)
        work = re.search(r"in ([\d.,]+) core-seconds, .* in ([\d.,]+)", log.read()).groups()
    return wall, sum(float(part.replace(",", "")) for part in work), peak


def main():
    header("sweep", "cores", "wall", "other core time a trial", "largest worker")
    for name, trials, cores, arguments in CASES:
        wall, work, peak = measure([*arguments, f"--cpus={cores}"])
        row(name, cores, f"{wall:.0f} s", f"{(wall * cores - work) / trials:.2f} s", f"{peak / 1e6:.0f} MB")

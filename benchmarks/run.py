"""Prints the tables of docs/speed.md. Name some of the parts to run only those."""

import sys

import bounds
import checks
import evaluation
import peer
import pixels
import psutil
import reporting
import sweep
import torch
import training

ONE_CORE = {
    "training": training.main,
    "peer": peer.main,
    "pixels": pixels.updates,
    "evaluation": evaluation.main,
    "bounds": bounds.main,
    "reporting": reporting.main,
    "steps": checks.steps,
}
PARTS = ONE_CORE | {
    "buffer": pixels.buffer,
    "overhead": sweep.overhead,
    "scale": sweep.scale,
    "driver": sweep.driver,
    "scripts": sweep.scripts,
    "identity": checks.identity,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    process = psutil.Process()
    cores = process.cpu_affinity()
    for part in sys.argv[1:] or PARTS:
        if part not in PARTS:
            sys.exit(f"unknown part {part!r}; choose from {', '.join(PARTS)}")
        process.cpu_affinity(cores[-1:] if part in ONE_CORE else cores)
        PARTS[part]()

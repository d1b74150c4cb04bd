"""Prints the tables of docs/speed.md. Name some of the parts to run only those."""

import importlib
import os
import sys

import torch

PARTS = ("training", "evaluation", "bounds", "reporting", "sweep")

if __name__ == "__main__":
    torch.set_num_threads(1)
    for part in sys.argv[1:] or PARTS:
        if part not in PARTS:
            sys.exit(f"unknown part {part!r}; choose from {', '.join(PARTS)}")
        pinned = part != "sweep" and hasattr(os, "sched_setaffinity")
        if pinned:
            cores = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {max(cores)})
        importlib.import_module(part).main()
        if pinned:
            os.sched_setaffinity(0, cores)

"""Starts and stops one cluster's Ray on a node: `python -m cgpi_ray.cluster.node stop`, or `... ray start ...`.

`ray stop` ends every Ray on the machine by name. Here the cluster's processes carry a mark, and only they are ended.
"""

import os
import sys
from contextlib import suppress

import psutil

CLUSTER_NAME = "CGPI_CLUSTER"
_MARK = "CGPI_RAY_NODE_OF"

_SETTINGS = {
    # Without this, Ray's process titles overwrite the environment, and the mark with it.
    "SPT_NOENV": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray posts one report even so. This is not a URL, so no socket is opened.
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
}


def _marked(cluster: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == cluster and process.pid != os.getpid():
                found.append(process)
    return found


def stop(cluster: str) -> None:
    """Kills the cluster's processes on this machine. Given time to shut down, a raylet could start more workers."""
    while processes := _marked(cluster):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=1)


def main(command: list[str]) -> None:
    cluster = os.environ.get(CLUSTER_NAME, "cgpi")
    stop(cluster)
    if command == ["stop"]:
        from cgpi_ray.execution.cluster import ray_internals  # loads Ray, which starting a node does not need

        # Left behind, the address would send every later ray.init() to a cluster that is gone.
        if ray_internals.recorded_address() not in ray_internals.running_addresses():
            ray_internals.forget_recorded_address()
    else:
        os.execvpe(command[0], command, os.environ | _SETTINGS | {_MARK: cluster})


if __name__ == "__main__":
    main(sys.argv[1:])

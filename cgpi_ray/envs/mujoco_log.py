"""MuJoCo appends its warnings to MUJOCO_LOG.TXT in the current folder, unless they are given somewhere else to go."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LOG = Path("MUJOCO_LOG.TXT")


@contextmanager
def redirecting_mujoco_warnings() -> Iterator[None]:
    """For making an environment. From then on, they go to the logger `mujoco`."""
    may_leave_log = not _redirect() and not _LOG.exists()
    yield
    if _redirect() and may_leave_log:  # the environment loaded MuJoCo itself, which has printed them too
        _LOG.unlink(missing_ok=True)


def _redirect() -> bool:
    """Whether MuJoCo is loaded."""
    if (mujoco := sys.modules.get("mujoco")) and not mujoco.get_mju_user_warning():
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)
    return bool(mujoco)

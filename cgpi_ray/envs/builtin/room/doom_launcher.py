"""Becomes ViZDoom's engine, tied to its parent. Run as a script: PARENT_PID FOLDER ENGINE [ARGUMENT ...]."""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def _become_engine(parent: str, folder: str, *command: str) -> None:
    if sys.platform == "linux":
        # The signal comes when the forking thread ends. That is ViZDoom's own, which waits for the engine.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != int(parent):
        sys.exit(1)
    # Ctrl-C is the parent's to handle, and so are the parent's sockets.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    os.chdir(folder)  # the engine makes `_vizdoom/` wherever it runs
    os.execv(command[0], command)


if __name__ == "__main__":
    _become_engine(*sys.argv[1:])

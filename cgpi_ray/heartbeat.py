"""A count of environment steps in this process, by which a stalled worker is told from a slow one."""

from types import SimpleNamespace

HEARTBEAT = SimpleNamespace(steps=0)

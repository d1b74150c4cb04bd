"""What a worker's error says about who is at fault."""

import re
import socket
import traceback
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from cgpi_ray.errors import MisbehaviourError, described
from cgpi_ray.experiment.launch.bundle import UnfitWorkerError

_OF_THE_CODE = ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
_OF_A_RESOURCE = re.compile(r"memory|alloc|cuda|cublas|cudnn|resource|thread|timed? ?out|space left", re.IGNORECASE)


class Fault(Enum):
    CONFIGURATION = auto()
    """Any machine would fail in the same way, so the configuration is ranked last."""
    UNKNOWN = auto()
    """Perhaps a busy machine, or a simulator's. Ranking the configuration by that could change the winner."""
    WORKER = auto()
    """It lacks something, or has other code."""
    MISUSE = auto()
    """The user's environment or method broke a rule, so the sweep stops at once."""


@dataclass(frozen=True)
class Crash:
    cause: str
    fault: Fault = Fault.UNKNOWN

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, UnfitWorkerError):
            return cls(f"on {socket.gethostname()}, {error}", Fault.WORKER)
        if isinstance(error, MisbehaviourError):
            return cls(str(error), Fault.MISUSE)
        return cls(described(error), Fault.CONFIGURATION if _would_recur(error) else Fault.UNKNOWN)


def _would_recur(error: BaseException | None) -> bool:
    """Whether it, and each error behind it, is a mistake in a network's or a method's own arithmetic."""
    if error is None:
        return True
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    return (
        isinstance(error, _OF_THE_CODE)
        and not isinstance(error, MemoryError)
        and not _OF_A_RESOURCE.search(f"{type(error).__name__} {error}")
        and not any(module.startswith(("cgpi_ray.envs.", "ray.")) for module in modules)
        and _would_recur(error.__cause__ or error.__context__)
    )

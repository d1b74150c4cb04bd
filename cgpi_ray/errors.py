"""Errors that a user can fix, worded in one line."""

import inspect
import traceback
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from cgpi_ray.credentials import without_logins


class UsageError(ValueError):
    """Bad input. Scripts print the message without a traceback."""


class MisbehaviourError(UsageError):
    """The user's environment or method broke a rule while it ran. No configuration is to blame."""


class SweepError(RuntimeError):
    """The sweep cannot give a result. All finished work is kept."""


class NoRoomError(UsageError, MemoryError):
    """Too little memory is free just now."""


class DivergedError(ArithmeticError):
    """Training reached NaN or infinity. It would again, so it is not worth retrying."""

    def __init__(self, step: int) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return (
            f"training diverged at step {self.step:,}: the loss is not finite (lower lr, or scale φ and observations)"
        )


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    known = list(known)
    close = get_close_matches(str(name), known, n=1)
    hint = f"did you mean {close[0]!r}? Choose" if close else "choose"
    return UsageError(f"unknown {kind} {name!r}; {hint} from {', '.join(known)}")


def require_accepted(
    kind: str, code: Callable[..., Any], names: Collection[str], *, skip: int = 0, also: Iterable[str] = ()
) -> None:
    """That `code` has a keyword for each name, after its first `skip` parameters. The error `also` suggests others."""
    parameters = list(inspect.signature(code).parameters.values()) if names else []
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
        known = [*(parameter.name for parameter in parameters[skip:]), *also]
        for name in names:
            if name not in known:
                raise unknown(f"{kind} setting", name, known) if known else UsageError(f"the {kind} has no settings")


def described(error: BaseException) -> str:
    """An error in one line, with where it was raised."""
    text = without_logins(" ".join(str(error).split()))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {text[:300]} ({place_of(frame)})"


def place_of(frame: traceback.FrameSummary) -> str:
    """The script's own functions lose their file's name on the way to a worker."""
    return f"{'your script' if frame.filename == '<dynamic-code>' else Path(frame.filename).name}:{frame.lineno}"

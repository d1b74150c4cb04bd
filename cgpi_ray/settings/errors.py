"""Errors that a user can fix, worded in one line."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


class UsageError(ValueError):
    """Bad input. Scripts print the message without a traceback."""


class SweepError(RuntimeError):
    """The sweep cannot give a result. All finished work is kept."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    known = list(known)
    close = get_close_matches(str(name), known, n=1)
    hint = f"did you mean {close[0]!r}? Choose" if close else "choose"
    return UsageError(f"unknown {kind} {name!r}; {hint} from {', '.join(known)}")


class Settings(BaseModel):
    """An immutable record whose `checked` constructor names the first bad value."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name, reason = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
            raise UsageError(f"bad value {values.get(name)!r} for {name}: {reason[0].lower()}{reason[1:]}") from None

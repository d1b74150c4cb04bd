"""Numbers as people type and read them."""

from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_SUFFIXES = {"k": "e3", "m": "e6"}


def _typed_count(value: Any) -> Any:
    """Lets 50000, 50_000, 5e4 and 50k mean the same."""
    if isinstance(value, bool):
        raise ValueError("input should be a whole number")
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    try:
        return float(Decimal(text[:-1] + _SUFFIXES[text[-1]] if text[-1:] in _SUFFIXES else text))
    except InvalidOperation:
        raise ValueError("input should be a whole number, such as 50000 or 50k") from None


Whole = Annotated[int, BeforeValidator(_typed_count)]
Count = Annotated[Whole, Field(ge=1)]


def written(value: float | tuple[int, ...]) -> str:
    """The shortest exact spelling, as `--set` reads it: 1e-4, 0.1, 32, 128x256."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if isinstance(value, float) and 0 < value < 0.01:
        return f"{Decimal(repr(value)):e}"
    return repr(value).removesuffix(".0")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

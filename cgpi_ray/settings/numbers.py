"""Numbers as people type and read them."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
"""The words that are read as values, in any case."""

_SUFFIXES = {"k": "e3", "m": "e6"}
_MINUS_SIGNS = str.maketrans("−–", "--")
_EXACT_INTEGERS = 2**53


def parse_number(text: str) -> int | float | None:
    """The number that `text` spells, if any. 1000, 1_000, 01000, 1e3 and 1k are one integer, and 1000.0 is a float."""
    text = text.strip().lower().translate(_MINUS_SIGNS)
    if text[-1:] in _SUFFIXES:
        text = text[:-1] + _SUFFIXES[text[-1]]
    for base in (10, 0):
        with suppress(ValueError):
            return int(text, base)
    try:
        number = float(text)
    except ValueError:
        return None
    return int(number) if "e" in text and number.is_integer() and abs(number) < _EXACT_INTEGERS else number


def _typed_count(value: Any) -> Any:
    """Lets 50000, 50_000, 5e4 and 50k mean the same."""
    if isinstance(value, bool):
        raise ValueError("input should be a whole number")
    if isinstance(value, str) and (value := parse_number(value)) is None:
        raise ValueError("input should be a whole number, such as 50000 or 50k")
    return value


Whole = Annotated[int, BeforeValidator(_typed_count)]
Count = Annotated[Whole, Field(ge=1)]


def format_value(value: Any) -> str:
    """The shortest exact spelling, as `--set` reads it: 1e-4, 0.1, 32, 128x256."""
    if isinstance(value, tuple):
        return (
            "x".join(f"({format_value(item)})" if isinstance(item, tuple) else format_value(item) for item in value)
            or "()"
        )
    if isinstance(value, str):
        return value if re.fullmatch(r"[^\W\d][\w.-]*", value) and value.lower() not in CONSTANTS else repr(value)
    if isinstance(value, float) and 0 < value < 0.01:
        return f"{Decimal(repr(value)):e}"
    return repr(value).removesuffix(".0")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

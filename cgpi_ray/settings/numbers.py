"""Numbers as people type and read them."""

import ast
import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_SUFFIXES = {"k": "e3", "m": "e6"}
_WORDS = {spelling: word for word in (True, False, None) for spelling in (str(word), str(word).lower())}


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


def written(value: Any) -> str:
    """The shortest exact spelling, as `--set` reads it: 1e-4, 0.1, 32, 128x256."""
    if isinstance(value, tuple):
        return "x".join(f"({written(item)})" if isinstance(item, tuple) else written(item) for item in value) or "()"
    if isinstance(value, str):
        return value if re.fullmatch(r"[^\W\d][\w.-]*", value) and value not in _WORDS else repr(value)
    if isinstance(value, float) and 0 < value < 0.01:
        return f"{Decimal(repr(value)):e}"
    return repr(value).removesuffix(".0")


def typed(text: str) -> Any:
    """The inverse of `written`, for a setting whose type is not known."""
    if re.fullmatch(r"\d+(x\d+)+", text):
        return tuple(map(int, text.split("x")))
    try:
        return _WORDS[text] if text in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

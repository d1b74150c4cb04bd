"""Parses values of unknown type from the command line: numbers, booleans, None, text and tuples."""

import ast
import re
from itertools import pairwise
from typing import Any

from cgpi_ray.errors import UsageError
from cgpi_ray.settings.numbers import CONSTANTS, parse_number

WORD_BREAK = "\0"
"""Marks where the shell split the input. No argument can hold it."""

# A quote opens text only at the start of a word, so that an apostrophe needs no escape.
_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\u201c[^\u201d]*\u201d|\u2018[^\u2019]*\u2019)"""
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_MAX_DEPTH = 16


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """The non-empty parts between the matches of the pattern `separator` that are in no bracket or quotes."""
    parts, closers = [""], list[str]()
    for token in re.finditer(f"{_QUOTED}|(?P<separator>{separator})|.", text, re.DOTALL):
        if token["separator"] and not closers:
            parts.append("")
            continue
        parts[-1] += token[0]
        if token[0] in _BRACKETS:
            closers.append(_BRACKETS[token[0]])
        elif token[0] in _BRACKETS.values() and (not closers or closers.pop() != token[0]):
            raise UsageError(f"{_spaced(text)} has an unmatched {token[0]}; put it in quotes if it is text")
        if len(closers) > _MAX_DEPTH:
            raise UsageError(f"brackets may nest at most {_MAX_DEPTH} deep")
    if closers:
        raise UsageError(f"{_spaced(text)} lacks a closing {closers[-1]}; put it in quotes if it is text")
    return [part for part in parts if _spaced(part)]


def split_list(text: str, separator: str = ",") -> list[str]:
    """The items of a list that is separated by commas."""
    items = list(map(_spaced, split_outside_brackets(text, separator)))
    for first, second in pairwise(items):
        if re.fullmatch(r"-?[1-9]\d{0,2},0\d\d", f"{first},{second}"):
            raise _ambiguous(
                f"{first},{second}", f"{first}{second} for one number", f"{first},{int(second)} for two numbers"
            )
    return items


def bracketed_items(text: str) -> list[str] | None:
    """The items of `(a, b)`, `[a, b]` or `[1 2]`. None for anything else."""
    if text[:1] + text[-1:] not in ("()", "[]"):
        return None
    if len(split_outside_brackets(text, r"(?<=[)\]])[^(\[]")) > 1:  # as in (1,2)x(3,4)
        return None
    items = split_list(text[1:-1])
    return [word for item in items for word in _numbers_in(item, r"\s+") or [item]]


def parse_value(text: str) -> Any:
    """The value that `text` spells. Lists become tuples, and anything that spells no other value is text."""
    text = text.strip()
    if re.fullmatch(_QUOTED, text, re.DOTALL):
        return _unquoted(text)
    if (items := bracketed_items(text)) is not None:
        if len(items) == 1 and text[0] == "(" and not text[:-1].rstrip().endswith(","):
            raise _ambiguous(text, f"{items[0]} for the value itself", f"[{items[0]}] for a tuple that holds it")
        return tuple(map(parse_value, items))
    if text.lower() in CONSTANTS:
        return CONSTANTS[text.lower()]
    if sizes := _numbers_in(text, "[xX×]"):
        return tuple(map(parse_number, sizes))
    if (number := parse_number(text)) is not None:
        return number
    _require_plain_text(text)
    return text


def _require_plain_text(text: str) -> None:
    """Refuses text that was probably meant as something else, since any text would pass for true."""
    as_text = f'"{text!r}" for the text'
    if text.lower() in _SWITCHES:
        raise _ambiguous(text, f"{_SWITCHES[text.lower()]} for the boolean", as_text)
    if numbers := _numbers_in(text, r"[\s;]+"):
        raise _ambiguous(text, f"{','.join(numbers)} for several values", f"[{','.join(numbers)}] for a tuple")
    if re.fullmatch(r"-?\d+/[1-9]\d*", text):
        numerator, denominator = map(float, text.split("/"))
        raise _ambiguous(text, f"{numerator / denominator} for the number", as_text)
    if text.startswith((*_BRACKETS, "'", '"')):
        raise UsageError(f"cannot read {text}: write a tuple as [1,[2,3]], and {as_text}")


def _numbers_in(text: str, separator: str) -> list[str]:
    """The parts of `text`, if there are several and all are numbers."""
    parts = re.split(separator, text)
    return parts if len(parts) > 1 and None not in map(parse_number, parts) else []


def _unquoted(text: str) -> str:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):  # typographic quotes, or a backslash that is no escape
        return text[1:-1]


def _spaced(text: str) -> str:
    return text.replace(WORD_BREAK, " ").strip()


def _ambiguous(text: str, first: str, second: str) -> UsageError:
    return UsageError(f"{text} is ambiguous: write {first}, or {second}")

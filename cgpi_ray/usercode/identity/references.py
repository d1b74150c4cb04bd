"""What a function's code refers to: global names with their attributes, imports, and text."""

import dis
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from cgpi_ray.usercode.sources import nested_code

_BY_COMPUTED_NAME = {"eval", "exec", "globals"}


class References(NamedTuple):
    names: list[tuple[str, ...]]
    """Such as ("helper", "reward") for `helper.reward`."""
    imports: list[tuple[str, tuple[str, ...]]]
    """Each module, with a dot for each level up, and the names taken from it."""
    texts: frozenset[str]
    uses_any_global: bool
    uses_environ: bool


@lru_cache(4096)
def references_of(code: CodeType) -> References:
    names, imports, texts, words = set(), set(), set[str](), set[str]()
    for each in nested_code(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                end = index + 1
                while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    end += 1
                names.add(tuple(part.argval for part in steps[index:end]))
            elif step.opname == "IMPORT_NAME":
                imports.add(("." * steps[index - 2].argval + step.argval, steps[index - 1].argval or ()))
            elif step.opname == "LOAD_CONST":
                texts.update(_texts_in(step.argval))
        words.update(each.co_names)
    return References(
        sorted(names),
        sorted(imports),
        frozenset(texts),
        any(name[0] in _BY_COMPUTED_NAME for name in names)
        or ("sys", "modules") in {name[:2] for name in names}
        or "__subclasses__" in words,
        not words.isdisjoint({"environ", "getenv"}),
    )


def _texts_in(constant: Any) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return [text for item in constant for text in _texts_in(item)]
    return [constant] if isinstance(constant, str) else []

"""The source of the user's code as this process loaded it, whatever the files hold by now."""

import ast
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import psutil

from cgpi_ray.usercode.lookup import is_installed
from cgpi_ray.usercode.syntax import short_hash, syntax_digest

_CLOCK_SLACK_SECONDS = 2
_LOADED: dict[str, tuple[Any, bytes]] = {}
"""By file: the spec of its module, which a reload replaces, and its text."""


def loaded_source(file: str, spec: Any) -> bytes:
    """The file's text when its module was first seen here."""
    if file not in _LOADED or _LOADED[file][0] is not spec:
        _LOADED[file] = spec, Path(file).read_bytes()
    return _LOADED[file][1]


def loaded_sources() -> dict[Path, bytes]:
    """Of every module of the user's that is loaded."""
    modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    return {
        Path(file): loaded_source(file, module.get("__spec__"))
        for module in modules
        if isinstance(file := module.get("__file__"), str)
        and not is_installed(file)
        and not str(module.get("__name__")).startswith("cgpi_ray.")
        and file.endswith(".py")
        and Path(file).is_file()
    }


def function_digest(function: FunctionType) -> str | None:
    """A hash of its syntax. None if its file was edited before this process could read it."""
    code, namespace = function.__code__, function.__globals__
    file, spec = code.co_filename, namespace.get("__spec__")
    if not Path(file).is_file():  # a notebook's cell, or code made by exec
        return _found_in("".join(linecache.getlines(file, namespace)).encode(), code) or bytecode_digest(code)
    if not _was_edited_since_start(file):
        return _found_in(loaded_source(file, spec), code) or bytecode_digest(code)
    for source in (loaded_source(file, spec), Path(file).read_bytes()):
        if code in _compiled(source):
            _LOADED[file] = spec, source
            return _found_in(source, code) or bytecode_digest(code)
    return None


def bytecode_digest(code: CodeType) -> str:
    """Stands in where there is no source. It holds for one version of Python only."""

    def constant(value: Any) -> Any:
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        return bytecode_digest(value) if isinstance(value, CodeType) else value

    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
    body = code.co_code, code.co_exceptiontable, code.co_names, code.co_freevars, list(map(constant, code.co_consts))
    return short_hash(repr((sys.version_info[:2], signature, body)))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _was_edited_since_start(file: str) -> bool:
    return Path(file).stat().st_ctime > _start_time() - _CLOCK_SLACK_SECONDS


@cache
def _start_time() -> float:
    return psutil.Process().create_time()


@lru_cache(256)
def parsed(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.parse("")


@lru_cache(256)
def _compiled(source: bytes) -> frozenset[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return frozenset(nested_code(compile(source, "", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return frozenset()


@lru_cache(256)
def _functions_by_line(source: bytes) -> dict[int, list[Any]]:
    lines: dict[int, list[Any]] = {}
    for node in ast.walk(parsed(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            lines.setdefault(first, []).append(node)
    return lines


@lru_cache(4096)
def _found_in(source: bytes, code: CodeType) -> str | None:
    """Its name and decorators are left out. What the decorators made of it counts instead."""
    nodes = [
        node
        for node in _functions_by_line(source).get(code.co_firstlineno, [])
        if getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(nodes) > 1:
        nodes = [node for node in nodes if isinstance(node, ast.Lambda) and _holds(node.body, code)][-1:]
    return syntax_digest(nodes[0].args, nodes[0].body) if nodes else None


def _holds(body: Any, code: CodeType) -> bool:
    """Tells apart the lambdas of one line, by where their instructions came from."""
    spans = [((line, start), (last, end)) for line, last, start, end in code.co_positions() if end]
    first, final = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return bool(spans) and all(first <= start and end <= final for start, end in spans)

"""A hash of Python syntax. Comments, docstrings, annotations, layout and the version of Python do not change it."""

import ast
import hashlib
from typing import Any

_WITHOUT_EFFECT = {"annotation", "returns", "type_comment", "type_ignores", "kind", "ctx"}


def short_hash(data: str | bytes | memoryview) -> str:
    return hashlib.sha256(data.encode(errors="backslashreplace") if isinstance(data, str) else data).hexdigest()[:16]


def syntax_digest(*nodes: Any) -> str:
    return short_hash(repr(_canonical(list(nodes))))


def source_digest(source: bytes) -> str:
    try:
        return syntax_digest(ast.parse(source))
    except (SyntaxError, ValueError):
        return short_hash(source)


def _canonical(node: Any) -> Any:
    """Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_remark(item)]
    if isinstance(node, ast.Constant):
        return [ascii(node.value)]
    if isinstance(node, ast.JoinedStr):
        return "JoinedStr", [_canonical(part) for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, ast.AST):
        fields = ((name, _canonical(value)) for name, value in ast.iter_fields(node) if name not in _WITHOUT_EFFECT)
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    return node


def _is_remark(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))

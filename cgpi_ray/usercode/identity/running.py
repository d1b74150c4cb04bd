"""Keeps what the user's code does to its own variables while it runs, such as filling a cache, out of its identity."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from cgpi_ray.usercode.identity.content import Content, content_of


@dataclass
class _Seen:
    read: Callable[[], Any]
    content: Content
    digest_when_left: str = ""


_SEEN: dict[tuple[int, str], _Seen] = {}
"""By the id of an owner, which `read` keeps alive, and a name."""
_is_running = ContextVar("is_running", default=False)


def content_at_first(owner: Any, name: str, read: Callable[[], Any]) -> Content:
    """The content of a value as it was before this package ran the code. Call it inside `running_users_code`."""
    if (id(owner), name) not in _SEEN:
        _SEEN[id(owner), name] = _Seen(read, content_of(read()))
    return _SEEN[id(owner), name].content


@contextmanager
def running_users_code() -> Iterator[None]:
    """A value that moves inside this keeps its first content. If it then moves outside, the user has changed it."""
    if _is_running.get():
        yield
        return
    for key, seen in list(_SEEN.items()):
        if content_of(seen.read()).digest != seen.digest_when_left:
            del _SEEN[key]
    token = _is_running.set(True)
    try:
        yield
    finally:
        _is_running.reset(token)
        for key, seen in list(_SEEN.items()):
            seen.digest_when_left = content_of(seen.read()).digest
            if seen.digest_when_left == seen.content.digest:
                del _SEEN[key]

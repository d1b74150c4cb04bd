"""Context managers that change a process-wide setting and then put it back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def override_environ(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables for a block. Any that the block itself sets, as Ray does, are also undone."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def override_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Replaces an attribute of a module or class for a block."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)

"""Removes the logins of URLs from text that is printed or stored."""

import re

_LOGIN = re.compile(r"(?<=://)[^\s/@'\"]*:\S*@|(?<=://)[^\s/@'\"]+@")


def without_logins(text: str) -> str:
    """`http://user:password@host` becomes `http://***@host`."""
    return _LOGIN.sub("***@", text)

"""The identity of cgpi_ray's own code, as far as training and playing depend on it."""

from functools import cache
from pathlib import Path

from cgpi_ray.usercode.filehashes import file_digest
from cgpi_ray.usercode.syntax import short_hash

RELEASED = "c004e32592474741"
"""The hash of code that is tested to give the results of every release. docs/development.md says when to renew it."""

_MAKE_RESULTS = (
    "algorithms",
    "core",
    "envs",
    "evaluation",
    "kernels",
    "execution/work",
    "settings/hyperparameters.py",
    "settings/schedule.py",
)


def makes_results(module: str) -> bool:
    places = tuple(f"cgpi_ray.{place.removesuffix('.py').replace('/', '.')}." for place in _MAKE_RESULTS)
    return f"{module}.".startswith(places)


@cache
def library_digest() -> str:
    package = Path(__file__).parents[1]
    files = [
        file
        for place in (package / name for name in _MAKE_RESULTS)
        for file in ([place] if place.is_file() else sorted(place.rglob("[!.]*")))
        if file.suffix in (".py", ".lua")
    ]
    return short_hash(repr(list(map(file_digest, files))))

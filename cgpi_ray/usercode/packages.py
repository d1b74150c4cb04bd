"""Whose a module is, and a hash of each installed package that the user's code relies on."""

import importlib.util
import sys
from enum import Enum
from pathlib import Path

from cgpi_ray.usercode.filehashes import file_digest
from cgpi_ray.usercode.lookup import is_installed
from cgpi_ray.usercode.syntax import short_hash

_PLATFORM = {
    *sys.stdlib_module_names,
    *("cgpi_ray", "gymnasium", "mujoco", "numba", "numpy", "pandas", "ray", "scipy", "torch"),
    *("annotated_types", "cloudpickle", "cvxpy", "pyarrow", "pydantic", "pydantic_core", "typing_extensions", "yaml"),
    # These show, log or draw.
    *("IPython", "PIL", "matplotlib", "mlflow", "psutil", "pygame", "rich", "tqdm"),
}


class Origin(Enum):
    USER = "counts by what is reached of it"
    INSTALLED = "counts by all of its files"
    PLATFORM = "counts by name, and by what it is seen to do"


def origin_of(module: str) -> Origin:
    """It does not import the module. One that cannot be found, such as a notebook's, is the user's."""
    top = module.partition(".")[0]
    places = _places(top)
    if top in _PLATFORM and (top == "cgpi_ray" or all(map(is_installed, places))):
        return Origin.PLATFORM
    if top in _PLATFORM and top not in sys.stdlib_module_names and places and Path(places[0]).is_dir():
        return Origin.INSTALLED  # a clone, which may be edited anywhere
    is_compiled = (getattr(sys.modules.get(module), "__file__", None) or "").endswith((".so", ".pyd"))
    if top != "__main__" and (is_compiled or any(map(is_installed, places))):
        return Origin.INSTALLED
    return Origin.USER


def package_digest(name: str) -> str:
    """Of a top-level package's files, so that a reinstall under the same version number shows."""
    return short_hash(repr([file_digest(Path(place), by_syntax=False) for place in _places(name)]))


def _places(top: str) -> list[str]:
    if top not in sys.modules:
        spec = importlib.util.find_spec(top) if top.isidentifier() else None
        if spec and spec.submodule_search_locations:
            return list(spec.submodule_search_locations)
        return [str(spec.origin)] if spec and spec.has_location else []
    attributes = getattr(sys.modules[top], "__dict__", {})
    return [place for place in attributes.get("__path__") or [attributes.get("__file__")] if isinstance(place, str)]

"""What produced a result: the command, the git commit and the software."""

import hashlib
import platform
import shlex
import subprocess
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from cgpi_ray.credentials import without_logins
from cgpi_ray.paths import outside_studies
from cgpi_ray.study.files import checked_key, json_bytes, key_of, read_json
from cgpi_ray.study.folder import Folder

CODE = "code"
_LIBRARIES = ("cgpi-ray", "gymnasium", "mlflow", "mujoco", "numba", "numpy", "pandas", "ray", "scipy", "torch")


@cache
def software() -> dict[str, str]:
    """This process's versions, and a hash of this package's source as it first found it."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_bytes())
    installed = {name: each.version for name in _LIBRARIES for each in distributions(name=name)}
    return {"python": platform.python_version(), **installed, CODE: digest.hexdigest()[:12]}


def command_and_commit() -> dict[str, Any]:
    """The command, and the commit of the repository that holds its script."""
    script = Path(sys.argv[0])
    words = [script.name, *sys.argv[1:]] if script.name == "cgpi" else ["python", *sys.orig_argv[1:]]
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        # A repository's configuration can name programs for git to run, so one inside a study is not asked.
        folder = outside_studies(script.parent if script.suffix == ".py" else Path())
        commit = subprocess.run(describe, cwd=folder, capture_output=True, text=True).stdout.strip()
    except OSError:
        commit = ""
    return {"command": shlex.join(map(without_logins, words)), "commit": commit}


def record_provenance(folder: Folder, origin: dict[str, str]) -> str:
    """Returns the key by which results refer to it."""
    key = key_of(origin)
    if not (path := folder.path / "origins" / f"{key}.json").exists():
        folder.write(path, json_bytes(origin))
    return key


def read_provenance(folder: Folder, key: str) -> dict[str, str]:
    return read_json(folder.path / "origins" / f"{checked_key(key, folder.path / 'runs')}.json")

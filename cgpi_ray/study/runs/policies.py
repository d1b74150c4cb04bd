"""The trained policies of `External` agents, kept so that new targets or episodes need no new training.

Only a pickle can hold one, and a pickle can run code. They are therefore in the user's cache and never in a study,
which may come from anyone.
"""

import tempfile
from pathlib import Path

from cgpi_ray.study.folder import Folder
from cgpi_ray.study.runs.run import Run


class PolicyCache:
    def __init__(self, folder: Folder, run: Run, steps: int) -> None:
        study = folder.manifest.get("id", "new")
        self._path = Path.home() / ".cache/cgpi-ray/policies" / study / f"{run.key}-{steps}"

    def exists(self) -> bool:
        return self._path.exists()

    def read(self) -> bytes | None:
        return self._path.read_bytes() if self.exists() else None

    def write(self, data: bytes) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._path.parent) as aside:
            Path(aside, "policy").write_bytes(data)
            Path(aside, "policy").replace(self._path)

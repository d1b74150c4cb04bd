"""requests/KEY: a request and its outputs. Those of the latest to finish are also at the top of the folder."""

import json
from pathlib import Path
from typing import Any

from cgpi_ray.settings.errors import UsageError, unknown
from cgpi_ray.study.files import digest, json_bytes
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Request


class RequestFiles:
    def __init__(self, folder: Folder, key: str) -> None:
        self.folder, self.key = folder, key
        self.path = folder.path / "requests" / key

    @classmethod
    def all(cls, folder: Folder) -> list["RequestFiles"]:
        return [cls(folder, path.parent.name) for path in sorted(folder.path.glob("requests/*/request.json"))]

    @classmethod
    def last_begun(cls, folder: Folder) -> "RequestFiles | None":
        key = _read(folder.path / "begun.json").get("request")
        return cls(folder, key) if key else None

    @classmethod
    def finished(cls, folder: Folder, key: str | None = None) -> "RequestFiles":
        """The one with this key, or else the latest."""
        if key is not None and key not in (known := [files.key for files in cls.all(folder) if files.is_finished]):
            raise unknown("request", key, known)
        if not (key := key or _read(folder.path / "latest.json").get("request")):
            raise UsageError(f"{folder.path} holds no finished sweep; `cgpi status` shows how far it is")
        return cls(folder, key)

    @property
    def record(self) -> dict[str, Any]:
        """Empty until it finishes. Then: what its outputs were computed from (`basis`), and a hash of each."""
        return _read(self.path / "finished.json")

    @property
    def is_finished(self) -> bool:
        return bool(self.record)

    def request(self) -> Request:
        return Request.model_validate_json((self.path / "request.json").read_bytes())

    def begin(self, request: Request) -> None:
        self.folder.write(self.path / "request.json", json_bytes(request.model_dump(mode="json")))
        self.folder.write(self.folder.path / "begun.json", json_bytes({"request": self.key}))

    def intact_outputs(self, basis: str) -> dict[str, bytes] | None:
        """The stored outputs, if they were computed from `basis` and none has been edited or removed since."""
        record = self.record
        if record.get("basis") != basis or not all((self.path / name).is_file() for name in record["outputs"]):
            return None
        outputs = {name: (self.path / name).read_bytes() for name in record["outputs"]}
        return outputs if record["outputs"] == _hashes(outputs) else None

    def store(self, outputs: dict[str, bytes], basis: str) -> None:
        self._replace(self.path, "finished.json", outputs, {"basis": basis})

    def make_latest(self, outputs: dict[str, bytes]) -> None:
        self._replace(self.folder.path, "latest.json", outputs, {"request": self.key})

    def _replace(self, directory: Path, record: str, outputs: dict[str, bytes], facts: dict[str, str]) -> None:
        for name in _read(directory / record).get("outputs", {}).keys() - outputs.keys():
            if (directory / name).resolve().is_relative_to(directory.resolve()):
                (directory / name).unlink(missing_ok=True)  # another request's figure would pass for this one's
        for name, data in (outputs | {record: json_bytes(facts | {"outputs": _hashes(outputs)})}).items():
            self.folder.write(directory / name, data)


def _hashes(outputs: dict[str, bytes]) -> dict[str, str]:
    return {name: digest(data) for name, data in outputs.items()}


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}

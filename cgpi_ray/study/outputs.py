"""requests/KEY: a request and its outputs. Those of the latest to finish are also at the top of the folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.paths import stays_inside
from cgpi_ray.study.failures import AGENTS, CURVES, Failure, failures_in
from cgpi_ray.study.files import checked_key, decoded, digest, json_bytes, read_json
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Results


class RequestFiles:
    def __init__(self, folder: Folder, key: str) -> None:
        self.folder, self.key = folder, key
        self.path = folder.path / "requests" / key

    @classmethod
    def all(cls, folder: Folder) -> list["RequestFiles"]:
        return [cls(folder, path.parent.name) for path in sorted(folder.path.glob("requests/*/request.json"))]

    @classmethod
    def last_begun(cls, folder: Folder) -> "RequestFiles | None":
        key = _request_in(folder.path / "begun.json")
        return cls(folder, key) if key else None

    @classmethod
    def finished(cls, folder: Folder, key: str | None = None) -> "RequestFiles":
        """The one with this key, or else the latest."""
        if key is not None and key not in (known := [files.key for files in cls.all(folder) if files.is_finished]):
            raise unknown("request", key, known)
        if not (key := key or _request_in(folder.path / "latest.json")):
            raise UsageError(f"{folder.path} holds no finished sweep; `cgpi status` shows how far it is")
        return cls(folder, key)

    @property
    def record(self) -> dict[str, Any]:
        """Empty until it finishes. Then: its failures, its outputs' hashes and what they came from (`basis`)."""
        return _read(self.path / "finished.json")

    @property
    def is_finished(self) -> bool:
        return bool(self.record)

    @property
    def is_latest(self) -> bool:
        return self.key == _request_in(self.folder.path / "latest.json")

    def request(self) -> Request:
        return decoded(self.path / "request.json", Request.model_validate_json)

    def begin(self, request: Request) -> None:
        self.folder.write(self.path / "request.json", json_bytes(request.model_dump(mode="json")))
        self.folder.write(self.folder.path / "begun.json", json_bytes({"request": self.key}))

    def is_recorded(self, name: str, data: bytes) -> bool:
        """Whether an output had these bytes when it was stored."""
        return self.record.get("outputs", {}).get(name) == digest(data)

    def intact(self, names: Iterable[str]) -> dict[str, bytes] | None:
        """These outputs, if none has been edited or removed since it was stored."""
        paths = {name: self.path / name for name in names}
        if not all(path.is_file() for path in paths.values()):
            return None
        outputs = {name: path.read_bytes() for name, path in paths.items()}
        return outputs if _hashes(outputs).items() <= self.record.get("outputs", {}).items() else None

    def intact_outputs(self, basis: str | None = None) -> dict[str, bytes] | None:
        """All the outputs, if they are intact and were computed from `basis`, where one is given."""
        record = self.record
        if basis not in (None, record.get("basis")):
            return None
        return self.intact(dict.fromkeys([*Results.file_names(), *record.get("outputs", {})]))

    def failures(self) -> list[Failure] | None:
        """None if they are lost: format 1 kept them only in the agents table."""
        if "failures" in (record := self.record):
            return [Failure.checked(**each) for each in record["failures"]]
        tables = self.intact([AGENTS, CURVES]) or self.intact([AGENTS])
        return failures_in(tables[AGENTS], tables.get(CURVES)) if tables else None

    def store(self, outputs: dict[str, bytes], basis: str) -> None:
        failures = [each.model_dump() for each in failures_in(outputs[AGENTS], outputs[CURVES])]
        self._replace(self.path, "finished.json", outputs, {"basis": basis, "failures": failures})

    def make_latest(self, outputs: dict[str, bytes]) -> None:
        self._replace(self.folder.path, "latest.json", outputs, {"request": self.key})

    def _replace(self, directory: Path, record: str, outputs: dict[str, bytes], facts: dict[str, Any]) -> None:
        for name in _read(directory / record).get("outputs", {}).keys() - outputs.keys():
            (directory / name).unlink(missing_ok=True)  # another request's figure would pass for this one's
        for name, data in (outputs | {record: json_bytes(facts | {"outputs": _hashes(outputs)})}).items():
            self.folder.write(directory / name, data)


def _hashes(outputs: dict[str, bytes]) -> dict[str, str]:
    return {name: digest(data) for name, data in outputs.items()}


def _request_in(path: Path) -> str | None:
    key = _read(path).get("request")
    return None if key is None else checked_key(key, path)


def _read(path: Path) -> dict[str, Any]:
    """A record, or an empty one. Its outputs are read, uploaded and deleted by name, so the names are checked here."""
    record = read_json(path) if path.exists() else {}
    if not isinstance(record.get("outputs", {}), dict):
        raise UsageError(f"{path} is damaged: its outputs have no hashes")
    for name in record.get("outputs", {}):
        if not stays_inside(name):
            raise UsageError(f"{path} names the output {name!r}, which leads outside its folder")
    return record

"""identities/KEY.json: what each environment, network, algorithm and method was when its results were stored.

Stored work is filed under a definition. It is reused only if the record of that definition holds for the code as it is.
"""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from cgpi_ray.algorithms.choice import AlgorithmCode, users_algorithm_kind
from cgpi_ray.algorithms.networks.kinds import Network, NetworkKind, require_unedited, users_kind
from cgpi_ray.errors import SweepError, UsageError
from cgpi_ray.study.arm import AlgorithmRecord
from cgpi_ray.study.files import json_bytes, key_of
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.records import (
    Change,
    Episode,
    Kind,
    Record,
    Subject,
    change_from,
    measured_differences,
    other_behaviour,
    other_files,
    pin_flag,
)
from cgpi_ray.study.request import Request
from cgpi_ray.usercode.filewatch import CHANGED, FileUse

_MOST_EPISODES = 8


class Identities:
    """Recognising only reads the folder."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        requests = [(files, files.request()) for files in RequestFiles.all(folder)]
        implied = [record for _, request in requests for record in _implied_records(request)]
        self._records = {record.key: record for record in (*implied, *_stored_records(folder))}
        self._finished = {
            key
            for files, request in requests
            if files.is_finished
            for key in (*request.method_code.values(), *(record.key for record in _implied_records(request)))
        }
        self._used: dict[tuple[Kind, str], Record] = {}
        self._this_use = 1 + max((record.last_use for record in self._records.values()), default=0)
        self._pinned: set[tuple[Kind, str]] = set()
        self.changes: list[Change] = []

    def recognise(self, subject: Subject, pin: str | None = None, *, quietly: bool = False) -> dict[str, Any]:
        """The definition to file its work under: a stored one that is shown to be the same, or else a new one."""
        own = key_of(subject.definition)
        stored = [record for record in self._records.values() if record.kind == subject.kind]
        stored.sort(key=lambda record: -record.last_use)
        if pinned := next((record for record in stored if _is_pinned(subject, record, pin)), None):
            return self._pin(subject, pinned)
        alike = (record for record in stored if own in record.same_as)
        record = next((record for record in alike if not change_from(subject, record).causes), None)
        if record is None:
            definition, revision = subject.definition, 0
            while key_of(definition) in self._records:
                revision += 1
                definition = subject.definition | {"revision": revision}
            record = Record(kind=subject.kind, name=subject.name, definition=definition)
        # Until its new work is finished, the user may still prefer to pin the old.
        if not quietly and record.key not in self._finished:
            earlier = _predecessor(subject, [each for each in stored if each is not record])
            if earlier and (change := change_from(subject, earlier)).causes:
                self.changes.append(change)
        return self._use(subject, record, pin)

    def require(self, subject: Subject, definition: dict[str, Any], pin: str | None) -> dict[str, Any]:
        """That the subject is the one whose work is filed under this definition, which it returns.

        Format 1 recorded too little to tell. Then it returns the subject's own definition, to file new results under.
        """
        record = self.record_of(definition)
        if _is_pinned(subject, record, pin):
            return self._pin(subject, record)
        change = change_from(subject, record)
        if not change.causes:
            return self._use(subject, record)
        if not record.parts and change.can_be_pinned:
            return self.recognise(subject, quietly=True)
        hint = f"; if it does the same, add {pin_flag(change)}" * change.can_be_pinned
        raise UsageError(f"{subject} has changed since these agents were trained, in {change.listed}{hint}")

    def require_network(self, kind: NetworkKind, network: Network | None) -> None:
        """That stored weights may be loaded into this network."""
        if isinstance(kind, dict) and network:
            record = self.record_of({name: value for name, value in kind.items() if name != "settings"})
            if key_of(users_kind(network)) not in record.same_as:
                require_unedited(kind, network, f"run its sweep or `cgpi evaluate` with --pin network={record.key}")

    def require_algorithm(self, algorithm: AlgorithmRecord, code: AlgorithmCode) -> None:
        """That stored agents may be played with this code."""
        if isinstance(algorithm.kind, dict):
            record, own = self.record_of(algorithm.kind), users_algorithm_kind(code)
            if key_of(own) not in record.same_as and own["code"] != algorithm.kind["code"]:
                pin = shlex.quote(f"{algorithm.name}={record.key}")
                raise UsageError(
                    f"that is not the algorithm {algorithm.name} as it was when these agents were trained; "
                    f"if it computes the same, run its sweep or `cgpi evaluate` with --pin {pin}"
                )

    def record_of(self, definition: dict[str, Any]) -> Record:
        return self._records[key_of(definition)]

    def _pin(self, subject: Subject, record: Record) -> dict[str, Any]:
        if behaviour := other_behaviour(subject, record):
            raise UsageError(
                f"{subject} is pinned to the stored identity {record.key}, but differs from it in {behaviour[0]}; "
                "remove the pin, or pin it by a new name"
            )
        change = change_from(subject, record)
        if change.causes:
            self.changes.append(Change(subject, record, change.causes, is_pinned=True))
        for name in other_files(subject, record):
            record.files.pop(name, None)
        self._pinned.add((subject.kind, subject.name))
        return self._use(subject, record)

    def _use(self, subject: Subject, record: Record, pin: str | None = None) -> dict[str, Any]:
        record.name, record.parts, record.last_use = subject.name, subject.parts, self._this_use
        record.same_as = list(
            dict.fromkeys(filter(None, [*record.same_as, key_of(subject.definition), pin and f"{subject.name}={pin}"]))
        )
        if pin:
            self._pinned.add((subject.kind, subject.name))
        record.files = subject.named_files | subject.read_files | record.files
        record.samples = subject.samples | record.samples
        self._records[record.key] = self._used[subject.kind, subject.name] = record
        return record.definition

    def store(self) -> None:
        """Before any work is filed under them."""
        for record in self._used.values():
            self._write(record)

    def _write(self, record: Record) -> None:
        self._folder.write(self._folder.path / "identities" / f"{record.key}.json", json_bytes(record.model_dump()))

    def note_files(self, use: FileUse, methods: Iterable[str] = ()) -> None:
        """Call it before the work that read them is filed. A worker's environments share caches, and so their files."""
        for (kind, name), record in self._used.items():
            read = (
                use.for_training if kind == "env" else use.for_methods if kind == "method" and name in methods else {}
            )
            other = [
                file for file, digest in read.items() if digest == CHANGED or record.files.get(file, digest) != digest
            ]
            if other and (kind, name) not in self._pinned:
                raise SweepError(
                    f"{other[0]} is not what it was when the sweep began (a worker with its own disk needs it in "
                    f"`files=`; if it is a working file and no input, pin {name} by a name)"
                )
            files = {file: digest for file, digest in (read | record.files).items() if file not in use.written}
            if files != record.files:
                record.files = files
                self._write(record)

    def episode_steps(self, env: str) -> int:
        return self._used["env", env].episode_steps

    def note_episodes(self, env: str, steps: int, episodes: list[Episode]) -> None:
        """For each task it keeps the best, which is the likeliest to reach what random play does not."""
        record = self._used["env", env]
        best: dict[tuple[float, ...], Episode] = {}
        for episode in record.episodes + episodes:
            task = tuple(episode.task)
            best[task] = max(best.get(task, episode), episode, key=lambda each: each.episode_return)
        kept = list(best.values())[-_MOST_EPISODES:]
        if kept != record.episodes or steps > record.episode_steps:
            record.episodes, record.episode_steps = kept, max(steps, record.episode_steps)
            self._write(record)


def _is_pinned(subject: Subject, record: Record, pin: str | None) -> bool:
    """A name of the user's choosing holds for one subject, since several may each have a "v1"."""
    return bool(pin) and (pin == record.key or f"{subject.name}={pin}" in record.same_as)


def _predecessor(subject: Subject, stored: list[Record]) -> Record | None:
    """The latest of its name, or else one that it may have been renamed from."""
    renamed = (
        record
        for record in stored
        if subject.kind == "env"
        and record.definition.get("id") != subject.definition["id"]
        and not measured_differences(subject.definition, record.definition)
    )
    return next((record for record in stored if record.name == subject.name), next(renamed, None))


def _stored_records(folder: Folder) -> Iterator[Record]:
    for path in sorted(folder.path.glob("identities/*.json")):
        try:
            yield Record.model_validate_json(path.read_bytes())
        except ValueError:
            raise UsageError(f"{path} is damaged; delete it, and the plan will say how to keep its work") from None


def _implied_records(request: Request) -> Iterator[Record]:
    """For format 1, and for lost records. Only a definition without code speaks for itself."""
    for arm in request.arms:
        same_as = [] if arm.env.keys() & {"code", "revision"} else [key_of(arm.env)]
        yield Record(kind="env", name=arm.name, definition=arm.env, same_as=same_as)
        if isinstance(arm.network, dict) and "code" in arm.network:
            yield Record(kind="network", name="network", definition=arm.network)
        if isinstance(arm.algorithm.kind, dict):
            yield Record(kind="algorithm", name=arm.algorithm.name, definition=arm.algorithm.kind)

"""identities/KEY.json: what each environment, network and method was when its results were stored.

Stored work is filed under a definition. It is reused only if the record of that definition holds for the code as it is.
"""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from cgpi_ray.settings.errors import SweepError, UsageError
from cgpi_ray.study.files import json_bytes, key_of
from cgpi_ray.study.folder import Folder
from cgpi_ray.usercode.filehashes import file_digest
from cgpi_ray.usercode.filewatch import FileUse
from cgpi_ray.usfa.networks import Kind as NetworkKind
from cgpi_ray.usfa.networks import Network, require_unedited, users_kind

Kind = Literal["env", "network", "method"]
BEHAVIOUR = {
    "horizon": "its horizon",
    "inputs": "its observation_space",
    "actions": "its actions",
    "fingerprint": "what it returns under random play",
}
"""The fields of an environment's definition that are measured, so that no pin can overrule them."""
_NAMED_CHANGES, _MOST_EPISODES = 6, 8


class Episode(BaseModel):
    """A trained agent's actions, and a hash of what the environment returned for them."""

    task: list[float]
    actions: list[int]
    digest: str
    episode_return: float


class Record(BaseModel):
    kind: Kind
    name: str
    definition: dict[str, Any]
    """What its work is filed under."""
    same_as: list[str] = []
    """The keys of the definitions that are known to be this one, and the names that the user pinned it by."""
    parts: dict[str, str] = {}
    files: dict[str, str] = {}
    samples: dict[str, list[float]] = {}
    episodes: list[Episode] = []
    episode_steps: int = 0
    """The training behind the latest episodes to be offered."""
    last_use: int = 0

    @property
    def key(self) -> str:
        return key_of(self.definition)


@dataclass
class Subject:
    """An environment, a network or a method as it is now."""

    kind: Kind
    name: str
    definition: dict[str, Any]
    parts: dict[str, str]
    named_files: dict[str, str]
    """Those that it may read."""
    read_files: dict[str, str] = field(default_factory=dict)
    """Those that it was seen to read."""
    samples: dict[str, list[float]] = field(default_factory=dict)
    """Some of its outputs on made-up inputs, by a description of those."""
    repeats: Callable[[Episode], bool] = lambda episode: True

    def __str__(self) -> str:
        return "the network" if self.kind == "network" else f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Change:
    """How a subject differs from the stored one that it was last."""

    subject: Subject
    record: Record
    causes: list[str]
    is_pinned: bool = False
    can_be_pinned: bool = True

    @property
    def listed(self) -> str:
        more = len(self.causes) - _NAMED_CHANGES
        return ", ".join(self.causes[:_NAMED_CHANGES]) + f" and {more} more" * (more > 0)


class Identities:
    """Recognising only reads the folder."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._records = {record.key: record for record in (*_implied_records(folder), *_stored_records(folder))}
        self._used: dict[tuple[Kind, str], Record] = {}
        self._this_use = 1 + max((record.last_use for record in self._records.values()), default=0)
        self.changes: list[Change] = []

    def recognise(self, subject: Subject, pin: str | None = None, *, quietly: bool = False) -> dict[str, Any]:
        """The definition to file its work under: a stored one that is shown to be the same, or else a new one."""
        own = key_of(subject.definition)
        stored = [record for record in self._records.values() if record.kind == subject.kind]
        stored.sort(key=lambda record: -record.last_use)
        if pinned := next((record for record in stored if pin == record.key or pin in record.same_as), None):
            return self._pin(subject, pinned)
        alike = (record for record in stored if own in record.same_as)
        record = next((record for record in alike if not self._change(subject, record).causes), None)
        if record is None:
            if not quietly and (earlier := _predecessor(subject, stored)):
                self.changes.append(self._change(subject, earlier))
            definition, revision = subject.definition, 0
            while key_of(definition) in self._records:
                revision += 1
                definition = subject.definition | {"revision": revision}
            record = Record(kind=subject.kind, name=subject.name, definition=definition)
        return self._use(subject, record, pin)

    def require(self, subject: Subject, definition: dict[str, Any], pin: str | None) -> dict[str, Any]:
        """That the subject is the one whose work is filed under this definition, which it returns.

        Format 1 recorded too little to tell. Then it returns the subject's own definition, to file new results under.
        """
        record = self.record_of(definition)
        if pin and (pin == record.key or pin in record.same_as):
            return self._pin(subject, record)
        change = self._change(subject, record)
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

    def record_of(self, definition: dict[str, Any]) -> Record:
        return self._records[key_of(definition)]

    def _change(self, subject: Subject, record: Record) -> Change:
        causes = []
        if key_of(subject.definition) not in record.same_as:
            names = [name for name in subject.parts | record.parts if subject.parts.get(name) != record.parts.get(name)]
            causes = (names or ["its code"]) if record.parts else ["its code, of which the study has no record"]
        causes += [f"the file {name}" for name in _other_files(subject, record)]
        behaviour = _other_behaviour(subject, record)
        return Change(subject, record, causes + behaviour, can_be_pinned=not behaviour)

    def _pin(self, subject: Subject, record: Record) -> dict[str, Any]:
        if behaviour := _other_behaviour(subject, record):
            raise UsageError(
                f"{subject} is pinned to the stored identity {record.key}, but differs from it in {behaviour[0]}; "
                "remove the pin, or pin it by a new name"
            )
        change = self._change(subject, record)
        if change.causes:
            self.changes.append(Change(subject, record, change.causes, is_pinned=True))
        for name in _other_files(subject, record):
            record.files.pop(name, None)
        return self._use(subject, record)

    def _use(self, subject: Subject, record: Record, pin: str | None = None) -> dict[str, Any]:
        record.name, record.parts, record.last_use = subject.name, subject.parts, self._this_use
        record.same_as = list(dict.fromkeys(filter(None, [*record.same_as, key_of(subject.definition), pin])))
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
        """Call it before the work that read them is filed. A worker's problems share caches, and so their files."""
        for (kind, name), record in self._used.items():
            read = (
                use.for_training if kind == "env" else use.for_methods if kind == "method" and name in methods else {}
            )
            if other := next((file for file, digest in read.items() if record.files.get(file, digest) != digest), None):
                raise SweepError(
                    f"{other} is not what it was when the sweep began (a worker with its own disk needs it in `files=`)"
                )
            files = {file: digest for file, digest in (record.files | read).items() if file not in use.written}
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


def pin_flag(change: Change) -> str:
    return f"--pin {shlex.quote(f'{change.subject.name}={change.record.key}')}"


def measured_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Between two definitions of an environment."""
    return [text for name, text in BEHAVIOUR.items() if first.get(name) != second.get(name)]


def are_one_environment(first: Record, second: Record) -> bool:
    """For the records of two studies."""
    ours, theirs = first.definition, second.definition
    if measured_differences(ours, theirs) or any(
        second.files.get(name, own) != own for name, own in first.files.items()
    ):
        return False
    # Format 1 has no record of the code, so there the rest must do.
    fields = ("id", "arguments", "code") if first.parts and second.parts else ("id", "arguments")
    return all(ours.get(name) == theirs.get(name) for name in fields) or not set(first.same_as).isdisjoint(
        second.same_as
    )


def _other_files(subject: Subject, record: Record) -> list[str]:
    changed = [name for name, digest in record.files.items() if file_digest(Path(name).expanduser()) != digest]
    return changed + [name for name in subject.read_files if name not in record.files and record.parts]


def _other_behaviour(subject: Subject, record: Record) -> list[str]:
    if measured := measured_differences(subject.definition, record.definition):
        return measured
    for name in subject.samples.keys() & record.samples.keys():
        if not np.allclose(subject.samples[name], record.samples[name], rtol=1e-3, atol=1e-5):
            return ["what it computes on fixed inputs"]
    return [] if all(map(subject.repeats, record.episodes)) else ["what it returns in a trained agent's episode"]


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


def _implied_records(folder: Folder) -> Iterator[Record]:
    """From the requests, for format 1 and for lost records. Only a definition without code speaks for itself."""
    for path in sorted(folder.path.glob("requests/*/request.json")):
        request = json.loads(path.read_bytes())
        for problem in request["problems"]:
            env, network = problem["env"], problem.get("network")
            same_as = [] if env.keys() & {"code", "revision"} else [key_of(env)]
            yield Record(kind="env", name=problem["name"], definition=env, same_as=same_as)
            if isinstance(network, dict) and "code" in network:
                yield Record(kind="network", name="network", definition=network)

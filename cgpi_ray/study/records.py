"""The record of a piece of the user's code, such as an environment, and how that code now differs from it."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from cgpi_ray.study.files import key_of
from cgpi_ray.usercode.filehashes import file_digest

Kind = Literal["env", "network", "algorithm", "method"]
BEHAVIOUR = {
    "horizon": "its horizon",
    "inputs": "its observation_space",
    "actions": "its actions",
    "fingerprint": "what it returns under random play",
}
"""The fields of an environment's definition that are measured, so that no pin can overrule them."""
_NAMED_CHANGES = 6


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
    """The keys of the definitions that are known to be this one, and each NAME=PIN that the user pinned it by."""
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
    """An environment, a network, an algorithm or a method as it is now."""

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


def change_from(subject: Subject, record: Record) -> Change:
    causes = []
    if key_of(subject.definition) not in record.same_as:
        names = [name for name in subject.parts | record.parts if subject.parts.get(name) != record.parts.get(name)]
        causes = (names or ["its code"]) if record.parts else ["its code, of which the study has no record"]
    causes += [f"the file {name}" for name in other_files(subject, record)]
    behaviour = other_behaviour(subject, record)
    return Change(subject, record, causes + behaviour, can_be_pinned=not behaviour)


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


def other_files(subject: Subject, record: Record) -> list[str]:
    changed = [name for name, digest in record.files.items() if file_digest(Path(name).expanduser()) != digest]
    return changed + [name for name in subject.read_files if name not in record.files and record.parts]


def other_behaviour(subject: Subject, record: Record) -> list[str]:
    if measured := measured_differences(subject.definition, record.definition):
        return measured
    for name in subject.samples.keys() & record.samples.keys():
        if not np.allclose(subject.samples[name], record.samples[name], rtol=1e-3, atol=1e-5):
            return ["what it computes on fixed inputs"]
    return [] if all(map(subject.repeats, record.episodes)) else ["what it returns in a trained agent's episode"]

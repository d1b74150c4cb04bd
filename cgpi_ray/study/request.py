"""Requests: one command's environments, grid, budget and seeds."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from cgpi_ray.settings.budget import Budget, fork_step
from cgpi_ray.settings.errors import Settings, UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.space import Space, grid, label
from cgpi_ray.study.files import json_bytes, key_of
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.runs import Run

Role = Literal["tuning", "reported"]


class Problem(Settings):
    """One environment of a request. Selection and normalisation never cross problems."""

    name: str
    env: dict[str, Any]
    sources: list[list[float]]
    lowest_rewards: list[float]
    targets: list[list[float]]
    defaults: Hyperparameters
    space: Space

    @cached_property
    def configurations(self) -> dict[str, dict[str, Any]]:
        """Each one's axis values, by name."""
        return {label(values): values for values in grid(self.space)}

    @property
    def constrained(self) -> bool:
        return any(self.space.get("constraint", []))

    def entry(self, values: dict[str, Any], role: Role, seed: int, steps: int, budget: int) -> "Entry":
        """The agent at `steps` of a run whose whole budget is `budget`."""
        settings = self.defaults.changed(values)
        forks = bool(settings.constraint)
        run = Run(
            self.env, self.sources, settings, seed, fork_step(budget) * forks, self.lowest_rewards if forks else None
        )
        return Entry(self, label(values), role, run, steps)

    def evaluation_key(self, episodes: int) -> str:
        return key_of({"targets": self.targets, "episodes": episodes, "lowest_rewards": self.lowest_rewards})


@dataclass(frozen=True)
class Entry:
    """A run's place in a request, and how far the request takes it."""

    problem: Problem
    config: str
    role: Role
    run: Run
    steps: int

    @property
    def place(self) -> tuple[str, str, int]:
        return self.problem.name, self.config, self.run.seed

    def __str__(self) -> str:
        return f"{self.problem.name} {self.config} seed {self.run.seed}"


class Request(Settings):
    problems: list[Problem]
    budget: Budget
    budget_name: str
    """"laptop", "paper" or "custom". It describes the request and does not identify it."""

    @cached_property
    def key(self) -> str:
        return key_of(self.model_dump(mode="json", exclude={"budget_name"}))


class RequestFiles:
    """requests/KEY, whose outputs are copied to the top of the folder when it finishes."""

    def __init__(self, folder: Folder, key: str) -> None:
        self._folder, self.key = folder, key
        self.path = folder.path / "requests" / key

    @classmethod
    def finished(cls, folder: Folder) -> list["RequestFiles"]:
        return [cls(folder, path.parent.name) for path in sorted(folder.path.glob("requests/*/finished.json"))]

    @classmethod
    def latest(cls, folder: Folder) -> "RequestFiles":
        pointer = folder.path / "latest.json"
        if not pointer.exists():
            raise UsageError(f"{folder.path} holds no finished sweep")
        return cls(folder, json.loads(pointer.read_bytes())["request"])

    def begin(self, request: Request) -> None:
        self._folder.write(self.path / "request.json", json_bytes(request.model_dump(mode="json")))

    def finish(self, outputs: dict[str, bytes]) -> None:
        self._publish(self.path, outputs | {"finished.json": json_bytes({"outputs": list(outputs)})})
        self._publish(self._folder.path, outputs | {"latest.json": json_bytes({"request": self.key})})

    def _publish(self, directory: Path, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            self._folder.write(directory / name, data)

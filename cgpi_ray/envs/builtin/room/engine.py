"""What the task asks of an engine, and the room that every engine builds.

Lengths are in goal coordinates: seen from the start, x points right and y ahead. Angles are degrees anticlockwise.
"""

from typing import NamedTuple, Protocol

import numpy as np

WALL = 1.6
"""The walls stand at ±WALL on both axes."""
PILLAR = 0.2
"""The radius of the pillar that marks the goal."""
BODY = 0.08
"""How close the agent gets to a wall."""
STRIDE = 0.16
"""A step's length at full speed."""
UNITS = 200
"""Map units of the 3D engines to one goal coordinate. It fits BODY and STRIDE to their stock players."""

Point = tuple[float, float]


class Pose(NamedTuple):
    x: float
    y: float
    heading: float


class Move(NamedTuple):
    """`forward` and `left` are in strides, `turn` in degrees."""

    forward: int = 0
    left: int = 0
    turn: float = 0


class Engine(Protocol):
    def place(self, start: Pose, goal: Point) -> None:
        """Begins an episode, with the agent at rest."""

    def act(self, move: Move) -> None: ...

    def pose(self) -> Pose: ...

    def observe(self) -> np.ndarray:
        """A new array each time."""

    def picture(self) -> np.ndarray:
        """uint8 (size, size, 3)."""

    def close(self) -> None: ...

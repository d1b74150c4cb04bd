"""The room without a 3D engine: the agent sees coordinates and has no inertia."""

from math import cos, hypot, radians, sin

import numpy as np
from PIL import Image, ImageDraw

from cgpi_ray.envs.builtin.room.engine import BODY, PILLAR, STRIDE, WALL, Move, Point, Pose
from cgpi_ray.envs.builtin.room.scenery import COLOURS

OBSERVATIONS = 6
_LIMIT = WALL - BODY
_FARTHEST_GOAL = hypot(_LIMIT + 1, _LIMIT + 1)


def _direction(heading: float) -> Point:
    return cos(radians(heading)), sin(radians(heading))


def _inside(coordinate: float) -> float:
    return min(max(coordinate, -_LIMIT), _LIMIT)


class StateEngine:
    """Observes x, y, the heading's cosine and sine, and how far the goal is ahead and to the left, all in [-1, 1]."""

    def __init__(self, size: int) -> None:
        self._size = size

    def place(self, start: Pose, goal: Point) -> None:
        self._pose, self._goal = start, goal

    def act(self, move: Move) -> None:
        x, y, heading = self._pose
        along_x, along_y = _direction(heading)
        x += STRIDE * (move.forward * along_x - move.left * along_y)
        y += STRIDE * (move.forward * along_y + move.left * along_x)
        self._pose = Pose(_inside(x), _inside(y), heading + move.turn)

    def pose(self) -> Pose:
        return self._pose

    def observe(self) -> np.ndarray:
        x, y, heading = self._pose
        along_x, along_y = _direction(heading)
        to_x, to_y = (self._goal[0] - x) / _FARTHEST_GOAL, (self._goal[1] - y) / _FARTHEST_GOAL
        ahead, left = to_x * along_x + to_y * along_y, to_y * along_x - to_x * along_y
        return np.array([x / WALL, y / WALL, along_x, along_y, ahead, left], np.float32)

    def picture(self) -> np.ndarray:
        """The room from above."""
        scale = self._size / (2 * WALL)

        def pixel(x: float, y: float) -> Point:
            return (WALL + x) * scale, (WALL - y) * scale

        x, y, heading = self._pose
        along_x, along_y = _direction(heading)
        image = Image.new("RGB", (self._size, self._size), COLOURS["floor"])
        draw = ImageDraw.Draw(image)
        draw.circle(pixel(*self._goal), PILLAR * scale, COLOURS["goal"])
        draw.circle(pixel(x, y), BODY * scale, "white")
        draw.line([pixel(x, y), pixel(x + STRIDE * along_x, y + STRIDE * along_y)], "white")
        return np.array(image)

    def close(self) -> None:
        """There is nothing to free."""

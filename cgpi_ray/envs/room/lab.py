"""The room on DeepMind Lab."""

from pathlib import Path
from tempfile import TemporaryDirectory

import deepmind_lab
import numpy as np

from cgpi_ray.envs.room.engine import UNITS, Move, Point, Pose
from cgpi_ray.envs.room.lab_map import write_pk3

_FPS = 10
_DEGREES_A_PIXEL = 0.11 * 60 * 0.96 / _FPS
"""The look action counts mouse pixels of 0.11° at 60 frames a second, on a clock that runs at 0.96."""
_SPAWN_HEIGHT = 16
_SPAWN_FRAMES = 6
"""A new player is shown in a halo for half a second."""
_IDLE = np.zeros(7, np.intc)
_CONSOLE = {
    "net_enabled": 0,  # or it listens on UDP
    "cg_draw2D": 0,
    "cg_drawCrosshairAlways": 0,
    "cg_bobpitch": 0,
    "cg_bobroll": 0,
    "cg_bobup": 0,
    "cg_runpitch": 0,
    "cg_runroll": 0,
}


class LabEngine:
    def __init__(self, size: int) -> None:
        self._folder = TemporaryDirectory(prefix="cgpi-room-")
        assets = Path(self._folder.name, "baselab")
        assets.mkdir()
        write_pk3(assets / "room.pk3")
        config = {
            "width": str(size),
            "height": str(size),
            "fps": str(_FPS),
            "levelDirectory": str(Path(__file__).parent),
            "appendCommand": " ".join(f"+set {name} {value}" for name, value in _CONSOLE.items()),
        }
        self._lab = deepmind_lab.Lab(
            "room", ["RGB_INTERLEAVED", "POSE"], config, renderer="software", temp_folder=self._folder.name
        )

    def place(self, start: Pose, goal: Point) -> None:
        self._lab.write_property("start", f"{round(start.x * UNITS)} {round(start.y * UNITS)} {_SPAWN_HEIGHT}")
        self._lab.write_property("heading", f"{start.heading:f}")
        self._lab.write_property("goal", f"{round(goal[0] * UNITS)} {round(goal[1] * UNITS)} 0")
        self._lab.reset(seed=0)
        self._lab.step(_IDLE, num_steps=_SPAWN_FRAMES)
        self._seen = self._lab.observations()

    def act(self, move: Move) -> None:
        look_right = round(-move.turn / _DEGREES_A_PIXEL)
        self._lab.step(np.array([look_right, 0, -move.left, move.forward, 0, 0, 0], np.intc))
        self._seen = self._lab.observations()

    def pose(self) -> Pose:
        x, y, heading = self._seen["POSE"].tolist()
        return Pose(x / UNITS, y / UNITS, heading)

    def observe(self) -> np.ndarray:
        return self._seen["RGB_INTERLEAVED"].copy()

    def picture(self) -> np.ndarray:
        return self.observe()

    def close(self) -> None:
        self._lab.close()
        self._folder.cleanup()

"""The room on DeepMind Lab."""

from pathlib import Path
from tempfile import TemporaryDirectory

import deepmind_lab
import numpy as np

from cgpi_ray.envs.builtin.room.engine import UNITS, Move, Point, Pose
from cgpi_ray.envs.builtin.room.lab_map import write_pk3

_ANGLE_UNIT = 360 / 2**16
_SPAWN_HEIGHT = 16
_SPAWN_FRAMES = 6
"""A new player is shown in a halo for half a second."""
_CONSOLE = {
    "net_enabled": 0,  # or it listens on UDP
    "sv_fps": 31,  # server frames of 32 ms divide a step's 96 ms, so that no step depends on the clock's phase
    "cg_draw2D": 0,
    "cg_drawCrosshairAlways": 0,
    "cg_bobpitch": 0,
    "cg_bobroll": 0,
    "cg_bobup": 0,
    "cg_runpitch": 0,
    "cg_runroll": 0,
}


def _configured(folder: Path, size: int) -> deepmind_lab.Lab:
    (folder / "baselab").mkdir()
    write_pk3(folder / "baselab" / "room.pk3")
    config = {
        "width": str(size),
        "height": str(size),
        "fps": "10",
        "levelDirectory": str(Path(__file__).parent),
        "appendCommand": " ".join(f"+set {name} {value}" for name, value in _CONSOLE.items()),
    }
    return deepmind_lab.Lab("room", ["RGB_INTERLEAVED", "POSE"], config, renderer="software", temp_folder=str(folder))


class LabEngine:
    def __init__(self, size: int) -> None:
        # Only the first episode reads the map. Playing it here lets the folder go at once, so a kill leaves none.
        with TemporaryDirectory(prefix="cgpi-room-") as folder:
            self._lab = _configured(Path(folder), size)
            self.place(Pose(0, 0, 0), (1, 1))

    def place(self, start: Pose, goal: Point) -> None:
        if self._lab.is_running():
            self._step(Move())  # a turn still on its way to the server would outlast the restart
        self._lab.write_property("start", f"{round(start.x * UNITS)} {round(start.y * UNITS)} {_SPAWN_HEIGHT}")
        self._lab.write_property("heading", f"{start.heading:f}")
        self._lab.write_property("goal", f"{round(goal[0] * UNITS)} {round(goal[1] * UNITS)} 0")
        self._lab.reset(seed=0)
        self._step(Move(), _SPAWN_FRAMES)
        self._seen = self._lab.observations()

    def act(self, move: Move) -> None:
        self._step(move)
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

    def _step(self, move: Move, frames: int = 1) -> None:
        # The engine sums turns across episodes. Whole units of its angles sum without rounding.
        self._lab.write_property("turn", str(round(move.turn / _ANGLE_UNIT) * _ANGLE_UNIT))
        self._lab.step(np.array([0, 0, -move.left, move.forward, 0, 0, 0], np.intc), num_steps=frames)

"""The room on ViZDoom."""

import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import vizdoom
from PIL import Image
from vizdoom import Button, GameVariable

from cgpi_ray.envs.builtin.room import doom_launcher
from cgpi_ray.envs.builtin.room.doom_map import SUMMON_DISTANCE, wad
from cgpi_ray.envs.builtin.room.engine import UNITS, Move, Point, Pose

_TICS = 4
"""Of Doom's 35 a second, in one step. A player then walks about a stride."""
_BUTTONS = [Button.MOVE_FORWARD, Button.MOVE_LEFT, Button.MOVE_RIGHT, Button.TURN_LEFT_RIGHT_DELTA]
_POSE = [GameVariable.POSITION_X, GameVariable.POSITION_Y, GameVariable.ANGLE]


def _write_launcher(folder: Path) -> Path:
    """ViZDoom starts whichever program it is given, with arguments of its own choice."""
    words = [sys.executable, "-I", "-S", doom_launcher.__file__, str(os.getpid()), str(folder), vizdoom.exe_path]
    launcher = folder / "launch"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    launcher.chmod(0o700)
    return launcher


def _configured(folder: Path) -> vizdoom.DoomGame:
    (folder / "room.wad").write_bytes(wad())
    game = vizdoom.DoomGame()
    game.set_vizdoom_path(str(_write_launcher(folder)))
    game.set_doom_game_path(str(Path(vizdoom.root_path, "freedoom2.wad")))
    game.set_doom_scenario_path(str(folder / "room.wad"))
    game.set_doom_config_path(os.devnull)
    game.set_window_visible(False)
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_render_hud(False)
    game.set_render_weapon(False)
    game.set_available_buttons(_BUTTONS)
    game.set_episode_start_time(10)  # a new player ignores buttons for 8 tics
    game.add_game_args("+movebob 0")
    return game


class DoomEngine:
    def __init__(self, size: int) -> None:
        self._size = size
        # The engine holds its files and shared memory open. Removing their names at once leaves none after a kill.
        with TemporaryDirectory(prefix="cgpi-room-") as folder:
            self._game = _configured(Path(folder))
            self._game.init()
        for shared in Path("/dev/shm").glob(f"ViZDoom*{self._game.get_instance_id()}"):
            shared.unlink()

    def place(self, start: Pose, goal: Point) -> None:
        """Console commands do what would otherwise take a compiled script. A new episode's player faces along x."""
        self._game.new_episode()
        self._warp(goal[0] * UNITS - SUMMON_DISTANCE, goal[1] * UNITS)
        self._game.send_game_command("summon Pillar")
        self._warp(start.x * UNITS, start.y * UNITS)
        self.act(Move(turn=start.heading))

    def act(self, move: Move) -> None:
        self._game.make_action([move.forward, move.left > 0, move.left < 0, -move.turn / _TICS], _TICS)

    def pose(self) -> Pose:
        x, y, heading = map(self._game.get_game_variable, _POSE)
        return Pose(x / UNITS, y / UNITS, heading)

    def observe(self) -> np.ndarray:
        screen = Image.fromarray(self._game.get_state().screen_buffer)
        return np.array(screen.resize((self._size, self._size), Image.Resampling.BOX))

    def picture(self) -> np.ndarray:
        return self.observe()

    def close(self) -> None:
        self._game.close()

    def _warp(self, x: float, y: float) -> None:
        self._game.send_game_command(f"warp {round(x)} {round(y)}")

"""Room: walk into a visible pillar, for a reward of 1 that ends the episode."""

from importlib.util import find_spec
from math import dist
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Discrete
from pydantic import Field

from cgpi_ray.envs.builtin.room.engine import PILLAR, Engine, Move, Point, Pose
from cgpi_ray.envs.builtin.room.state import OBSERVATIONS, StateEngine
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.numbers import Whole

ENGINES = ("dmlab", "vizdoom", "state")
SPLITS = {"left-right": 0, "near-far": 1}
"""The axis whose negative half holds the sources."""
GRID = (-0.9, -0.3, 0.3, 0.9)
STARTS = Pose(-0.2, -1.5, 70), Pose(0.2, -1.4, 110)
"""The lowest and highest start. All are out of reach of any goal in [-1, 1]²."""
TURN = 20
MOVES = (Move(forward=1), Move(turn=TURN), Move(turn=-TURN), Move(left=1), Move(left=-1))
"""Forward, turn left, turn right, strafe left and strafe right."""


class _Arguments(Settings):
    size: Whole = Field(ge=16, le=512, multiple_of=4)


def _require_module(engine: str) -> None:
    if engine == "dmlab" and not find_spec("deepmind_lab"):
        raise UsageError(
            "DeepMind Lab is not installed; build it from https://github.com/google-deepmind/lab (see "
            "docs/users/build.md there), or run the same task on ViZDoom: env 'room-vizdoom' (--set "
            "env.engine=vizdoom), with the extra `pixels`"
        )
    if engine == "vizdoom" and not find_spec("vizdoom"):
        raise UsageError("ViZDoom is not installed; it comes with the extra `pixels`: pip install vizdoom")


def _started(engine: str, size: int) -> Engine:
    if engine == "dmlab":
        from cgpi_ray.envs.builtin.room.lab import LabEngine

        return LabEngine(size)
    if engine == "vizdoom":
        from cgpi_ray.envs.builtin.room.doom import DoomEngine

        return DoomEngine(size)
    return StateEngine(size)


def _checked_goal(goal: Any) -> Point:
    try:
        x, y = np.asarray(goal, np.float64).tolist()
        if abs(x) <= 1 and abs(y) <= 1:
            return x, y
    except (TypeError, ValueError):
        pass
    raise UsageError(f"bad value {goal!r} for goal: input should be two coordinates from -1 to 1")


class Room(gymnasium.Env[np.ndarray, Any]):
    """`reset(options={"goal": g})` puts the pillar at g; without it, at one of `source_goals` (goals, 2).

    The 3D engines show one uint8 frame (size, size, 3), and start at the first reset. `exact` says whether a seed, a
    goal and the actions determine the observations, whatever the instance did before.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, engine: str = "vizdoom", split: str = "left-right", size: int = 84, render_mode: str | None = None
    ) -> None:
        if engine not in ENGINES:
            raise unknown("engine", engine, ENGINES)
        if split not in list(SPLITS):
            raise unknown("split", split, SPLITS)
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("render_mode", render_mode, self.metadata["render_modes"])
        self.size = _Arguments.checked(size=size).size
        _require_module(engine)
        self.engine, self.split, self.render_mode = engine, split, render_mode
        self.exact = True
        goals = np.array([(x, y) for y in GRID for x in GRID])
        is_source = goals[:, SPLITS[split]] < 0
        self.source_goals, self.target_goals = goals[is_source], goals[~is_source]
        self.action_space = Discrete(len(MOVES))
        if engine == "state":
            self.observation_space = Box(-1, 1, (OBSERVATIONS,), np.float32)
        else:
            self.observation_space = Box(0, 255, (self.size, self.size, 3), np.uint8)
        self._world: Engine | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        options = options or {}
        for name in options:
            if name != "goal":
                raise unknown("reset option", name, ["goal"])
        # Drawn first, so that a seed gives the same start with and without a goal.
        start = Pose(*self.np_random.uniform(*STARTS).tolist())
        self._goal = _checked_goal(options["goal"] if options else self.np_random.choice(self.source_goals))
        self._world = self._world or _started(self.engine, self.size)
        self._world.place(start, self._goal)
        return self._world.observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if not 0 <= action < len(MOVES):
            raise ValueError(f"action must be from 0 to {len(MOVES) - 1}; got {action}")
        world = self._running()
        world.act(MOVES[action])
        reached = dist(world.pose()[:2], self._goal) < PILLAR
        return world.observe(), float(reached), reached, False, {}

    @property
    def pose(self) -> Pose:
        """Where the engine says that the agent is."""
        return self._running().pose()

    def render(self) -> Any:
        return self._running().picture() if self.render_mode else None

    def close(self) -> None:
        world, self._world = self._world, None
        if world:
            world.close()

    def _running(self) -> Engine:
        if self._world is None:
            raise ResetNeeded("the room has no episode; call reset() first")
        return self._world

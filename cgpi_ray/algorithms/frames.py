"""Replay for learned features. It stores each frame once, and the goal and noise in place of z, as w̃ moves."""

from typing import Any

import numpy as np

from cgpi_ray.algorithms.base import Transition
from cgpi_ray.algorithms.replay import Ring
from cgpi_ray.arrays import Arrays, prefixed, under

CHUNK_STEPS = 256


class FrameReplay(Ring):
    """Step t keeps the newest frame of its s. That of its s' is step t + 1's, unless t is the last of an episode."""

    RECORDS = "age", "goal", "noise", "action", "reward", "terminated", "truncated"

    def __init__(
        self, size: int, obs_shape: tuple[int, ...], dtype: Any, goal_size: int, z_shape: tuple[int, int]
    ) -> None:
        super().__init__(size)
        self._stack, *shape = obs_shape
        # Whole chunks, with room for the frames that precede the oldest step.
        self._frames = np.zeros((((size + self._stack) // CHUNK_STEPS + 2) * CHUNK_STEPS, *shape), dtype)
        self._last_frames: dict[int, np.ndarray] = {}
        self.age, self.reward = np.zeros(size, np.int64), np.zeros(size, np.float32)
        self.goal, self.noise = np.zeros((size, goal_size), np.float32), np.zeros((size, *z_shape), np.float32)

    def add(self, step: Transition, noise: np.ndarray, goal: np.ndarray, age: int) -> None:
        """`age` counts the steps before this one in its episode."""
        number = self.steps
        if age:  # nothing ended, so this step's frame serves the one before
            self._last_frames.pop(number - 1, None)
        elif number:  # an engine that cannot be replayed cuts its episode short on resuming
            self.truncated[self.newest] = not self.terminated[self.newest]
        slot = self._claim_slot(step)
        self.goal[slot], self.age[slot], self.noise[slot], self.reward[slot] = goal, age, noise, step.phi
        self._frames[number % len(self._frames)] = step.obs[-1]
        if not step.terminated:  # otherwise s' is never valued
            self._last_frames[number] = step.next_obs[-1].copy()
        self._last_frames.pop(number - len(self._frames), None)

    def stacks(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """s and s'. An episode's first frame fills in for those before it."""
        newest = self.steps - 1
        steps = newest - (newest - slots) % self.size
        back = np.minimum(np.arange(self._stack)[::-1], self.age[slots, None])
        seen = steps[:, None] - back
        following = np.column_stack([seen[:, 1:], steps + ~self.terminated[slots]])
        obs, next_obs = (self._frames[index % len(self._frames)] for index in (seen, following))
        for row, step in enumerate(steps.tolist()):
            if step in self._last_frames:
                next_obs[row, -1] = self._last_frames[step]
        return obs, next_obs

    def live_chunks(self) -> range:
        """A chunk is complete once a later step exists. These are the complete ones that replay still reads."""
        oldest = max(0, self.steps - self.size - self._stack)
        return range(oldest // CHUNK_STEPS, max(0, self.steps - 1) // CHUNK_STEPS)

    def chunk(self, index: int) -> Arrays:
        steps = range(index * CHUNK_STEPS, min(self.steps, (index + 1) * CHUNK_STEPS))
        last = {f"last.{step}": self._last_frames[step] for step in steps if step in self._last_frames}
        return {"frames": self._frames[steps.start % len(self._frames) :][: len(steps)].copy(), **last}

    def load_chunk(self, index: int, arrays: Arrays) -> None:
        self._frames[index * CHUNK_STEPS % len(self._frames) :][: len(arrays["frames"])] = arrays["frames"]
        self._last_frames |= {int(step): frame.copy() for step, frame in under("last.", arrays).items()}

    def state(self) -> Arrays:
        return super().state() | prefixed("tail.", self.chunk(self.live_chunks().stop))

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self.load_chunk(self.live_chunks().stop, under("tail.", state))

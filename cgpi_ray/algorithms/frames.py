"""Replay for learned features. It stores each frame once, and the goal and noise in place of z, as w̃ moves."""

import numpy as np

from cgpi_ray.algorithms.networks.feature_model import FeatureModel
from cgpi_ray.algorithms.networks.model import Weights, prefixed, under
from cgpi_ray.algorithms.replay import Minibatch, Replay
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.settings.hyperparameters import Hyperparameters

CHUNK_STEPS = 256


class FrameReplay(Replay):
    """Step t keeps the newest frame of its s. That of its s' is step t + 1's, unless t is the last of an episode."""

    _RECORDS = "age", "goal", "noise", "action", "reward", "terminated"
    _model: FeatureModel

    def __init__(self, env: EnvInfo, settings: Hyperparameters, model: FeatureModel) -> None:
        size, (self._stack, *shape) = settings.replay_size, env.observations.shape
        self._model, self._steps = model, 0
        # Whole chunks, with room for the frames that precede the oldest step.
        self._frames = np.zeros(
            (((size + self._stack) // CHUNK_STEPS + 2) * CHUNK_STEPS, *shape), env.observations.dtype
        )
        self._last_frames: dict[int, np.ndarray] = {}
        self.age, self.action = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self.goal = np.zeros((size, env.d), np.float32)
        self.noise = np.zeros((size, settings.policy_samples, model.d), np.float32)
        self.reward, self.terminated = np.zeros(size, np.float32), np.zeros(size, bool)

    def place(self, goal: np.ndarray, age: int) -> None:
        """Says where the next transition is: its episode's goal, and the steps before it in that episode."""
        slot = self._steps % len(self.age)
        self.goal[slot], self.age[slot] = goal, age
        if age:  # nothing ended, so this step's frame serves the one before
            self._last_frames.pop(self._steps - 1, None)

    def store(
        self,
        step: int,
        obs: np.ndarray,
        z: np.ndarray,
        action: int,
        phi: np.ndarray,
        next_obs: np.ndarray,
        terminated: bool,
    ) -> None:
        slot, self._steps = step % len(self.age), step + 1
        self.noise[slot], self.action[slot], self.reward[slot], self.terminated[slot] = z, action, phi, terminated
        self._frames[step % len(self._frames)] = obs[-1]
        if not terminated:  # otherwise s' is never valued
            self._last_frames[step] = next_obs[-1].copy()
        self._last_frames.pop(step - len(self._frames), None)

    def stacks(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """s and s'. An episode's first frame fills in for those before it."""
        newest = self._steps - 1
        steps = newest - (newest - slots) % len(self.age)
        back = np.minimum(np.arange(self._stack)[::-1], self.age[slots, None])
        seen = steps[:, None] - back
        following = np.column_stack([seen[:, 1:], steps + ~self.terminated[slots]])
        obs, next_obs = (self._frames[index % len(self._frames)] for index in (seen, following))
        for row, step in enumerate(steps.tolist()):
            if step in self._last_frames:
                next_obs[row, -1] = self._last_frames[step]
        return obs, next_obs

    def minibatch(self, slots: np.ndarray) -> Minibatch:
        (obs, next_obs), actions = self.stacks(slots), self.action[slots]
        phi, tasks = self._model.regress(obs, actions, self.goal[slots], self.reward[slots])
        z = tasks[:, None] + self.noise[slots]
        outcomes = np.arange(len(slots)), phi, self.terminated[slots], self._model.target(next_obs, z)
        return Minibatch(obs, z, actions, next_obs, outcomes)

    def live_chunks(self) -> range:
        """A chunk is complete once a later step exists. These are the complete ones that replay still reads."""
        oldest = max(0, self._steps - len(self.age) - self._stack)
        return range(oldest // CHUNK_STEPS, max(0, self._steps - 1) // CHUNK_STEPS)

    def chunk(self, index: int) -> Weights:
        steps = range(index * CHUNK_STEPS, min(self._steps, (index + 1) * CHUNK_STEPS))
        last = {f"last.{step}": self._last_frames[step] for step in steps if step in self._last_frames}
        return {"frames": self._frames[steps.start % len(self._frames) :][: len(steps)].copy(), **last}

    def load_chunk(self, index: int, arrays: Weights) -> None:
        self._frames[index * CHUNK_STEPS % len(self._frames) :][: len(arrays["frames"])] = arrays["frames"]
        self._last_frames |= {int(step): frame.copy() for step, frame in under("last.", arrays).items()}

    def state(self, steps: int) -> Weights:
        return super().state(steps) | prefixed("replay.tail.", self.chunk(self.live_chunks().stop))

    def restore(self, state: Weights) -> None:
        super().restore(state)
        self._steps = int(state["steps"])
        self.load_chunk(self.live_chunks().stop, under("replay.tail.", state))

    def forget_targets(self) -> None:
        """None are kept."""

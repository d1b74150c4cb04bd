"""The USFA's replay buffer, and the minibatches that it gives."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from cgpi_ray.algorithms.base import Transition
from cgpi_ray.arrays import Arrays


class Batch(NamedTuple):
    """N transitions. A subclass of `USFA` gets them as torch tensors on the CPU."""

    slots: Any
    """Their places in the replay buffer (N,)."""
    obs: Any
    z: Any
    """The policy vectors that were drawn when each was made (N, policies, d)."""
    action: Any
    phi: Any
    next_obs: Any
    terminated: Any


class Ring:
    """The latest `size` steps. Step t, counted from 0, lies in slot t % size."""

    RECORDS: ClassVar[tuple[str, ...]]
    """The arrays with a row for each slot, which a checkpoint keeps."""

    def __init__(self, size: int) -> None:
        self.size, self.steps = size, 0
        self.action = np.zeros(size, np.int64)
        self.terminated, self.truncated = np.zeros(size, bool), np.zeros(size, bool)

    def __len__(self) -> int:
        """The slots that are filled, which are those from 0."""
        return min(self.steps, self.size)

    @property
    def newest(self) -> int:
        """The slot that was written last."""
        return (self.steps - 1) % self.size

    def following(self, slots: Any) -> np.ndarray:
        """The slot of each one's next step. A slot stays as it is if its episode ended or it is the newest."""
        slots = np.asarray(slots)
        stays = self.terminated[slots] | self.truncated[slots] | (slots == self.newest)
        return np.where(stays, slots, (slots + 1) % self.size)

    def _claim_slot(self, step: Transition) -> int:
        slot = self.steps % self.size
        self.steps += 1
        self.action[slot], self.terminated[slot], self.truncated[slot] = step.action, step.terminated, step.truncated
        return slot

    def state(self) -> Arrays:
        records = {name: getattr(self, name)[: len(self)].copy() for name in self.RECORDS}
        return records | {"steps": np.array(self.steps, np.int64)}

    def load_state(self, state: Arrays) -> None:
        self.steps = int(state["steps"])
        for name in self.RECORDS:
            filled = getattr(self, name)[: len(self)]
            filled[:] = state[name].reshape(filled.shape)


class Replay(Ring):
    """Transitions with their policy vectors."""

    RECORDS = "obs", "next_obs", "z", "action", "phi", "terminated", "truncated"

    def __init__(self, size: int, obs_shape: tuple[int, ...], policies: int, d: int) -> None:
        super().__init__(size)
        self.obs, self.next_obs = (np.zeros((size, *obs_shape), np.float32) for _ in range(2))
        self.z, self.phi = np.zeros((size, policies, d), np.float32), np.zeros((size, d), np.float32)

    def add(self, step: Transition, z: np.ndarray) -> None:
        slot = self._claim_slot(step)
        self.obs[slot], self.z[slot], self.phi[slot], self.next_obs[slot] = step.obs, z, step.phi, step.next_obs

    def batch(self, slots: np.ndarray) -> Batch:
        return Batch(
            slots,
            self.obs.take(slots, 0),
            self.z.take(slots, 0),
            self.action[slots],
            self.phi.take(slots, 0),
            self.next_obs.take(slots, 0),
            self.terminated[slots],
        )

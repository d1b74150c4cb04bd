"""The target network's outputs for the transitions in replay, which hold until the next copy of the network."""

import numpy as np

from cgpi_ray.algorithms.networks.psi import Psi
from cgpi_ray.algorithms.replay import Replay
from cgpi_ray.arrays import Arrays
from cgpi_ray.kernels.bootstrap import claim_stale
from cgpi_ray.settings.hyperparameters import Hyperparameters

_SLOTS_A_PASS = 64


class TargetCache:
    """ψ_target(s', z) for each slot. A network that may not be cached fills the sampled slots in every update."""

    def __init__(self, replay: Replay, target: Psi, actions: int, settings: Hyperparameters) -> None:
        size, policies, d = replay.z.shape
        self._replay, self._target, self._steps = replay, target, 0
        self._psi, self._fresh = np.zeros((size, policies, actions, d), np.float32), np.zeros(size, bool)
        self._stale = np.zeros(size, np.int64)
        # Where nearly every slot is sampled between two copies, few large passes cost less than many small ones.
        self._fills_all = 4 * size <= settings.target_period * settings.batch_size

    @staticmethod
    def pays(target: Psi, settings: Hyperparameters) -> bool:
        """Not if few slots are sampled twice between two copies. Stored runs of other networks went through it."""
        return settings.target_period * settings.batch_size >= settings.replay_size or not target.may_be_cached

    def forget(self) -> None:
        self._fresh[:] = False

    def filled(self, slots: np.ndarray) -> np.ndarray:
        """The whole cache, up to date in these slots."""
        self._forget_overwritten()
        if not self._target.may_be_cached:
            self._fill(slots)
        elif count := claim_stale(self._fresh, slots, self._stale):
            if self._fills_all:
                count += claim_stale(self._fresh, np.arange(len(self._replay)), self._stale[count:])
            for start in range(0, count, _SLOTS_A_PASS):
                self._fill(self._stale[start : min(count, start + _SLOTS_A_PASS)])
        return self._psi

    def _fill(self, slots: np.ndarray) -> None:
        self._psi[slots] = self._target(self._replay.next_obs.take(slots, 0), self._replay.z.take(slots, 0))

    def _forget_overwritten(self) -> None:
        steps = self._replay.steps
        if steps == self._steps + 1:
            self._fresh[self._steps % self._replay.size] = False
        elif steps != self._steps:
            self.forget()
        self._steps = steps

    def state(self) -> Arrays:
        """Nothing, unless refilling the cache could give other bits."""
        if self._target.rows_are_exact or not self._target.may_be_cached:
            return {}
        self._forget_overwritten()
        return {"fresh": self._fresh.copy(), "psi": self._psi[self._fresh]}

    def load_state(self, state: Arrays) -> None:
        self._steps = self._replay.steps
        self._fresh[:] = state.get("fresh", False)
        if state:
            self._psi[self._fresh] = state["psi"]

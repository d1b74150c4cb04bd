"""Joins the parts of a `USFA` that a user has written in torch to those that run as compiled code on NumPy arrays."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cgpi_ray.algorithms.networks.psi import Optimiser, Psi
from cgpi_ray.algorithms.replay import Batch, Replay
from cgpi_ray.algorithms.target_cache import TargetCache
from cgpi_ray.arrays import Arrays, prefixed, under
from cgpi_ray.errors import MisbehaviourError
from cgpi_ray.kernels.bootstrap import discounted_best, squared_error

_MAY_EDIT_REPLAY = ("learn", "update", "store", "sample")
_MAY_SEE_TARGETS = ("act", "choose_action", "td_target", "bootstrap", "psi", "target_psi")

_first_rows = cache(np.arange)


class Missing:
    """A class attribute that explains why an instance lacks it."""

    def __init__(self, hint: str) -> None:
        self._hint = hint

    def __get__(self, usfa: Any, owner: type) -> Any:
        if usfa is None:
            return self
        raise MisbehaviourError(f"in the algorithm {owner.__name__}, {self._hint}")


class Bridge:
    """It converts and checks what crosses between the two, since compiled loops would misread a wrong shape.

    The paper's own class never needs a tensor, so it gets arrays throughout and torch is not loaded.
    """

    def __init__(self, usfa: Any) -> None:
        self._usfa, self._online, self._target = usfa, usfa.psi_network, usfa.target_psi_network
        self._z_shape = usfa.settings.policy_samples, self._online.d
        self._torch: Any = None
        self._sampled = self._sampled_arrays = Batch._make([None] * len(Batch._fields))
        self.has_own_loss = usfa.overrides("loss")
        self._adam: Optimiser | None = None
        self._cache: TargetCache | None = None
        has_plain_replay = isinstance(usfa.replay, Replay) and not any(map(usfa.overrides, _MAY_EDIT_REPLAY))
        if has_plain_replay and TargetCache.pays(self._target, usfa.settings):
            self._cache = TargetCache(usfa.replay, self._target, usfa.actions, usfa.settings)
        self._next_psi: np.ndarray | None = None
        is_torch = self._online.may_be_cached and not self._online.rows_are_exact
        self._looks_ahead = is_torch and has_plain_replay and not any(map(usfa.overrides, _MAY_SEE_TARGETS))
        if not usfa.is_papers():
            import torch

            self._torch = torch
            for name in filter(usfa.overrides, ("td_target", "update_target")):
                setattr(usfa, name, torch.no_grad()(getattr(usfa, name)))
        if not any(map(usfa.overrides, ("td_target", "bootstrap", "psi", "target_psi"))):
            usfa.td_target = self._compiled_td_target

    def given(self, arrays: Batch) -> Batch:
        """A batch as the algorithm's methods get it."""
        self._sampled_arrays = arrays
        self._sampled = Batch._make(map(self._torch.from_numpy, arrays)) if self._torch else arrays
        return self._sampled

    def taken(self, batch: Batch, target: Any) -> tuple[Batch, np.ndarray]:
        """A batch and its TD targets as arrays."""
        arrays = self._sampled_arrays if batch is self._sampled else self._checked_batch(batch)
        return arrays, self._checked("td_target must return", target, arrays.z.shape) if self._torch else target

    def _checked_batch(self, batch: Batch) -> Batch:
        if not isinstance(batch, Batch):
            raise self._mistake(f"sample must return a cgpi_ray.Batch; it returned {type(batch).__name__}")
        count, d, said = len(batch.action), self._online.d, "a batch must have"
        action = self._checked(f"{said} action", batch.action, (count,), np.int64)
        if not count or action.min() < 0 or action.max() >= self._usfa.actions:
            raise self._mistake(f"{said} at least one action, each from 0 to {self._usfa.actions - 1}")
        obs, next_obs = (
            self._checked(f"{said} {name}", getattr(batch, name), (count, *self._usfa.obs_shape))
            for name in ("obs", "next_obs")
        )
        return Batch(
            np.asarray(batch.slots),
            obs,
            self._checked(f"{said} z", batch.z, (count, -1, d)),
            action,
            self._checked(f"{said} phi", batch.phi, (count, d)),
            next_obs,
            self._checked(f"{said} terminated", batch.terminated, (count,), bool),
        )

    def checked_task(self, w: Any) -> np.ndarray:
        return self._checked("task must return", w, self._z_shape[1:], np.float64).copy() if self._torch else w

    def checked_policy_vectors(self, z: Any) -> np.ndarray:
        return self._checked("policy_vectors must return", z, self._z_shape) if self._torch else z

    def checked_slots(self, given: Any) -> np.ndarray:
        slots = self._checked("minibatch needs slots of", given, (-1,), np.int64)
        if slots.min() < 0 or slots.max() >= len(self._usfa.replay):
            raise self._mistake(f"minibatch needs filled slots, from 0 to {len(self._usfa.replay) - 1}")
        return slots

    def _checked(self, rule: str, value: Any, shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
        """-1 in `shape` stands for any size but 0."""
        try:
            array = np.asarray(value.numpy(force=True) if hasattr(value, "numpy") else value, dtype, order="C")
        except (TypeError, ValueError):
            raise self._mistake(f"{rule} numbers; got {type(value).__name__}") from None
        if array.shape != shape and not (
            array.ndim == len(shape)
            and all(has == wanted or (wanted == -1 and has) for has, wanted in zip(array.shape, shape, strict=True))
        ):
            got = "None" if value is None else array.shape
            raise self._mistake(f"{rule} shape {str(shape).replace('-1', 'any')}; got {got}")
        return array

    def _mistake(self, text: str) -> MisbehaviourError:
        return MisbehaviourError(f"in the algorithm {type(self._usfa).__name__}, {text}")

    def predicted(self, network: Psi, obs: Any, z: Any) -> Any:
        z = self._checked("psi needs z of", z, (-1, -1, network.d))
        psi = network(self._checked("psi needs obs of", obs, (len(z), *self._usfa.obs_shape)), z).copy()
        return self._torch.from_numpy(psi) if self._torch else psi

    def acting_psi(self, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
        """ψ (1, policies, actions, d) for the current step.

        A call into torch costs more than one row does. So where it can, this also computes the next states of the
        step's coming minibatch, as the weights will not change before they are needed.
        """
        usfa = self._usfa
        if self._looks_ahead and usfa.updates:
            slots, replay = usfa.draws.slots(usfa.steps), usfa.replay
            if usfa.steps % replay.size not in slots.tolist():  # that slot is about to be written
                states = np.concatenate([obs[None], replay.next_obs.take(slots, 0)])
                psi = self._online(states, np.concatenate([z[None], replay.z.take(slots, 0)]))
                self._next_psi = psi[1:]
                return psi[:1]
        return self._online(obs[None], z[None])

    def _compiled_td_target(self, batch: Batch) -> Any:
        """The twin of `USFA.td_target`."""
        arrays = self._sampled_arrays if batch is self._sampled else self._checked_batch(batch)
        if self._cache and batch is self._sampled:
            values, rows = self._cache.filled(arrays.slots), arrays.slots
        else:
            values, rows = self._target(arrays.next_obs, arrays.z), _first_rows(len(arrays.z))
        online = self._online(arrays.next_obs, arrays.z) if self._next_psi is None else self._next_psi
        self._next_psi, gamma, target = None, self._usfa.settings.gamma, np.empty(arrays.z.shape, np.float32)
        discounted_best(online, arrays.z, arrays.phi, arrays.terminated, values, rows, gamma, target)
        return self._torch.from_numpy(target) if self._torch else target

    def forget_targets(self) -> None:
        if self._cache:
            self._cache.forget()

    def stop_caching_targets(self) -> None:
        self._cache = None

    def loss_and_gradient(self, psi: np.ndarray, actions: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
        """`USFA.loss` and its gradient by psi (N, policies, actions, d), of whose policies the first have a target."""
        gradient = np.zeros(psi.shape, np.float32)
        if not self.has_own_loss:
            return squared_error(psi, actions, target, gradient), gradient
        torch, places = self._torch, (np.arange(len(psi)), slice(target.shape[1]), actions)
        taken = torch.from_numpy(psi[places]).requires_grad_()
        with torch.enable_grad():
            loss = self._usfa.loss(taken, torch.from_numpy(target))
        if not (isinstance(loss, torch.Tensor) and loss.numel() == 1 and loss.requires_grad):
            got = f"shape {tuple(loss.shape)}" if np.ndim(getattr(loss, "data", 0)) else "a constant"
            raise self._mistake(f"loss must return one number, as a tensor that depends on psi; got {got}")
        loss.backward()
        if taken.grad is not None:
            gradient[places] = taken.grad.numpy()
        return loss.item(), gradient

    def build_optimiser(self) -> Any:
        self.step_optimiser: Callable[[], Any]
        if not self._usfa.overrides("build_optimiser"):
            self._adam = self._online.adam(self._usfa.settings.lr)
            self.step_optimiser = self._adam.step
            return None
        from cgpi_ray.algorithms.networks.linear_stack import DenseCopies

        copies = DenseCopies(each for each in self._online.module.parameters() if each.requires_grad)
        optimiser = self._usfa.build_optimiser(copies.parameters)
        if not isinstance(optimiser, self._torch.optim.Optimizer):
            raise self._mistake(f"build_optimiser must return a torch optimiser; got {type(optimiser).__name__}")
        self.step_optimiser = lambda: copies.step(self._usfa.optimiser)
        return optimiser

    def state(self) -> Arrays:
        """The built-in optimiser's and the cache's. A user's optimiser is saved as any other attribute is."""
        state = self._online.training_state() | (prefixed("adam.", self._adam.state()) if self._adam else {})
        return state | (prefixed("targets.", self._cache.state()) if self._cache else {"uncached": np.array(True)})

    def load_state(self, state: Arrays) -> None:
        self._online.load_training_state(state)
        if self._adam:
            self._adam.load_state(under("adam.", state))
        if "uncached" in state:
            self.stop_caching_targets()
        if self._cache:
            self._cache.load_state(under("targets.", state))

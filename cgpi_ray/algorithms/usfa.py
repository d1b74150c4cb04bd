"""`USFA`: the paper's learner, written to be subclassed. Its equations are in core/td.py."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpi_ray.algorithms.base import Algorithm, Transition
from cgpi_ray.algorithms.bridge import Bridge, Missing
from cgpi_ray.algorithms.frames import FrameReplay
from cgpi_ray.algorithms.networks.numba_mlp import NumbaMLP
from cgpi_ray.algorithms.randomness import StepDraws, Stream, generator
from cgpi_ray.algorithms.replay import Batch, Replay
from cgpi_ray.arrays import Arrays, prefixed, under
from cgpi_ray.core import td
from cgpi_ray.kernels.bootstrap import best_choice
from cgpi_ray.kernels.mlp import initial_weights
from cgpi_ray.settings.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from cgpi_ray.envs.info import EnvInfo

Tensor = Any


class USFA(Algorithm):
    """A universal successor features approximator, trained as in Kim, Park and Kim (2022).

    Override any one method. Those that act take NumPy arrays, and those that learn take torch tensors. Each part that
    is left alone runs as compiled code with the same result.
    """

    Settings = Hyperparameters
    method = "CGPI-T"
    _sampled_at: int
    _first_update: int
    # An instance's own attributes take the place of these.
    _bridge: Any = Missing("its setup must call super().setup() first")
    z: Any = Missing("its act must call super().act(obs); to explore in another way, override choose_action")

    def act(self, obs: np.ndarray) -> int:
        self.w = self._bridge.checked_task(self.task())
        self.z = self._bridge.checked_policy_vectors(self.policy_vectors(self.w))
        return self.choose_action(obs)

    def learn(self, transition: Transition) -> None:
        self.store(transition)
        if self.steps >= self._first_update:
            self.update()

    def update(self) -> None:
        self.psi_network.zero_gradient()
        self.batch = self.sample()
        target = self.td_target(self.batch)
        self.log(loss=self.backward(self.batch, target))
        self.apply_gradient()
        self.updates += 1
        self.update_target()

    # Acting

    def task(self) -> np.ndarray:
        """The task w (d,) to act on in this step: a source, drawn uniformly."""
        return self.draws.source(self.steps)

    def policy_vectors(self, w: np.ndarray) -> np.ndarray:
        """The policies z (policy_samples, d) to act by in this step and to train it on: z ~ N(w, σ² I)."""
        return self.draws.around(w, self.steps)

    def epsilon(self) -> float:
        return self.settings.epsilon

    def choose_action(self, obs: np.ndarray) -> int:
        """ε-greedy on GPI's values, max_z ψ(s, z)[a]·w, for this step's `self.z` and `self.w`."""
        action = self.draws.random_action(self.steps, self.epsilon())
        return best_choice(self._bridge.acting_psi(obs, self.z), self.w) if action is None else action

    # Learning

    def store(self, transition: Transition) -> None:
        self.replay.add(transition, self.z)

    def sample(self) -> Batch:
        """`batch_size` transitions, drawn uniformly with replacement."""
        # The draws hold one minibatch a step, for a buffer that gets one transition a step.
        if self._sampled_at < self.steps == self.replay.steps and self.steps >= self._first_update:
            self._sampled_at, slots = self.steps, self.draws.slots(self.steps - 1)
        else:
            slots = self.rng.integers(len(self.replay), size=self.settings.batch_size)
        return self._bridge.given(self._batch_at(slots))

    def td_target(self, batch: Batch) -> Tensor:
        """y (N, policies, d). No gradient flows through it."""
        discount = self.settings.gamma * ~batch.terminated
        return td.td_target(batch.phi, discount, self.bootstrap(batch.next_obs, batch.z))

    def loss(self, psi: Tensor, target: Tensor) -> Tensor:
        """One number, from ψ(s, z) of the actions taken and from y. Both are (N, policies, d)."""
        return td.td_loss(psi, target)

    def backward(self, batch: Batch, target: Tensor) -> float:
        """Computes the gradient of `loss` by the network's weights, and returns the loss."""
        batch, target = self._bridge.taken(batch, target)
        psi = self.psi_network.forward_train(batch.obs, batch.z)
        loss, gradient = self._bridge.loss_and_gradient(psi, batch.action, target)
        self.psi_network.backward(gradient)
        return loss

    def build_optimiser(self, parameters: list[Tensor]) -> Any:
        import torch

        return torch.optim.Adam(parameters, lr=self.settings.lr)

    def apply_gradient(self) -> None:
        self._bridge.step_optimiser()

    def update_target(self) -> None:
        """Copies the online network to the target network after every `target_period` updates."""
        if self.updates % self.settings.target_period == 0:
            self.target_psi_network.copy_from(self.psi_network)
            self._bridge.forget_targets()

    # For use in the methods above

    def minibatch(self, slots: Any) -> Batch:
        """The transitions in these slots of `self.replay`."""
        return self._bridge.given(self._batch_at(self._bridge.checked_slots(slots)))

    def psi(self, obs: Any, z: Any) -> Tensor:
        """ψ (N, policies, actions, d) of the online network, without gradient, for z (N, policies, d)."""
        return self._bridge.predicted(self.psi_network, obs, z)

    def target_psi(self, obs: Any, z: Any) -> Tensor:
        return self._bridge.predicted(self.target_psi_network, obs, z)

    def bootstrap(self, obs: Tensor, z: Tensor) -> Tensor:
        """ψ_target(s, z) (N, policies, d) of the action that the online network prefers on each z."""
        return td.bootstrap(self.psi(obs, z), self.target_psi(obs, z), z)

    @property
    def target_network(self) -> Any:
        """The target network as a torch module, as `network` is the online one."""
        self._bridge.stop_caching_targets()
        return self.target_psi_network.module

    # Its parts, and their checkpoint

    def build_network(self) -> Any:
        if self.context.network:
            return self.context.network(self.obs_shape, self.actions, self.d)
        self.obs_shape = (int(np.prod(self.obs_shape)),)
        sizes = [self.obs_shape[0] + self.d, *self.settings.hidden, self.actions * self.d]
        return NumbaMLP(initial_weights(sizes, rng=generator(self.context.seed, Stream.WEIGHTS)), self.d)

    def setup(self) -> None:
        before = set(vars(self))
        self.psi_network.set_mode(training=False)  # only `forward_train` leaves this mode
        self.target_psi_network = self.psi_network.copy()
        self.replay: Any
        self.replay, self.draws = self._build_replay_and_draws()
        self.updates, self._sampled_at, self._first_update = 0, 0, self.settings.first_update
        self._bridge = Bridge(self)
        self._not_saved |= vars(self).keys() - before | {"network", "batch"}
        self.optimiser = self._bridge.build_optimiser()

    def _build_replay_and_draws(self) -> tuple[Any, StepDraws]:
        settings = self.settings
        replay = Replay(settings.replay_size, self.obs_shape, settings.policy_samples, self.d)
        return replay, StepDraws(self.context.seed, self.sources, self.actions, settings)

    def _batch_at(self, slots: np.ndarray) -> Batch:
        return self.replay.batch(slots)

    def _parts(self) -> dict[str, Any]:
        parts = {"online.": self.psi_network, "target.": self.target_psi_network, "": self._bridge}
        return parts if self._has_own_replay else {"replay.": self.replay} | parts

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | ({"replay": self.replay} if self._has_own_replay else {})

    @property
    def _has_own_replay(self) -> bool:
        return type(self.replay) not in (Replay, FrameReplay)

    def state(self) -> Arrays:
        state = super().state() | {"updates": np.array(self.updates, np.int64)}
        for prefix, part in self._parts().items():
            state |= prefixed(prefix, part.state())
        return state

    def load_state(self, state: Arrays) -> None:
        self.updates = int(state["updates"])
        for prefix, part in self._parts().items():
            part.load_state(under(prefix, state))
        super().load_state(state)

    @classmethod
    def training_bytes(cls, env: "EnvInfo", settings: Hyperparameters) -> int:
        inputs, policies = env.observations.input_size, settings.policy_samples
        sizes = [inputs + env.d, *settings.hidden, env.actions * env.d]
        # The factors count working copies, and the two more of everything stored that a checkpoint briefly holds.
        parameters = 14 * sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
        activations = 3 * settings.batch_size * policies * sum(sizes)
        transition = 3 * (2 * inputs + (policies + 1) * env.d + 3) + policies * sizes[-1]
        return 4 * (parameters + activations + settings.replay_size * transition)

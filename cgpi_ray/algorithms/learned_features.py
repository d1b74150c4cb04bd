"""The USFA for environments without φ. It learns φ̃ and w̃ by regressing φ̃(s, a)·w̃(g) on the reward."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cgpi_ray.algorithms.base import Transition
from cgpi_ray.algorithms.frames import FrameReplay
from cgpi_ray.algorithms.randomness import StepDraws
from cgpi_ray.algorithms.replay import Batch
from cgpi_ray.algorithms.usfa import USFA
from cgpi_ray.settings.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from cgpi_ray.envs.info import EnvInfo

_TORCH_AND_ENGINES = 750_000_000


class LearnedFeatureUSFA(USFA):
    """The task is the episode's goal g, and the policy vectors are drawn around w̃(g)."""

    psi_network: Any

    def act(self, obs: np.ndarray) -> int:
        self._place = self.episode.goal, self.episode.steps
        return super().act(obs)

    def task(self) -> np.ndarray:
        return self.psi_network.task_vectors(self.episode.goal)

    def policy_vectors(self, w: np.ndarray) -> np.ndarray:
        return w.astype(np.float32) + self.draws.noise(self.steps).astype(np.float32)

    def store(self, transition: Transition) -> None:
        noise = self.z - self.w if self.overrides("policy_vectors") else self.draws.noise(self.steps - 1)
        self.replay.add(transition, noise, *self._place)

    def _batch_at(self, slots: np.ndarray) -> Batch:
        replay = self.replay
        (obs, next_obs), actions = replay.stacks(slots), replay.action[slots]
        phi, tasks, self._rewards = self.psi_network.regress(obs, actions, replay.goal[slots])
        return Batch(slots, obs, tasks[:, None] + replay.noise[slots], actions, phi, next_obs, replay.terminated[slots])

    def backward(self, batch: Batch, target: Any) -> float:
        batch, target = self._bridge.taken(batch, target)
        if not self.is_papers():  # a subclass may have changed the states, or looked at others since
            self._rewards = self.psi_network.regress(batch.obs, batch.action, self.replay.goal[batch.slots])[2]
        errors = self._rewards - self.replay.reward[batch.slots]
        self.log(reward_loss=errors**2, below_floor=self._rewards < 0)
        psi = self.psi_network.forward_train(batch.obs, batch.z)
        loss, gradient = self._bridge.loss_and_gradient(psi, batch.action, target)
        self.psi_network.backward_with_rewards(gradient, errors * np.float32(2 / len(errors)))
        return loss

    def diagnostics(self) -> dict[str, float]:
        """The singular values of the sources' w̃. With only one far from 0, all goals are one task."""
        values = np.linalg.svd(self.psi_network.task_vectors(self.sources), compute_uv=False)
        return {f"singular_value{index}": value for index, value in enumerate(values.tolist())}

    def _build_replay_and_draws(self) -> tuple[FrameReplay, StepDraws]:
        self._not_saved |= {"_place", "_rewards"}
        settings, features = self.settings, self.psi_network.d
        z_shape = settings.policy_samples, features
        replay = FrameReplay(settings.replay_size, self.obs_shape, self.context.obs_dtype, self.d, z_shape)
        return replay, StepDraws(self.context.seed, np.zeros((1, features)), self.actions, settings)

    def chunked(self) -> FrameReplay:
        return self.replay

    @classmethod
    def training_bytes(cls, env: "EnvInfo", settings: Hyperparameters) -> int:
        stack = env.observations.size * env.observations.dtype.itemsize
        # A frame a step, and one more for each episode that the time limit ends.
        frames = (settings.replay_size + 1024) * (1 + 1 / (env.horizon or 1)) * stack / env.observations.shape[0]
        return int(_TORCH_AND_ENGINES + frames + settings.replay_size * 256 + 40 * settings.batch_size * stack)

"""The paper's training loop."""

import math
from typing import Any

import numpy as np

from cgpi_ray.algorithms.constraint import Constraint
from cgpi_ray.algorithms.episode import Episode
from cgpi_ray.algorithms.memory import require_memory
from cgpi_ray.algorithms.networks.choice import Network, new_model
from cgpi_ray.algorithms.networks.model import Weights, prefixed
from cgpi_ray.algorithms.randomness import BLOCK_STEPS, Draws, draw_block, draw_spanned_tasks
from cgpi_ray.algorithms.replay import Replay
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import PREFIX
from cgpi_ray.kernels.losses import behaviour_action, td_loss, td_targets
from cgpi_ray.settings.hyperparameters import Hyperparameters


class DivergedError(ArithmeticError):
    """Training reached NaN or infinity. It would again, so it is not worth retrying."""

    def __init__(self, step: int) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return (
            f"training diverged at step {self.step:,}: the loss is not finite (lower lr, or scale φ and observations)"
        )


class Learner:
    """One run. Its state is a function of the constructor's arguments and of `steps` alone."""

    def __init__(
        self,
        env: EnvInfo,
        sources: np.ndarray,
        settings: Hyperparameters,
        *,
        seed: int,
        fork: int = 0,
        lowest_rewards: np.ndarray | None = None,
        network: Network | None = None,
        device: str = "cpu",
    ) -> None:
        """The bounds' loss, if `settings` has one, applies after step `fork`, and needs `lowest_rewards`."""
        require_memory(env, settings)
        self._fork = fork if settings.constraint else math.inf
        if settings.constraint:
            assert lowest_rewards is not None
            self._constraint = Constraint(sources, lowest_rewards, settings)
        self._env, self._settings, self._seed = env, settings, seed
        model: Any = new_model(env, sources, settings, network, seed, device)
        self.model = model
        if env.goals:
            from cgpi_ray.algorithms.frames import FrameReplay  # loads torch

            # The episode has the task, so the draws around these are only z's noise.
            self.replay: Any = FrameReplay(env, settings, model)
            self._sources = np.zeros((1, self.model.d))
        else:
            self.replay, self._sources = Replay(env, settings, self.model), sources
        with self.model.scope():
            self.episode = Episode(env, sources, lowest_rewards, seed)
        self.steps = self.updates = 0
        self.total_loss = 0.0

    def train_until(self, steps: int) -> None:
        first_update = self._settings.first_update
        with self.model.scope(), self.episode.scope():
            while self.steps < steps:
                block, start = divmod(self.steps, BLOCK_STEPS)
                draws = draw_block(self._seed, block, self._sources, self._env.actions, self._settings)
                if (block + 1) * BLOCK_STEPS > self._fork:
                    self._spanned = draw_spanned_tasks(self._seed, block, self._sources)
                for i in range(start, min(BLOCK_STEPS, start + steps - self.steps)):
                    self._act(draws, i)
                    if self.steps >= first_update:
                        self._update(draws, i)

    def _act(self, draws: Draws, i: int) -> None:
        episode, goals = self.episode, self._env.goals
        obs, z, action = episode.obs, draws.policies[i : i + 1], draws.random_action[i]
        if goals:
            self.replay.place(episode.goal, len(episode.actions))
        if action < 0:
            task = self.model.task_vectors(episode.goal) if goals else draws.task[i]
            action = behaviour_action(self.model.online(obs[None], z + task if goals else z), task)
        next_obs, phi, terminated = episode.step(action)
        self.replay.store(self.steps, obs, z, action, phi, next_obs, terminated)
        self.steps += 1

    def _update(self, draws: Draws, i: int) -> None:
        model, settings = self.model, self._settings
        obs, z, actions, next_obs, outcomes = self.replay.minibatch(draws.minibatch[i])
        y = td_targets(model.online(next_obs, z), z, *outcomes, settings.gamma)
        if self.steps > self._fork:
            loss, psi_gradient = self._constraint.loss(model, obs, z, actions, y, self._spanned[i])
        else:
            loss, psi_gradient = td_loss(model.forward_train(obs, z), actions, y)
        if not math.isfinite(loss):
            raise DivergedError(self.steps)
        self.updates += 1
        self.total_loss += loss
        model.apply_gradient(psi_gradient, self.updates)
        if self.updates % settings.target_period == 0:
            model.copy_to_target()
            self.replay.forget_targets()

    def weights(self) -> Weights:
        return self.model.weights() | prefixed(PREFIX, self._env.observations.encoding)

    def state(self) -> Weights:
        """With replay's chunks, everything needed to continue. The step count fixes the random state."""
        counts = {
            "steps": np.array(self.steps, np.int64),
            "updates": np.array(self.updates, np.int64),
            "total_loss": np.array(self.total_loss),
            "episode.number": np.array(self.episode.number, np.int64),
            "episode.actions": np.array(self.episode.actions, np.int64),
        }
        return self.replay.state(self.steps) | self.model.state() | counts

    def restore(self, state: Weights) -> None:
        self.replay.restore(state)
        self.model.restore(state)
        self.steps, self.updates = int(state["steps"]), int(state["updates"])
        self.total_loss = float(state["total_loss"])
        self.replay_episode(int(state["episode.number"]), state["episode.actions"].tolist())

    def replay_episode(self, number: int, actions: list[int]) -> None:
        with self.model.scope(), self.episode.scope():
            self.episode.restore(number, actions)

    def close(self) -> None:
        self.episode.close()

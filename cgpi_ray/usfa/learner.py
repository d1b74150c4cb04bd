"""The paper's training loop."""

import math

import numpy as np

from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.usfa.adam import Adam
from cgpi_ray.usfa.constraint import Constraint
from cgpi_ray.usfa.episode import Episode
from cgpi_ray.usfa.losses import behaviour_action, td_loss, td_targets
from cgpi_ray.usfa.memory import network_sizes, require_memory
from cgpi_ray.usfa.mlp import Backward, Mlp, Parameters, Weights, initial_weights
from cgpi_ray.usfa.randomness import BLOCK_STEPS, Stream, draw_block, draw_spanned_tasks, generator
from cgpi_ray.usfa.replay import Replay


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
        self, env: Environment, sources: np.ndarray, settings: Hyperparameters, *, seed: int, fork: int = 0
    ) -> None:
        """The bounds' loss, if `settings` has one, applies after step `fork`."""
        require_memory(env, settings)
        self._fork = fork if settings.constraint else math.inf
        if settings.constraint:
            self._constraint = Constraint(sources, env.lowest_rewards(sources), settings)
        self._env, self._sources, self._settings, self._seed = env, sources, settings, seed
        weights = initial_weights(network_sizes(env, settings), rng=generator(seed, Stream.WEIGHTS))
        self.network, self.target = Mlp(weights), Mlp(weights)
        self.backward = Backward(self.network)
        self.optimiser = Adam(self.network.parameters, settings.lr)
        self.replay = Replay(env, settings)
        self.episode = Episode(env, seed)
        self.steps = self.updates = 0
        self.total_loss = 0.0

    def train_until(self, steps: int) -> None:
        episode, replay_size = self.episode, self._settings.replay_size
        while self.steps < steps:
            block, start = divmod(self.steps, BLOCK_STEPS)
            draws = draw_block(self._seed, block, self._sources, self._env.actions, self._settings)
            spanned = draw_spanned_tasks(self._seed, block, self._sources)
            for i in range(start, min(BLOCK_STEPS, start + steps - self.steps)):
                obs, z, action = episode.obs, draws.policies[i : i + 1], draws.random_action[i]
                if action < 0:
                    action = behaviour_action(self.network(obs[None], z), draws.task[i])
                next_obs, phi, terminated = episode.step(action)
                self.replay.store(self.steps, obs, z, action, phi, next_obs, terminated)
                self.steps += 1
                if self.steps >= replay_size:
                    self._update(draws.minibatch[i], spanned[i])

    def _update(self, slots: np.ndarray, spanned_task: np.ndarray) -> None:
        replay, network, settings = self.replay, self.network, self._settings
        z = replay.z.take(slots, 0)
        replay.fill_targets(slots, self.target)
        next_psi = network(replay.next_obs.take(slots, 0), z)
        y = td_targets(next_psi, z, slots, replay.phi, replay.terminated, replay.target_psi, settings.gamma)
        obs, actions = replay.obs.take(slots, 0), replay.action.take(slots)
        if self.steps > self._fork:
            loss, psi_gradient = self._constraint.loss(network, obs, z, actions, y, spanned_task)
        else:
            loss, psi_gradient = td_loss(network(obs, z), actions, y)
        if not math.isfinite(loss):
            raise DivergedError(self.steps)
        self.backward(psi_gradient)
        self.updates += 1
        self.total_loss += loss
        self.optimiser.step(self.backward.gradient, self.updates)
        if self.updates % settings.target_period == 0:
            self.target.parameters.flat[:] = network.parameters.flat
            replay.forget_targets()

    def weights(self) -> Weights:
        return self.network.parameters.export()

    def _parameter_sets(self) -> dict[str, Parameters]:
        return {
            "online.": self.network.parameters,
            "target.": self.target.parameters,
            "adam.mean.": self.optimiser.mean,
            "adam.square.": self.optimiser.square,
        }

    def state(self) -> dict[str, np.ndarray]:
        """Everything needed to continue exactly. The step count fixes the random state."""
        state = {name: array.copy() for name, array in self.replay.arrays().items()}
        for prefix, parameters in self._parameter_sets().items():
            state |= parameters.export(prefix)
        return state | {
            "steps": np.array(self.steps, np.int64),
            "updates": np.array(self.updates, np.int64),
            "total_loss": np.array(self.total_loss),
            "episode.number": np.array(self.episode.number, np.int64),
            "episode.actions": np.array(self.episode.actions, np.int64),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, array in self.replay.arrays().items():
            array[...] = state[name]
        self.replay.forget_targets()
        for prefix, parameters in self._parameter_sets().items():
            parameters.load(state, prefix)
        self.steps, self.updates = int(state["steps"]), int(state["updates"])
        self.total_loss = float(state["total_loss"])
        self.episode.restore(int(state["episode.number"]), state["episode.actions"].tolist())

    def close(self) -> None:
        self.episode.close()

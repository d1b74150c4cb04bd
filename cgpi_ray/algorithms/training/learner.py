"""The loop that trains any algorithm."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import psutil

from cgpi_ray.algorithms.attributes.restoring import restore_attributes
from cgpi_ray.algorithms.attributes.saving import saved_attributes
from cgpi_ray.algorithms.base import checked_curve_name
from cgpi_ray.algorithms.networks.psi import Psi
from cgpi_ray.algorithms.spec import AgentSpec, build_psi
from cgpi_ray.algorithms.training.episode import Episode
from cgpi_ray.arrays import Arrays, prefixed, under
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import PREFIX
from cgpi_ray.envs.seeding import borrowed_generators
from cgpi_ray.errors import MisbehaviourError, NoRoomError

_FACTS = ("settings", "sources", "d", "actions", "obs_shape", "device", "episode", "context", "logged")


def require_memory(needed: int) -> None:
    if needed > (free := psutil.virtual_memory().available):
        raise NoRoomError(
            f"training needs {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB are free: "
            "lower replay_size, hidden or batch_size"
        )


class Learner:
    """One run of an algorithm. Its state is a function of the constructor's arguments and of `steps` alone."""

    def __init__(
        self,
        env: EnvInfo,
        spec: AgentSpec,
        *,
        seed: int,
        fork: int = 0,
        lowest_rewards: np.ndarray | None = None,
        device: str = "cpu",
    ) -> None:
        require_memory(spec.algorithm.training_bytes(env, spec.settings))
        self._env, self._spec, self._generators = env, spec, None
        self.steps = 0
        self._needs_torch = bool(spec.network) or not spec.algorithm.is_papers()
        if not spec.algorithm.is_papers():
            from cgpi_ray.algorithms.training.generators import GlobalGenerators  # loads torch

            self._generators = GlobalGenerators(seed)
        facts = {"seed": seed, "fork": fork, "lowest_rewards": lowest_rewards, "obs_dtype": env.observations.dtype}
        self.algorithm = algorithm = spec.new(env.observations.input_shape, env.actions, device=device, **facts)
        with self._algorithms_scope():
            algorithm.psi_network = build_psi(algorithm)
        with self._torch_scope():
            algorithm.episode = self.episode = Episode(env, spec.sources, lowest_rewards, seed, algorithm.obs_shape)
        self._step: Callable[[int], Any] = self.episode.step
        self._begin: Callable[[int], Any] = self.episode.begin
        if self._generators:
            self._begin = self._generators.parked_during(self._begin)
            # A built-in environment draws nothing from the global generators, though its reset seeds them.
            self._step = self._step if env.is_ours else self._generators.parked_during(self._step)
        self._facts = {name: getattr(algorithm, name) for name in _FACTS}
        with self._scope():
            algorithm.psi_network.set_mode(training=True)
            algorithm.setup()
        self._require_facts_kept()

    def train_until(self, steps: int) -> None:
        algorithm, episode, actions = self.algorithm, self.episode, self._env.actions
        with self._scope():
            while self.steps < steps:
                action = algorithm.act(episode.obs)
                transition = self._step(
                    action if type(action) is int and 0 <= action < actions else self._number(action)
                )
                self.steps += 1
                algorithm.steps += 1
                algorithm.learn(transition)
                if transition.terminated or transition.truncated:
                    self._begin(episode.number + 1)
                if self._generators:
                    self._generators.end_step()
        self._require_facts_kept()

    def _require_facts_kept(self) -> None:
        """The framework relies on these attributes, and no checkpoint would hold a change to them."""
        own = vars(self.algorithm)
        changed = [name for name, fact in self._facts.items() if own.get(name) is not fact]
        if changed := changed + ["steps"] * (own["steps"] != self.steps):
            raise MisbehaviourError(
                f"the algorithm {type(self.algorithm).__name__} has changed self.{changed[0]}, which the framework "
                "sets; give your own attribute another name"
            )

    def _number(self, action: Any) -> int:
        if (number := self._env.action_number(action)) is None:
            raise MisbehaviourError(
                f"the algorithm {type(self.algorithm).__name__} must act by a whole number from 0 to "
                f"{self._env.actions - 1}; got {action!r:.80}"
            )
        return number

    def _torch_scope(self) -> Any:
        if not self._needs_torch:
            return ExitStack()
        from cgpi_ray.algorithms.networks.modules import steady_torch

        return steady_torch()

    def _algorithms_scope(self) -> Any:
        return self._generators.in_use() if self._generators else ExitStack()

    @contextmanager
    def _scope(self) -> Iterator[None]:
        with self._torch_scope(), self.episode.scope(), self._algorithms_scope():
            yield

    def weights(self) -> Arrays:
        weights = self.algorithm.psi_network.weights()
        if self.algorithm.overrides("build_network") and self.algorithm.device == "cpu":  # a GPU rounds differently
            self._require_enough(weights)
        return weights | prefixed(PREFIX, self._env.observations.encoding)

    def _require_enough(self, weights: Arrays) -> None:
        """That a network loaded from these weights is the one that was trained."""
        live = self.algorithm.psi_network
        obs, z = np.stack([self.episode.obs] * 2), np.full((2, 1, live.d), 0.5, np.float32)
        modes = {part: part.training for part in live.module.modules()}
        live.module.eval()
        with borrowed_generators():
            ours, stored = (_played(network, obs, z) for network in (live, self._spec.load(weights)))
        for part, mode in modes.items():
            part.training = mode
        if not np.allclose(ours, stored, rtol=1e-4, atol=1e-6, equal_nan=True):
            raise MisbehaviourError(
                f"the network of {type(self.algorithm).__name__} gives other outputs once its weights are stored and "
                "loaded; keep all that it draws or learns in its own parameters and buffers"
            )

    def measurements(self) -> dict[str, Any]:
        """The algorithm's part of a point of the learning curve."""
        with self._torch_scope():
            diagnostics = {
                checked_curve_name(name): float(value) for name, value in self.algorithm.diagnostics().items()
            }
        return {
            "logged": {name: list(totals) for name, totals in self.algorithm.logged.items()},
            "diagnostics": diagnostics,
        }

    def state(self) -> Arrays:
        """With the algorithm's chunks, everything needed to continue."""
        counts = {
            "steps": np.array(self.steps, np.int64),
            "episode.number": np.array(self.episode.number, np.int64),
            "episode.actions": np.array(self.episode.actions, np.int64),
        }
        logged = {name: np.array(totals, float) for name, totals in self.algorithm.logged.items()}
        generators = saved_attributes(vars(self._generators)) if self._generators else {}
        return self.algorithm.state() | counts | prefixed("logged.", logged) | prefixed("generators.", generators)

    def load_state(self, state: Arrays) -> None:
        self.steps = self.algorithm.steps = int(state["steps"])
        self.algorithm.logged |= {name: [int(n), float(total)] for name, (n, total) in under("logged.", state).items()}
        with self._scope():
            self.algorithm.load_state(state)
        if self._generators:
            vars(self._generators).update(restore_attributes(under("generators.", state), vars(self._generators)))
        self.replay_episode(int(state["episode.number"]), state["episode.actions"].tolist())

    def replay_episode(self, number: int, actions: list[int]) -> None:
        if not self._env.tasks.exact:  # the episode is cut short, as if by a time limit
            number, actions = number + 1, []
        with self._scope():
            self._begin(number)
            for action in actions:
                self._step(action)

    def close(self) -> None:
        self.episode.close()


def _played(network: Psi, obs: np.ndarray, z: np.ndarray) -> np.ndarray:
    with network.playing():
        return network.predict(obs, z)

"""Greedy episodes, played side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, Self

import gymnasium
import numpy as np
import pandas as pd

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.algorithms.randomness import Stream, generator
from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.arrays import Arrays
from cgpi_ray.core.gpi import Bounds, value_floors
from cgpi_ray.envs.checks.probing import MAX_EPISODE_STEPS
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.seeding import borrowed_generators
from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.envs.vector import GymnasiumVectorEnv, VectorEnv
from cgpi_ray.evaluation.actors import Actor, Predictor
from cgpi_ray.evaluation.methods import DIAGNOSTICS, METHODS, OWN_POLICY, Method, decide
from cgpi_ray.evaluation.values import Values
from cgpi_ray.heartbeat import HEARTBEAT

_BATCH_ROWS = 2048
_FIRST_SOURCE_SEED = 2**19

Playing = slice | np.ndarray
Policy = Callable[[np.ndarray, Playing], tuple[np.ndarray, list[np.ndarray]]]
"""The observations of the episodes still playing, and which those are, give their actions and each method's shares."""


class Evaluator:
    """The player of one agent's episodes. Without `lowest_rewards`, the upper bound is an error.

    `seed` is for random play. An agent that gives no ψ has no `gamma`, and plays only its own policy or at random.
    """

    def __init__(
        self,
        actor: Actor,
        env: EnvInfo,
        sources: np.ndarray,
        lowest_rewards: np.ndarray | None,
        gamma: float | None,
        seed: int = 0,
    ) -> None:
        self._actor, self._env, self._sources = actor, env, sources
        self._lowest, self._gamma, self._seed = lowest_rewards, gamma, seed
        self._check_rewards = env.reward_checker(sources, lowest_rewards)
        with actor.playing():
            self._source_vectors = actor.task_vectors(sources)

    @classmethod
    def of(cls, spec: AgentSpec, late_weights: Sequence[Arrays], env: EnvInfo, lowest_rewards: Any, seed: int) -> Self:
        """For a stored agent. Its own weights come last, after any that CGPI-blend averages with them."""
        lowest = None if lowest_rewards is None else np.array(lowest_rewards)
        gamma = None if spec.algorithm.method == POLICY else spec.settings.gamma
        return cls(Predictor.load(spec, late_weights), env, spec.sources, lowest, gamma, seed)

    @cached_property
    def _bounds(self) -> Bounds:
        assert self._gamma is not None
        lowest = self._env.lowest_rewards(self._sources) if self._lowest is None else self._lowest
        return Bounds(self._source_vectors, value_floors(lowest, self._gamma))

    def method_or_policy(self, name: str) -> dict[str, Method]:
        """The built-in method of this name, or the agent's own policy if it gives no ψ."""
        return {POLICY: OWN_POLICY} if self._gamma is None else {name: METHODS[name]}

    def returns(self, methods: Mapping[str, Method], targets: np.ndarray, episodes: int) -> pd.DataFrame:
        """One row an episode, by method, target and episode. Episode e always starts from reset(seed=e)."""
        tasks, seeds = np.repeat(targets, episodes, axis=0), np.tile(np.arange(episodes), len(targets))
        alike: dict[Method | str, dict[str, Method]] = {}
        for name, method in methods.items():
            alike.setdefault(name if method.rule else method.acts_like, {})[name] = method
        frames = {}
        with self._vector_env() as envs:
            for group in alike.values():
                returns, shares = self._in_batches(envs, group, tasks, seeds)
                for name, own_shares in zip(group, shares, strict=True):
                    frames[name] = pd.DataFrame(
                        {"method": name}
                        | dict(zip(task_columns(self._env.d), tasks.T, strict=True))
                        | {"episode": seeds, "episode_return": returns}
                        | dict(zip(DIAGNOSTICS, own_shares.T, strict=True))
                    )
        return pd.concat([frames[name] for name in methods], ignore_index=True)

    def source_returns(self) -> list[float]:
        """The mean return of the greedy policy of ψ(s, w)·w on each source w, on seeds that no target uses."""
        episodes = int(np.clip(self._env.tasks.source_episodes(len(self._sources), self._env.horizon), 2, 50))
        seeds = np.tile(_FIRST_SOURCE_SEED + np.arange(episodes), len(self._sources))
        with self._vector_env() as envs:
            returns, _ = self._in_batches(
                envs, self.method_or_policy("GPI-T"), np.repeat(self._sources, episodes, axis=0), seeds
            )
        return returns.reshape(-1, episodes).mean(axis=1).tolist()

    def watch(
        self,
        world: gymnasium.Env,
        methods: Mapping[str, Method],
        task: np.ndarray,
        seed: int,
        steps: int,
        on_step: Callable[[int, float], None],
    ) -> None:
        """Plays up to `steps` of one episode on `world`. `on_step` gets each action and the return so far.

        It is first called after the reset, with the action -1.
        """
        with borrowed_generators(), self._actor.playing():
            envs = GymnasiumVectorEnv(lambda: world, self._env.checker)
            self._play(envs, methods, task[None], np.array([seed]), steps, on_step)

    @contextmanager
    def _vector_env(self) -> Iterator[VectorEnv]:
        with borrowed_generators(), closing(self._env.vector_env()) as envs:
            yield envs

    def _in_batches(
        self, envs: VectorEnv, methods: Mapping[str, Method], tasks: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns (episodes,) and shares (methods, episodes, 5). The working memory is one batch's."""
        size = int(np.clip(_BATCH_ROWS // (len(self._sources) + 1), 1, self._env.instances))
        size = size if isinstance(self._actor, Predictor) else 1  # another library's policy may carry a state along
        parts, done = list[tuple[np.ndarray, np.ndarray]](), 0
        with self._actor.playing():
            while done < len(tasks):
                part = self._play(envs, methods, tasks[done : done + size], seeds[done : done + size])
                if envs.was_disturbed():
                    parts, done, size = [], 0, 1
                else:
                    parts.append(part)
                    done += size
        returns, shares = zip(*parts, strict=True)
        return np.concatenate(returns), np.concatenate(shares, axis=1)

    def _play(
        self,
        envs: VectorEnv,
        methods: Mapping[str, Method],
        tasks: np.ndarray,
        seeds: np.ndarray,
        steps: int = MAX_EPISODE_STEPS**2,
        on_step: Callable[[int, float], None] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Plays methods that act alike once, and counts the shares of each. `on_step` follows the first episode."""
        policy, count = self._policy(methods, tasks, seeds), len(tasks)
        envs.goals, weights = self._env.tasks.goals(tasks), self._env.tasks.reward_weights(tasks)
        features, lengths = np.zeros(weights.shape), np.zeros(count)
        shares, actions = np.zeros((len(methods), count, len(DIAGNOSTICS))), np.zeros(count, np.int64)
        obs = envs.reset(seeds.tolist())
        playing: Playing = slice(None)
        if on_step:
            on_step(-1, 0.0)
        for step in range(min(steps, self._env.horizon or steps)):
            if step == MAX_EPISODE_STEPS and not self._env.horizon:
                raise self._env.endless()
            actions[playing], step_shares = policy(obs[playing], playing)
            shares[:, playing] += step_shares
            lengths[playing] += 1
            obs, phi, ended = envs.step(actions)
            HEARTBEAT.steps += 1
            if self._check_rewards:
                self._check_rewards(obs, phi)
            features += phi
            if on_step:
                on_step(int(actions[0]), float(features[0] @ weights[0]))
            if ended.all():
                break
            if ended.any():
                playing = np.flatnonzero(~ended)
        return (features * weights).sum(axis=1), shares / lengths[:, None]

    def _policy(self, methods: Mapping[str, Method], tasks: np.ndarray, seeds: np.ndarray) -> Policy:
        method, actor = next(iter(methods.values())).acts_like, self._actor
        if method == OWN_POLICY:
            return _without_shares(lambda obs, playing: actor.actions(obs, tasks[playing]))
        if not method.sources and not method.target:
            rngs = np.array([generator(self._seed, Stream.RANDOM_PLAY, seed) for seed in seeds.tolist()])
            return _without_shares(
                lambda _, playing: np.array([rng.integers(self._env.actions) for rng in rngs[playing]])
            )
        assert isinstance(actor, Predictor)
        targets = actor.task_vectors(tasks)
        sources = [np.tile(self._source_vectors, (len(tasks), 1, 1))] * (method.sources or method.upper)
        z = np.concatenate(sources + [targets[:, None]] * method.target, axis=1, dtype=np.float32)

        def policy(obs: np.ndarray, playing: Playing) -> tuple[np.ndarray, list[np.ndarray]]:
            psi = actor.psi(obs, z[playing], averaged=method.blend)
            values = Values(
                psi, self._source_vectors.copy(), targets[playing].copy(), lambda *given: self._bounds.upper(*given)
            )
            decisions = [decide(name, each, values) for name, each in methods.items()]
            return decisions[0][0], [shares for _, shares in decisions]

        return policy


def _without_shares(act: Callable[[np.ndarray, Playing], np.ndarray]) -> Policy:
    return lambda obs, playing: (act(obs, playing), [np.zeros((len(obs), len(DIAGNOSTICS)))])

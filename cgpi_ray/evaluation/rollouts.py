"""Greedy episodes, played in batches."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property

import gymnasium
import numpy as np
import pandas as pd

from cgpi_ray.algorithms.randomness import Stream, generator
from cgpi_ray.core.gpi import Bounds, value_floors
from cgpi_ray.envs.checks.probing import MAX_EPISODE_STEPS
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.seeding import borrowed_generators
from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.envs.vector import VectorEnv
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.methods import DIAGNOSTICS, METHODS, Method, decide
from cgpi_ray.evaluation.predictors import Predictor
from cgpi_ray.evaluation.values import Values
from cgpi_ray.heartbeat import HEARTBEAT

_BATCH_ROWS = 2048
_FIRST_SOURCE_SEED = 2**19
_SOURCE_STEPS, _SOURCE_GOAL_EPISODES = 1000, 24

Policy = Callable[[np.ndarray, slice | np.ndarray], tuple[np.ndarray, list[np.ndarray]]]
"""The observations of the episodes still playing, and which those are, give their actions and each method's shares."""


class NotFiniteError(UsageError):
    """ψ held NaN or infinity."""


class Evaluator:
    """Plays one agent. Without `lowest_rewards`, the upper bound is an error. `seed` is for random play."""

    def __init__(
        self,
        predict: Predictor,
        env: EnvInfo,
        sources: np.ndarray,
        lowest_rewards: np.ndarray | None,
        gamma: float,
        seed: int = 0,
    ) -> None:
        self._predict, self._env, self._sources = predict, env, sources
        self._lowest, self._gamma, self._seed = lowest_rewards, gamma, seed
        self._watch = env.watch(sources, lowest_rewards)
        with predict.scope():
            self._source_vectors = predict.task_vectors(sources)

    @cached_property
    def _bounds(self) -> Bounds:
        lowest = self._env.lowest_rewards(self._sources) if self._lowest is None else self._lowest
        return Bounds(self._source_vectors, value_floors(lowest, self._gamma))

    def returns(self, methods: Mapping[str, Method], targets: np.ndarray, episodes: int) -> pd.DataFrame:
        """One row an episode, by method, target and episode. Episode e always starts from reset(seed=e)."""
        tasks, seeds = np.repeat(targets, episodes, axis=0), np.tile(np.arange(episodes), len(targets))
        alike: dict[Method | str, dict[str, Method]] = {}
        for name, method in methods.items():
            alike.setdefault(name if method.rule else method.acts_like, {})[name] = method
        frames = {}
        with self._batch() as batch:
            for group in alike.values():
                returns, shares = self._stream(batch, group, tasks, seeds)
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
        wanted = (
            _SOURCE_GOAL_EPISODES // len(self._sources)
            if self._env.goals
            else _SOURCE_STEPS // (self._env.horizon or 100)
        )
        episodes = int(np.clip(wanted, 2, 50))
        seeds = np.tile(_FIRST_SOURCE_SEED + np.arange(episodes), len(self._sources))
        with self._batch() as batch:
            returns, _ = self._stream(
                batch, {"GPI-T": METHODS["GPI-T"]}, np.repeat(self._sources, episodes, axis=0), seeds
            )
        return returns.reshape(-1, episodes).mean(axis=1).tolist()

    @contextmanager
    def _batch(self) -> Iterator[VectorEnv]:
        with borrowed_generators(), closing(self._env.batch()) as batch:
            yield batch

    def _stream(
        self, batch: VectorEnv, methods: dict[str, Method], tasks: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns (episodes,) and shares (methods, episodes, 5). The working memory is one batch's."""
        size = int(np.clip(_BATCH_ROWS // (len(self._sources) + 1), 1, self._env.instances))
        parts, done = list[tuple[np.ndarray, np.ndarray]](), 0
        with self._predict.scope():
            while done < len(tasks):
                part = self._play(batch, methods, tasks[done : done + size], seeds[done : done + size])
                if batch.was_disturbed():
                    parts, done, size = [], 0, 1
                else:
                    parts.append(part)
                    done += size
        returns, shares = zip(*parts, strict=True)
        return np.concatenate(returns), np.concatenate(shares, axis=1)

    def _play(
        self, batch: VectorEnv, methods: dict[str, Method], tasks: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Plays methods that act alike once, and counts the shares of each."""
        policy, count = self._policy(methods, tasks, seeds), len(tasks)
        batch.goals, weights = (tasks, np.ones((count, 1))) if self._env.goals else (None, tasks)
        features, lengths = np.zeros(weights.shape), np.zeros(count)
        shares, actions = np.zeros((len(methods), count, len(DIAGNOSTICS))), np.zeros(count, np.int64)
        obs = batch.reset(seeds.tolist())
        playing: slice | np.ndarray = slice(None)
        for _ in range(self._env.horizon or MAX_EPISODE_STEPS):
            actions[playing], step_shares = policy(obs[playing], playing)
            shares[:, playing] += step_shares
            lengths[playing] += 1
            obs, phi, ended = batch.step(actions)
            HEARTBEAT.steps += 1
            if self._watch:
                self._watch(obs, phi)
            features += phi
            if ended.all():
                break
            if ended.any():
                playing = np.flatnonzero(~ended)
        else:
            if not self._env.horizon:
                raise self._env.endless()
        return (features * weights).sum(axis=1), shares / lengths[:, None]

    def episode(
        self, world: gymnasium.Env, name: str, method: Method, target: np.ndarray, seed: int
    ) -> Iterator[tuple[int, float]]:
        """One episode on `world`, a step at a time: the action and the return so far. It begins with (-1, 0)."""
        checker, goals = self._env.checker, self._env.goals
        with self._predict.scope():
            policy = self._policy({name: method}, target[None], np.array([seed]))
        obs, total, ended = checker.reset(world, seed, target if goals else None), 0.0, False
        yield -1, total
        while not ended:
            with self._predict.scope():
                action = int(policy(obs[None], slice(None))[0][0])
            obs, phi, terminated, truncated = checker.step(world, action)
            total, ended = total + float(phi if goals else phi @ target), terminated or truncated
            yield action, total

    def _policy(self, methods: dict[str, Method], tasks: np.ndarray, seeds: np.ndarray) -> Policy:
        method = next(iter(methods.values())).acts_like
        if not method.sources and not method.target:
            return self._random_policy(seeds)
        targets = self._predict.task_vectors(tasks)
        sources = [np.tile(self._source_vectors, (len(tasks), 1, 1))] * (method.sources or method.upper)
        z = np.concatenate(sources + [targets[:, None]] * method.target, axis=1, dtype=np.float32)

        def policy(obs: np.ndarray, playing: slice | np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
            psi = (self._predict.averaged if method.blend else self._predict)(obs, z[playing])
            if not np.isfinite(psi).all():
                raise NotFiniteError("psi returned NaN or infinity")
            values = Values(
                psi, self._source_vectors.copy(), targets[playing].copy(), lambda *given: self._bounds.upper(*given)
            )
            decisions = [decide(name, each, values) for name, each in methods.items()]
            return decisions[0][0], [shares for _, shares in decisions]

        return policy

    def _random_policy(self, seeds: np.ndarray) -> Policy:
        generators = np.array([generator(self._seed, Stream.RANDOM_PLAY, seed) for seed in seeds.tolist()])

        def policy(obs: np.ndarray, playing: slice | np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
            actions = np.array([rng.integers(self._env.actions) for rng in generators[playing]])
            return actions, [np.zeros((len(actions), len(DIAGNOSTICS)))]

        return policy

"""Greedy episodes, played in batches."""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import pandas as pd

from cgpi_ray.bounds.values import Bounds, gpi_values
from cgpi_ray.envs.batch import Batch
from cgpi_ray.envs.environment import Environment
from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.transfer.methods import METHODS, SHARES, Method, decide
from cgpi_ray.usfa.mlp import Mlp

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""obs (N, ...) and z (N, policies, d) give ψ (N, policies, actions, d)."""

MAX_EPISODE_STEPS = 100_000
_BATCH_EPISODES, _BATCH_ROWS = 160, 2048
_FIRST_SOURCE_SEED = 2**19
_SOURCE_STEPS = 1000


class NotFiniteError(UsageError):
    """ψ held NaN or infinity."""


def tuned_predictor(network: Mlp) -> Predictor:
    return lambda obs, z: network(obs.reshape(len(obs), -1), z)


class Player:
    """Plays one agent. `floors` may be None if no method needs the upper bound."""

    def __init__(self, predict: Predictor, env: Environment, sources: np.ndarray, floors: np.ndarray | None) -> None:
        self._predict, self._env, self._sources = predict, env, sources
        self._bounds = None if floors is None else Bounds(sources, floors)

    def returns(self, methods: Sequence[str], targets: np.ndarray, episodes: int) -> pd.DataFrame:
        """One row an episode, by method, target and episode. Episode e always starts from reset(seed=e)."""
        tasks, seeds = np.repeat(targets, episodes, axis=0), np.tile(np.arange(episodes), len(targets))
        alike: dict[Method, list[str]] = {}
        for name in methods:
            alike.setdefault(METHODS[name].acts_like, []).append(name)
        frames = {}
        for names in alike.values():
            returns, shares = self._stream([METHODS[name] for name in names], tasks, seeds)
            for name, own_shares in zip(names, shares, strict=True):
                frames[name] = pd.DataFrame(
                    {"method": name}
                    | dict(zip(task_columns(self._env.d), tasks.T, strict=True))
                    | {"episode": seeds, "episode_return": returns}
                    | dict(zip(SHARES, own_shares.T, strict=True))
                )
        return pd.concat([frames[name] for name in methods], ignore_index=True)

    def source_returns(self) -> list[float]:
        """The mean return of the greedy policy of ψ(s, w)·w on each source w, on seeds that no target uses."""
        episodes = int(np.clip(_SOURCE_STEPS // (self._env.horizon or 100), 2, 50))
        seeds = np.tile(_FIRST_SOURCE_SEED + np.arange(episodes), len(self._sources))
        returns, _ = self._stream([METHODS["GPI-T"]], np.repeat(self._sources, episodes, axis=0), seeds)
        return returns.reshape(-1, episodes).mean(axis=1).tolist()

    def _stream(self, methods: list[Method], tasks: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns (episodes,) and shares (methods, episodes, 5). The working memory is one batch's."""
        size = int(np.clip(_BATCH_ROWS // (len(self._sources) + 1), 1, _BATCH_EPISODES))
        with closing(self._env.batch()) as batch:
            parts = [
                self._play(batch, methods, tasks[i : i + size], seeds[i : i + size]) for i in range(0, len(tasks), size)
            ]
        returns, shares = zip(*parts, strict=True)
        return np.concatenate(returns), np.concatenate(shares, axis=1)

    def _play(
        self, batch: Batch, methods: list[Method], tasks: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Plays methods that act alike once, and counts the shares of each."""
        method, count = methods[0].acts_like, len(tasks)
        z = self._policies(method, tasks)
        features, lengths = np.zeros(tasks.shape), np.zeros(count)
        shares, actions = np.zeros((len(methods), count, len(SHARES))), np.zeros(count, np.int64)
        obs = batch.reset(seeds.tolist())
        playing: slice | np.ndarray = slice(None)
        for _ in range(self._env.horizon or MAX_EPISODE_STEPS):
            values = self._values(method, obs[playing], z[playing], tasks[playing])
            for index, counted in enumerate(methods):
                actions[playing], step_shares = decide(counted, *values)
                shares[index, playing] += step_shares
            lengths[playing] += 1
            obs, phi, ended = batch.step(actions)
            features += phi
            if ended.all():
                break
            if ended.any():
                playing = np.flatnonzero(~ended)
        else:
            if not self._env.horizon:
                raise UsageError(
                    f"env {self._env.name} did not end in {MAX_EPISODE_STEPS:,} steps: "
                    "wrap it in gymnasium.wrappers.TimeLimit"
                )
        if not np.isfinite(features).all():
            raise UsageError(f"env {self._env.name} returned NaN or infinity in φ")
        return (features * tasks).sum(axis=1), shares / lengths[:, None]

    def action(self, name: str, obs: np.ndarray, target: np.ndarray) -> int:
        """One method's choice in one state."""
        method, tasks = METHODS[name], target[None]
        values = self._values(method.acts_like, obs[None], self._policies(method.acts_like, tasks), tasks)
        return int(decide(method, *values)[0][0])

    def _policies(self, method: Method, tasks: np.ndarray) -> np.ndarray:
        """z (N, policies, d): the sources, then the target, each if needed."""
        sources = [np.tile(self._sources, (len(tasks), 1, 1))] * (method.sources or method.upper)
        return np.concatenate(sources + [tasks[:, None]] * method.target, axis=1, dtype=np.float32)

    def _values(self, method: Method, obs: np.ndarray, z: np.ndarray, tasks: np.ndarray) -> tuple[np.ndarray, ...]:
        """L, ψ(s, w')·w' and U. Those that the method does not use are empty."""
        psi = self._predict(obs, z)
        if not np.isfinite(psi).all():
            raise NotFiniteError("psi returned NaN or infinity")
        lower = own = upper = np.empty(0)
        if method.sources:
            lower = gpi_values(psi[:, : len(self._sources)], tasks)
        if method.target:
            own = gpi_values(psi[:, -1:], tasks)
        if method.upper:
            assert self._bounds is not None
            upper = self._bounds.upper(psi[:, : len(self._sources)], tasks)
        return lower, own, upper

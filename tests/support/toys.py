"""Small problems with known answers."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit


class RandomMdp:
    """A tabular MDP with vector rewards, solved exactly by policy iteration."""

    def __init__(self, seed, d, *, low=0.0, high=1.0, gamma=0.9, terminates=False, states=6, actions=3):
        rng = np.random.default_rng(seed)
        self.d, self.gamma, self.low, self.high = d, gamma, low, high
        self.moves = rng.dirichlet(np.full(states, 0.3), (states, actions))
        self.phi = rng.uniform(low, high, (states, actions, d))
        self.continues = rng.random((states, actions)) > 0.3 * terminates

    def optimal_psi(self, w):
        """(states, actions, d)"""
        states = np.arange(len(self.phi))
        onward, policy = self.gamma * self.moves * self.continues[..., None], np.zeros(len(states), int)
        while True:
            values = np.linalg.solve(np.eye(len(states)) - onward[states, policy], self.phi[states, policy])
            psi = self.phi + onward @ values
            q = psi @ w
            if (q.max(axis=1) <= q[states, policy] + 1e-13 * np.abs(q).max()).all():
                return psi
            policy = q.argmax(axis=1)

    def exact(self, obs, z):
        """The optimal successor features as a USFA."""
        solved = {row: self.optimal_psi(np.array(row)) for row in set(map(tuple, z.tolist()))}
        return torch.tensor(np.array([solved[tuple(w)][s] for s, w in zip(obs.argmax(1), z.tolist(), strict=True)]))

    def env(self, horizon=8):
        return TimeLimit(MdpEnv(self), horizon)


class MdpEnv(gymnasium.Env):
    def __init__(self, mdp):
        self.mdp = mdp
        self.observation_space = Box(0, 1, (len(mdp.phi),))
        self.action_space = Discrete(mdp.phi.shape[1])
        self.reward_space = Box(mdp.low, mdp.high, (mdp.d,), np.float64)

    def enter(self, chances):
        self.state = self.np_random.choice(len(self.mdp.phi), p=chances)
        return np.eye(len(self.mdp.phi), dtype=np.float32)[self.state]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.enter(None), {}

    def step(self, action):
        at = self.state, action
        return self.enter(self.mdp.moves[at]), self.mdp.phi[at], not self.mdp.continues[at], False, {}


class Walk(gymnasium.Env):
    """A noisy point on a plane, paid for being far along each axis. It reuses its arrays, as simulators do."""

    observation_space, action_space, reward_space = Box(-1, 1, (2,)), Discrete(4), Box(-2, 2, (2,))
    pay = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = getattr(self, "position", np.zeros(2, np.float32))
        self.position[:] = self.np_random.uniform(-0.5, 0.5, 2)
        self.steps = 0
        return self.position, {}

    def step(self, action):
        axis, self.steps = action // 2, self.steps + 1
        self.position[axis] = min(
            1, max(-1, self.position[axis] + 0.2 * (action % 2) - 0.1 * (0.5 + self.np_random.random()))
        )
        return self.position, self.pay * self.position, False, self.steps == 20, {}


class FragileWalk(Walk):
    """Kills its process, once, for each of the files "trainer" and "evaluator" in the folder KILL_NOTES."""

    def reset(self, *, seed=None, options=None):
        # Only training uses such high seeds, and only evaluation such a low one that is not a fingerprint's.
        note = Path(os.environ["KILL_NOTES"], "trainer" if seed >= 2**20 else "evaluator" if seed == 1 else "-")
        with suppress(FileNotFoundError):
            note.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().reset(seed=seed)


class PacedWalk(Walk):
    """While there is a file "slow", it trains at under a thousand steps a second, however fast the machine is."""

    def reset(self, *, seed=None, options=None):
        if seed >= 2**20 and Path("slow").exists():
            time.sleep(0.02)
        return super().reset(seed=seed)


class LoggedWalk(Walk):
    """Reads its pay from a data file, and leaves a mark in the home of each machine that trains on it."""

    def __init__(self):
        self.pay = float(Path("pay.txt").read_text())

    def reset(self, *, seed=None, options=None):
        if seed >= 2**20:
            Path.home().joinpath("episodes").touch()
        return super().reset(seed=seed)

"""The baseline: the paper's training step as a plain PyTorch loop. It shares no code with cgpi_ray on purpose.

Autograd, fused Adam, a tensor replay buffer, three forward passes an update and bare MuJoCo steps.
"""

import copy
import time
from importlib.resources import files
from itertools import pairwise

import mujoco
import numpy as np
import torch

POLICIES, POLICY_STD, EPSILON, GAMMA = 5, 0.1, 0.1, 0.9


class BareReacher:
    observations, actions, d, horizon = 11, 9, 4, 500
    goals = np.array([[0.1, 0], [0, 0.1], [-0.1, 0], [0, -0.1]])

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_path(str(files("gymnasium") / "envs/mujoco/assets/reacher.xml"))
        self.data = mujoco.MjData(self.model)
        self.tip = self.data.body("fingertip").xpos
        self.rng = np.random.default_rng(0)

    def reset(self):
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:] = [*self.rng.uniform(-0.1, 0.1, 2), 0, 0]
        self.data.qvel[:2] = self.rng.uniform(-0.005, 0.005, 2)
        mujoco.mj_forward(self.model, self.data)
        return self.observe()

    def observe(self):
        angles = self.data.qpos[:2]
        parts = [np.cos(angles), np.sin(angles), [0, 0], self.data.qvel[:2], self.tip[:2], [0]]
        return torch.from_numpy(np.concatenate(parts, dtype=np.float32))

    def step(self, action):
        self.data.ctrl[:] = action % 3 - 1, action // 3 - 1
        mujoco.mj_step(self.model, self.data, 2)
        return self.observe(), torch.from_numpy(-np.linalg.norm(self.tip[:2] - self.goals, axis=1))


class PlainLoop:
    def __init__(self, env, *, hidden, batch_size, replay_size, target_period, lr=1e-4):
        torch.manual_seed(0)
        self.env, self.batch_size, self.replay_size, self.target_period = env, batch_size, replay_size, target_period
        layers = []
        for fan_in, fan_out in pairwise([env.observations + env.d, *hidden, env.actions * env.d]):
            layers += [torch.nn.Linear(fan_in, fan_out), torch.nn.ReLU()]
        self.online = torch.nn.Sequential(*layers[:-1])
        self.target = copy.deepcopy(self.online)
        self.optimiser = torch.optim.Adam(self.online.parameters(), lr=lr, fused=True)
        self.sources = torch.eye(env.d)
        self.obs = torch.zeros(replay_size, env.observations)
        self.next_obs = torch.zeros(replay_size, env.observations)
        self.action = torch.zeros(replay_size, dtype=torch.long)
        self.phi = torch.zeros(replay_size, env.d)
        self.z = torch.zeros(replay_size, POLICIES, env.d)
        self.rng = np.random.default_rng(0)
        self.steps = self.updates = 0

    def psi(self, network, obs, z):
        return network(torch.cat([obs, z], dim=1)).view(-1, self.env.actions, self.env.d)

    def step(self):
        env = self.env
        if self.steps % env.horizon == 0:
            self.state = env.reset()
        w = self.sources[self.rng.integers(env.d)]
        z = w + POLICY_STD * torch.randn(POLICIES, env.d)
        if self.rng.random() < EPSILON:
            action = int(self.rng.integers(env.actions))
        else:
            with torch.no_grad():
                action = int((self.psi(self.online, self.state.expand(POLICIES, -1), z) @ w).amax(0).argmax())
        slot = self.steps % self.replay_size
        self.obs[slot], self.action[slot], self.z[slot] = self.state, action, z
        self.state, self.phi[slot] = env.step(action)
        self.next_obs[slot] = self.state
        self.steps += 1
        if self.steps >= self.replay_size:
            self.update()

    def loss(self, picked):
        slots = picked.repeat_interleave(POLICIES)
        z, next_obs, rows = self.z[picked].flatten(0, 1), self.next_obs[slots], torch.arange(len(slots))
        with torch.no_grad():
            best = (self.psi(self.online, next_obs, z) * z[:, None]).sum(2).argmax(1)
            y = self.phi[slots] + GAMMA * self.psi(self.target, next_obs, z)[rows, best]
        return torch.nn.functional.mse_loss(self.psi(self.online, self.obs[slots], z)[rows, self.action[slots]], y)

    def update(self):
        loss = self.loss(torch.randint(self.replay_size, (self.batch_size,)))
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.updates += 1
        if self.updates % self.target_period == 0:
            self.target.load_state_dict(self.online.state_dict())

    def steps_a_second(self, steps):
        """The rate over `steps` steps, after the replay buffer has filled."""
        torch.set_num_threads(1)
        while self.updates < 50:
            self.step()
        start = time.perf_counter()
        for _ in range(steps):
            self.step()
        return steps / (time.perf_counter() - start)


class ConstrainedLoop(PlainLoop):
    """Adds the bounds' loss, with the closed form for one-hot sources whose floors are all `floor`."""

    def __init__(self, env, *, constraint, floor, **settings):
        super().__init__(env, **settings)
        self.constraint, self.floor = constraint, floor

    def loss(self, picked):
        d, obs = self.env.d, self.obs[picked]
        task = 2 * torch.rand(d) - 1
        with torch.no_grad():
            psi = self.psi(self.online, obs.repeat_interleave(d, 0), self.sources.repeat(len(obs), 1)).view(
                len(obs), d, -1, d
            )
            lower = (psi @ task).amax(1)
            upper = torch.maximum(psi.diagonal(dim1=1, dim2=3) * task, self.floor * task).sum(2)
        q = self.psi(self.online, obs, task.expand(len(obs), -1)) @ task
        return super().loss(picked) + self.constraint * (torch.relu(lower - q) + torch.relu(q - upper)).mean()

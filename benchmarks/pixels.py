"""Learned features on ViZDoom: an update beside a plain autograd loop, and what a paper-sized buffer costs."""

import copy
import tempfile
import time
from contextlib import closing
from functools import partial
from unittest.mock import patch

import torch
from sweep import declared, measure
from timing import header, medians, row, seconds
from torch import nn

from cgpi_ray import Env, Sweep
from cgpi_ray.algorithms.choice import agent_spec
from cgpi_ray.algorithms.networks.kinds import LEARNED
from cgpi_ray.algorithms.networks.modules import steady_torch
from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.execution.work import trainer as work
from cgpi_ray.experiment.launch.config import LaunchConfig

ACTIONS, D, POLICIES, STORED = 5, 2, 5, 256


class PlainNetwork(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.cnn = nn.Sequential(
            *(nn.Conv2d(12, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU()),
            *(nn.Flatten(), nn.LazyLinear(64), nn.ReLU()),
        )
        self.cnn(torch.zeros(1, 12, size, size))
        self.psi = nn.Sequential(
            nn.Linear(64 + D, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, ACTIONS * D)
        )
        self.phi = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, ACTIONS * D))
        self.task = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, D))

    def forward(self, stacks, z):
        latent = self.cnn(stacks.repeat_interleave(POLICIES, dim=0) / 255)
        return self.psi(torch.cat([latent, z], dim=1)).view(-1, ACTIONS, D), self.phi(latent).view(-1, ACTIONS, D)


def plain_update(size, batch):
    """Three passes an update, as in cgpi_ray, but each on a stack for every policy vector."""
    online = PlainNetwork(size)
    target, optimiser = copy.deepcopy(online), torch.optim.Adam(online.parameters(), lr=1e-5, fused=True)
    stacks, following = torch.randint(256, (2, STORED, 12, size, size), dtype=torch.uint8)
    goals, noise, rewards = torch.rand(STORED, 2), 0.1 * torch.randn(STORED, POLICIES, D), torch.rand(STORED).round()
    actions, rows = torch.randint(ACTIONS, (STORED,)), torch.arange(batch * POLICIES)

    def update():
        slots = torch.randint(STORED, (batch,))
        each = slots.repeat_interleave(POLICIES)
        w = online.task(goals[each])
        z = w.detach() + noise[slots].flatten(0, 1)
        psi, phi = (output[rows, actions[each]] for output in online(stacks[slots], z))
        with torch.no_grad():
            best = torch.einsum("nad,nd->na", online(following[slots], z)[0], z).argmax(1)
            y = phi + 0.99 * (1 - rewards[each, None]) * target(following[slots], z)[0][rows, best]
        optimiser.zero_grad()
        ((psi - y).square().mean() + ((phi * w).sum(1) - rewards[each]).square().mean()).backward()
        optimiser.step()

    return update


def rate(work, count):
    return count / seconds(lambda: [work() for _ in range(count)])


def updates():
    header("learned features", "plain loop, updates/s", "cgpi_ray, updates/s", "ratio", "cgpi_ray on ViZDoom, steps/s")
    for size, batch in ((84, 16), (84, 64), (36, 16)):
        env = EnvInfo(Env("room-vizdoom", size=size))
        settings = env.defaults.changed({"replay_size": STORED, "batch_size": batch})
        spec = agent_spec(None, {"name": LEARNED, "settings": {}}, None, dict(settings), env.tasks.sources(None))
        with closing(Learner(env, spec, seed=0)) as learner:
            learner.train_until(STORED)
            count = 1_000_000 // (batch * size**2)
            with steady_torch():
                plain, ours, steps = medians(
                    partial(rate, plain_update(size, batch), count),
                    partial(rate, learner.algorithm.update, 4 * count),
                    partial(rate, lambda learner=learner: learner.train_until(learner.steps + 1), 4 * count),
                )
        row(
            f"{size} × {size} frames, batch {batch}",
            f"{plain:.1f}",
            f"{ours:.1f}",
            f"{ours / plain:.1f}×",
            f"{steps:.0f}",
        )


def checkpoint_share():
    """The trainer's time on chunks and checkpoints, and the driver's on storing them, once learning has begun."""
    spent = []

    def timed(function):
        def call(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return call

    with tempfile.TemporaryDirectory() as folder:
        sweep = Sweep(
            name="benchmark", env="room-vizdoom", space={"replay_size": 2048}, steps=10**6, seeds=1, out=folder
        )
        launch = LaunchConfig.checked(vars(sweep), "custom")
        with launch.folder.writing("benchmark"):
            queue = WorkQueue(launch.folder, launch.request, launch.identities)
            trainer = work.Trainer(queue.job(item := queue.to_train[0], sweep.checkpoint_seconds), launch.bundle)
            while trainer.learner.algorithm.updates == 0:
                queue.receive(item, trainer.advance())
            trainer._seal_chunks, trainer.learner.state = timed(trainer._seal_chunks), timed(trainer.learner.state)
            start = time.perf_counter()
            with closing(trainer.learner), patch.object(work, "pack", timed(work.pack)):
                while time.perf_counter() - start < 2.1 * sweep.checkpoint_seconds:
                    timed(queue.receive)(item, trainer.advance())
    return sum(spent) / (time.perf_counter() - start)


def buffer():
    sweep = declared(env="room-vizdoom", space={"epsilon": 1}, seeds=1, episodes=1, targets="1,1", cpus=1)
    with tempfile.TemporaryDirectory() as folder:
        first, resumed = (measure(folder, *sweep, f"--steps={steps}") for steps in (66_000, 66_500))
    header(
        "a trial with 65,536 frames of 84 × 84", "peak memory", "after resuming", "checkpoints' share of training time"
    )
    row("ViZDoom", *(f"{cost.worker_bytes / 1e9:.2f} GB" for cost in (first, resumed)), f"{checkpoint_share():.1%}")

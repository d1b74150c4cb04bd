"""A trained USFA as a torch module, and `train`, which makes one."""

from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from cgpi_ray.envs.environment import Environment, EnvLike
from cgpi_ray.envs.tasks import Tasks, source_tasks
from cgpi_ray.settings.budget import Training, fork_step
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.usfa.learner import Learner
from cgpi_ray.usfa.mlp import Weights, layer_sizes


class Agent(torch.nn.Module):
    """ψ(s, z): a ReLU network on concat(s, z). It remembers its sources and hyperparameters for `evaluate`."""

    def __init__(self, weights: Weights, sources: np.ndarray, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        self.sources, self.hyperparameters = sources, hyperparameters
        self.sizes = layer_sizes(weights)
        # The meta device leaves torch's global generator untouched.
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*sizes, device="meta") for sizes in pairwise(self.sizes))
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, assign=True)
        self.requires_grad_(False)

    def forward(self, obs: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """obs (N, ...) and z (N, d) give ψ (N, actions, d)."""
        like, d = next(self.parameters()), self.sources.shape[1]
        obs, z, size = torch.as_tensor(obs).to(like), torch.as_tensor(z).to(like), self.sizes[0] - d
        if z.ndim != 2 or z.shape[1] != d:
            raise UsageError(f"z must have shape (N, {d}); got {tuple(z.shape)}")
        if obs.shape[:1] != z.shape[:1] or obs.numel() != len(z) * size:
            raise UsageError(f"obs must hold {size} numbers for each of z's {len(z)} rows; got {tuple(obs.shape)}")
        values = torch.cat([obs.reshape(len(z), size), z], dim=1)
        for layer in self.layers[:-1]:
            values = torch.relu(layer(values))
        return self.layers[-1](values).unflatten(1, (-1, d))

    def weights(self) -> Weights:
        return {name: tensor.numpy(force=True) for name, tensor in self.state_dict().items()}


def train(
    env: EnvLike, *, steps: int = 50_000, seed: int = 0, sources: Tasks | None = None, **hyperparameters: Any
) -> Agent:
    """Trains a USFA on the source tasks, in this process and on one core.

    `sources` defaults to the one-hot vectors, and the hyperparameters to the paper's choice for the environment.
    """
    budget = Training.checked(steps=steps, seed=seed)
    environment = Environment(env)
    settings = environment.defaults.changed(hyperparameters)
    tasks = source_tasks(sources, environment.d)
    with closing(Learner(environment, tasks, settings, seed=budget.seed, fork=fork_step(budget.steps))) as learner:
        learner.train_until(budget.steps)
        return Agent(learner.weights(), tasks, settings)

"""A trained USFA as a torch module, and `train`, which makes one."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from cgpi_ray.algorithms.learner import Learner
from cgpi_ray.algorithms.networks.choice import (
    Network,
    averaged_steps_of,
    configured,
    kind_of,
    require_applicable,
    users_network,
    with_settings,
)
from cgpi_ray.algorithms.networks.feature_network import FeatureNetwork
from cgpi_ray.algorithms.networks.model import Weights, prefixed
from cgpi_ray.algorithms.networks.modules import SIZES, arrays_of, loaded, module_weights, tensors_of
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.observations import PREFIX, encode, leaves_of, stored_encoding
from cgpi_ray.envs.spec import Env, EnvLike
from cgpi_ray.envs.tasks import Tasks, source_tasks
from cgpi_ray.errors import UsageError
from cgpi_ray.kernels.mlp import layer_sizes
from cgpi_ray.settings.budget import Training, fork_step
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.space import owned_by


class Agent(torch.nn.Module):
    """ψ(s, z) on the environment's own observations. It remembers its sources and hyperparameters for `evaluate`."""

    def __init__(
        self,
        weights: Weights,
        sources: np.ndarray,
        hyperparameters: Hyperparameters,
        network: Network | None = None,
        earlier: Sequence[Weights] = (),
    ) -> None:
        super().__init__()
        self.sources, self.hyperparameters, self.network = sources, hyperparameters, network
        self.earlier = earlier
        """The weights of late checkpoints, which only CGPI-blend uses."""
        self._encoding, d = stored_encoding(weights), sources.shape[1]
        if network:
            self.module = loaded(network, weights)
            self.actions, _, *self._input_shape = weights[SIZES].tolist()
        else:
            sizes = layer_sizes(weights)
            self.actions, self._input_shape = sizes[-1] // d, [sizes[0] - d]
            # The meta device leaves torch's global generator untouched.
            self.layers = torch.nn.ModuleList(torch.nn.Linear(*pair, device="meta") for pair in pairwise(sizes))
            self.load_state_dict(tensors_of(weights), assign=True, strict=False)
        self.obs_size = int(self._encoding["column"].max()) + 1 if self._encoding else math.prod(self._input_shape)
        self.requires_grad_(False).eval()

    def forward(self, obs: Any, z: torch.Tensor) -> torch.Tensor:
        """obs (N, ...), or a dict or tuple of such, and z (N, d) give ψ (N, actions, d)."""
        like = next(self.parameters())
        z, d = torch.as_tensor(z).to(like), getattr(self._learned(), "learned_d", self.sources.shape[1])
        if z.ndim != 2 or z.shape[1] != d:
            raise UsageError(f"z must have shape (N, {d}); got {tuple(z.shape)}")
        inputs = self._inputs(obs, like)
        if len(inputs) != len(z):
            raise UsageError(f"obs must hold an observation for each of z's {len(z)} rows; got {len(inputs)}")
        if self.network:
            return self.module(inputs, z)
        values = torch.cat([inputs, z], dim=1)
        for layer in self.layers[:-1]:
            values = torch.relu(layer(values))
        return self.layers[-1](values).unflatten(1, (-1, d))

    def _inputs(self, obs: Any, like: torch.Tensor) -> torch.Tensor:
        parts = [torch.atleast_1d(torch.as_tensor(part)).to(like) for part in leaves_of(obs)]
        flat = torch.cat([encode({}, part) for part in parts], dim=1)
        if flat.shape[1] != self.obs_size:
            raise UsageError(f"obs must hold {self.obs_size} numbers for each row; got {tuple(parts[0].shape)}")
        encoding = {name: torch.tensor(array, device=like.device) for name, array in self._encoding.items()}
        return encode(encoding, flat).reshape(len(flat), *self._input_shape)

    def _learned(self) -> FeatureNetwork | None:
        return self.module if self.network and isinstance(self.module, FeatureNetwork) else None

    def task_vectors(self, tasks: Any) -> torch.Tensor:
        """w (N, d) for tasks (N, ...). With learned features the tasks are goals, and these are w̃(g)."""
        tasks = torch.as_tensor(tasks).to(next(self.parameters()))
        return learned.task(tasks) if (learned := self._learned()) else tasks

    def features(self, obs: Any) -> torch.Tensor:
        """φ̃ (N, actions, d), where features are learned."""
        if not (learned := self._learned()):
            raise UsageError("this agent learned no features: its environment gives φ")
        return learned.phi(learned.encoder(self._inputs(obs, next(self.parameters()))))

    def weights(self) -> Weights:
        sizes = self.actions, self.sources.shape[1], *self._input_shape
        own = module_weights(self.module, sizes) if self.network else arrays_of(self.state_dict())
        return own | prefixed(PREFIX, self._encoding)


def train(
    env: EnvLike,
    *,
    steps: int = 50_000,
    seed: int = 0,
    sources: Tasks | None = None,
    network: Network | str | None = None,
    device: str = "cpu",
    **hyperparameters: Any,
) -> Agent:
    """Trains a USFA on the source tasks, in this process and on one core.

    `sources` defaults to the one-hot vectors, and the hyperparameters to the paper's choice for the environment.
    """
    budget, network = Training.checked(steps=steps, seed=seed), users_network(network)
    environment = EnvInfo(Env(env, **owned_by("env", hyperparameters)))
    own: Mapping[str, Any] = {
        name: value for name, value in hyperparameters.items() if not name.startswith(("env.", "network."))
    }
    settings, tasks = environment.defaults.changed(own), source_tasks(sources, environment.d, environment.goals)
    kind = with_settings(kind_of(environment, network), owned_by("network", hyperparameters))
    require_applicable(kind, own)
    settings.require_updates(budget.steps)
    network = configured(kind, network, settings)
    if not network and device != "cpu":
        raise UsageError("the MLP trains on the CPU; device is for torch networks")
    try:
        torch.zeros(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise UsageError(f"torch cannot use the device {device!r}: {error}") from None
    learner = Learner(
        environment,
        tasks,
        settings,
        seed=budget.seed,
        fork=fork_step(budget.steps),
        lowest_rewards=(environment.lowest_rewards if settings.constraint else environment.known_lowest_rewards)(tasks),
        network=network,
        device=device,
    )
    with closing(learner):
        kept = []
        for step in (*averaged_steps_of(kind, budget.steps), budget.steps):
            learner.train_until(step)
            kept.append(learner.weights())
    return Agent(kept[-1], tasks, settings, network, kept[:-1])

"""`Agent`: a trained network as a torch module."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from cgpi_ray.algorithms.networks.features import FeatureNetwork
from cgpi_ray.algorithms.networks.linear_stack import LinearStack
from cgpi_ray.algorithms.networks.modules import arrays_of
from cgpi_ray.algorithms.networks.psi import SIZES
from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.arrays import Arrays, prefixed
from cgpi_ray.envs.observations import PREFIX, encode, leaves_of, stored_encoding
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.actors import Predictor


class Agent(torch.nn.Module):
    """ψ(s, z) on the environment's own observations. It remembers its sources and hyperparameters for `evaluate`."""

    def __init__(self, spec: AgentSpec, late_weights: Sequence[Arrays]) -> None:
        """Its own weights come last, after those of late checkpoints, which only CGPI-blend uses."""
        super().__init__()
        self.spec, self.sources, self.hyperparameters = spec, spec.sources, spec.settings
        *self.earlier, weights = late_weights
        self._encoding, self._sizes = stored_encoding(weights), weights.get(SIZES)
        module, d = spec.load(weights).module, self.sources.shape[1]
        if isinstance(module, LinearStack):
            self.layers = module.with_own_memory().layers
            self.actions, self._input_shape = self.layers[-1].out_features // d, [self.layers[0].in_features - d]
        else:
            self.module = module
            self.actions, _, *self._input_shape = weights[SIZES].tolist()
        self.obs_size = int(self._encoding["column"].max()) + 1 if self._encoding else math.prod(self._input_shape)
        self.requires_grad_(False).eval()

    def forward(self, obs: Any, z: torch.Tensor) -> torch.Tensor:
        """obs (N, ...), or a dict or tuple of such, and z (N, d) give ψ (N, actions, d)."""
        like = next(self.parameters(), torch.zeros(0))
        z, d = torch.as_tensor(z).to(like), getattr(self._learned(), "learned_d", self.sources.shape[1])
        if z.ndim != 2 or z.shape[1] != d:
            raise UsageError(f"z must have shape (N, {d}); got {tuple(z.shape)}")
        inputs = self._inputs(obs, like)
        if len(inputs) != len(z):
            raise UsageError(f"obs must hold an observation for each of z's {len(z)} rows; got {len(inputs)}")
        return LinearStack.through(self.layers, inputs, z) if self._sizes is None else self.module(inputs, z)

    def _inputs(self, obs: Any, like: torch.Tensor) -> torch.Tensor:
        parts = [torch.atleast_1d(torch.as_tensor(part)).to(like) for part in leaves_of(obs)]
        flat = torch.cat([encode({}, part) for part in parts], dim=1)
        if flat.shape[1] != self.obs_size:
            raise UsageError(f"obs must hold {self.obs_size} numbers for each row; got {tuple(parts[0].shape)}")
        encoding = {name: torch.tensor(array, device=like.device) for name, array in self._encoding.items()}
        return encode(encoding, flat).reshape(len(flat), *self._input_shape)

    def _learned(self) -> FeatureNetwork | None:
        return self.module if self._sizes is not None and isinstance(self.module, FeatureNetwork) else None

    def task_vectors(self, tasks: Any) -> torch.Tensor:
        """w (N, d) for tasks (N, ...). With learned features the tasks are goals, and these are w̃(g)."""
        tasks = torch.as_tensor(tasks).to(next(self.parameters(), torch.zeros(0)))
        return learned.task(tasks) if (learned := self._learned()) else tasks

    def features(self, obs: Any) -> torch.Tensor:
        """φ̃ (N, actions, d), where features are learned."""
        if not (learned := self._learned()):
            raise UsageError("this agent learned no features: its environment gives φ")
        return learned.phi(learned.encoder(self._inputs(obs, next(self.parameters()))))

    def weights(self) -> Arrays:
        """Its weights as they are now, in the form that a study stores."""
        sizes = {} if self._sizes is None else {SIZES: self._sizes}
        return arrays_of(self.state_dict()) | sizes | prefixed(PREFIX, self._encoding)

    def predictor(self) -> Predictor:
        return Predictor.load(self.spec, [*self.earlier, self.weights()])

"""What the stored studies in tests/data were made from. Their hashes hold only while this code stays as it is."""

import hashlib

import torch

import cgpi_ray


class Bilinear(torch.nn.Module):
    def __init__(self, obs_shape, actions, d):
        super().__init__()
        self.layer = torch.nn.Bilinear(*obs_shape, d, actions * d)

    def forward(self, obs, z):
        return self.layer(obs, z).unflatten(1, (-1, z.shape[1]))


def midpoint(values):
    return (values.lower + values.q) / 2


BUILT_IN = {
    "space": {"hidden": 2, "replay_size": 2, "constraint": 1},
    "env": "scavenger-1",
    "steps": 20,
    "seeds": 1,
    "episodes": 1,
}
USERS = {
    "space": {"hidden": None},
    "network": Bilinear,
    "methods": [midpoint],
    "steps": 40,
    "seeds": 1,
    "episodes": 1,
    "targets": "1,-1",
}


def results_on(env, **settings):
    """A hash of an agent's weights, and its mean return under each built-in method."""
    agent = cgpi_ray.train(env, hidden="24x24", replay_size=300, batch_size=4, target_period=50, lr=1e-3, **settings)
    weights = hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(agent.weights().items())))
    methods = ["GPI-S", "GPI-T", "GPI-ST", "CGPI-S", "CGPI-T", "CGPI-T-upper", "CGPI-blend", "random"]
    returns = cgpi_ray.evaluate(agent, env, methods, "cube:3", 2).groupby("method", sort=False)["episode_return"]
    return weights.hexdigest()[:16], returns.mean().round(6).tolist()

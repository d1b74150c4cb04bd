"""A sweep whose environment, features, network and method all live in the script, which has no __main__ guard."""

from pathlib import Path

import gymnasium
import numpy as np
import torch
from ray import tune

import cgpi_ray


class Dial(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = gymnasium.spaces.Discrete(9), gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed >= 2**20:
            Path.home().joinpath("episodes").touch()
        self.place = int(self.np_random.integers(9))
        return self.place, {}

    def step(self, action):
        self.place = (self.place + int(action[0])) % 9
        return self.place, self.place / 8, False, False, {}

    def render(self):
        return np.full((8, 8, 3), 30 * self.place, np.uint8)


class Net(torch.nn.Module):
    def __init__(self, obs_shape, actions, d, scale=1):
        super().__init__()
        self.layer, self.scale = torch.nn.Bilinear(*obs_shape, d, actions * d), scale

    def forward(self, obs, z):
        return self.scale * self.layer(obs, z).unflatten(1, (-1, z.shape[1]))


def blend(values, share=1):
    return share * values.q + (1 - share) * values.lower


gymnasium.register("Dial-v0", Dial)
ENV = cgpi_ray.Env(
    lambda: gymnasium.make("Dial-v0"),
    features=lambda reward, action: [reward, abs(action[0])],
    reward_bounds=(0, 1),
    action_grid=3,
    horizon=6,
)
cgpi_ray.Sweep(
    name="mine",
    env=ENV,
    network=Net,
    methods={"<b>=50%": blend},
    references=["specialist"],
    space={"network.scale": tune.uniform(0.5, 2), "method.share": 0.5, "replay_size": 16, "lr": 0.01},
    samples=3,
    round_size=2,
    steps=60,
    seeds=1,
    tuning_seeds=1,
    targets="cube:2",
    out="study",
).main()

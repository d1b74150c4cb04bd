"""What the checks cost: those of each step, and those of the user's code and data before stored work is reused."""

import os
import re
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np
from sweep import measure
from timing import header, medians, row, seconds

import cgpi_ray
from cgpi_ray.envs.checks.steps import StepChecker

SCRIPT = """
import time, cgpi_ray, checks
from cgpi_ray.experiment.launch.inspector import Inspector
from cgpi_ray.experiment.identities import Identities
spent = checks.timed(
    (Inspector, "__init__"), (Inspector, "subjects"), (Inspector, "environment"), (Identities, "recognise")
)
space = {{"lr": [1e-5 * (1 + index) for index in range({configs})], "replay_size": 8, "hidden": 16}}
cgpi_ray.Sweep(name="benchmark", env={env}, space=space, steps=20, tuning_seeds=4, episodes=2, files={files}).main()
print("identity", sum(spent))
"""


class Market(gymnasium.Env):
    """A user's environment whose step costs almost nothing, so that the checks' share is at its largest."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (2,)), gymnasium.spaces.Discrete(3)
    reward_space = gymnasium.spaces.Box(0, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.quality = 0, self.np_random.random(2)
        return self.quality, {}

    def step(self, action):
        phi, self.quality, self.day = self.quality * (action > 0), self.np_random.random(2), self.day + 1
        return self.quality, phi, False, self.day == 200, {}


def unchecked_step(checker, env, action):
    obs, reward, terminated, truncated, _ = env.step(action)
    return checker.observations.array(obs), np.array(reward, float), terminated, truncated


def steps():
    header("training", "without the checks, steps/s", "with them, steps/s", "time ratio")
    cases = {
        "reacher": ("reacher", {}, 4000),
        "scavenger-2": ("scavenger-2", {}, 10_000),
        "a user's cheap environment, batch_size=1": (Market, {"batch_size": 1}, 10_000),
    }
    for name, (env, settings, count) in cases.items():
        checked = partial(seconds, partial(cgpi_ray.train, env, steps=count, replay_size=256, **settings))
        without, with_them = medians(
            patch.object(StepChecker, "step", unchecked_step)(lambda run=checked: run()), checked
        )
        row(name, f"{count / without:,.0f}", f"{count / with_them:,.0f}", f"{with_them / without:.3f}")


def timed(*methods):
    """The list to which each call of these adds its seconds."""
    spent = []

    def timing(method):
        def call(*arguments):
            results = []
            spent.append(seconds(lambda: results.append(method(*arguments))))
            return results[0]

        return call

    for owner, name in methods:
        setattr(owner, name, timing(getattr(owner, name)))
    return spent


def identity():
    header("sweep", "driver's peak memory", "running it again", "of that, checking identity")
    cases = {
        "a user's environment, 100 MB in `files=`, 200 trials": ("checks.Market", 49, ["data.bin"]),
        "fruit-tree-v0, 4 trials": ("'fruit-tree-v0'", 1, []),
        "reacher, 4 trials": ("'reacher'", 1, []),
    }
    for name, (env, configs, files) in cases.items():
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
            Path(folder, "data.bin").write_bytes(os.urandom(100_000_000 * len(files)))
            script = "-c", SCRIPT.format(env=env, configs=configs, files=files), "--cpus=2"
            first, again = measure(folder, *script), measure(folder, *script)
        assert "Running on" not in again.output
        checking = float(re.search(r"identity (.*)", again.output)[1])
        row(name, f"{first.driver_bytes / 1e6:.0f} MB", f"{again.wall:.1f} s", f"{checking:.2f} s")

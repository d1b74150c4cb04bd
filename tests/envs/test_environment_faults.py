"""Environments that share state, or whose mistake shows only after some steps."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict
from inline import SMALL, run_inline
from toy_networks import Net
from toys import Walk

import cgpi_ray
from cgpi_ray import Env, UsageError
from cgpi_ray.envs.info import EnvInfo

pytestmark = pytest.mark.usefixtures("few_resamples")

ONE = Walk()


class OneArray(Walk):
    position = np.zeros(2, np.float32)


class LateCounter(Walk):
    """Its instances share a count of steps, which pays only at the end of an episode."""

    count = 0

    def reset(self, **options):
        LateCounter.count = 0
        return super().reset(**options)

    def step(self, action):
        LateCounter.count += 1
        obs, phi, terminated, truncated, info = super().step(action)
        return obs, phi * (1 if not truncated or self.count == 20 else 0), terminated, truncated, info


@pytest.mark.parametrize("env", [lambda: ONE, OneArray, LateCounter])
def test_instances_that_share_state_give_the_results_of_separate_ones(env):
    fields = {"space": {}, "steps": 2210, "seeds": 1, "targets": "cube:2"}
    shared, separate = (run_inline(env=each, **fields).results for each in (env, Env(Walk)))
    for table in ("scores", "curves"):
        assert getattr(shared, table).drop(columns="env").equals(getattr(separate, table).drop(columns="env"))


def test_separate_instances_are_still_played_side_by_side_and_a_single_one_is_left_open():
    class Closing(Walk):
        def close(self):
            self.position = None

    single = Closing()
    assert (EnvInfo(Walk).instances, EnvInfo(OneArray).instances) == (160, 1)
    cgpi_ray.evaluate(cgpi_ray.train(lambda: single, steps=40, **SMALL), lambda: single, episodes=1)
    assert single.position is not None


class TorchNoise(Walk):
    def __init__(self, after=0):
        self.after = after

    def step(self, action):
        return super().step(int(torch.randint(4, ())) if self.steps >= self.after and self.steps % 2 else action)


@pytest.mark.parametrize(("after", "network"), [(0, None), (17, None), (0, Net)])
def test_torchs_global_generator_is_an_episodes_own(after, network):
    space = {"hidden": None, "network.dropout": 0.5} if network else {}
    env, before = Env(TorchNoise, after=after), torch.get_rng_state()
    fields = {"env": env, "network": network, "space": space, "seeds": 1, "targets": "cube:1"}
    straight = run_inline(**fields, steps=110, out="straight")
    run_inline(**fields, steps=79)
    resumed = run_inline(**fields, steps=110)
    assert (resumed.work[0], resumed.files["curves.csv"]) == (31, straight.files["curves.csv"])
    agent = cgpi_ray.Study("study").agent()
    few, many = (cgpi_ray.evaluate(agent, env, ["GPI-S"], [1, 1], count)["episode_return"] for count in (1, 5))
    assert few[0] == many[0]
    assert torch.get_rng_state().equal(before)


class Changing(Walk):
    def __init__(self, change):
        self.change = change

    def step(self, action):
        result = super().step(action)
        return self.change(*result) if self.steps == 19 else result


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda obs, *rest: (obs[:1], *rest), r"observation of shape \(1,\) from step, in place of \(2,\)"),
        (lambda obs, *rest: (np.zeros(3), *rest), r"observation of shape \(3,\)"),
        (lambda obs, *rest: (0.5, *rest), r"observation of shape \(\)"),
        (lambda obs, *rest: (None, *rest), "None from step in place of an observation"),
        (lambda obs, *rest: ({"position": obs}, *rest), "does not fit Box"),
        (lambda obs, phi, *rest: (obs, 0, *rest), r"reward 0 of shape \(\), where earlier ones had shape \(2,\)"),
        (lambda obs, phi, *rest: (obs, phi[:1], *rest), r"of shape \(1,\), where earlier"),
        (lambda obs, phi, *rest: (obs, None, *rest), "reward None"),
        (lambda obs, phi, *rest: (obs, [1, [2]], *rest), "reward that is not numbers"),
        (lambda obs, phi, terminated, *rest: (obs, phi, obs > 0, *rest), "one boolean each"),
        (lambda obs, phi, terminated, *rest: (obs, phi, *rest), "five values from step"),
        (lambda *_: None, "five values from step"),
    ],
)
def test_a_step_of_another_form_is_named_in_training_evaluation_and_sweeps(change, message):
    env, agent = Env(Changing, change=change, horizon=30), cgpi_ray.train(Walk, steps=40, **SMALL)
    for use in (
        lambda: cgpi_ray.train(env, steps=40, **SMALL),
        lambda: cgpi_ray.evaluate(agent, env, episodes=2),
        lambda: run_inline(env=env),
    ):
        with pytest.raises(UsageError, match=f"env Changing.* {message}"):
            use()


def test_a_reset_without_info_and_parts_that_trade_sizes_are_named():
    class Old(Walk):
        def reset(self, **options):
            return super().reset(**options)[0]

    def traded():
        space = Dict(a=Box(-1, 1, (1,)), b=Box(-1, 1, (2,)))
        return gymnasium.wrappers.TransformObservation(Walk(), lambda obs: {"a": obs, "b": obs[:1]}, space)

    for env, message in ((Old, r"\(observation, info\) from reset"), (traded, r"\[2, 1\] numbers in place of \[1, 2")):
        with pytest.raises(UsageError, match=message):
            EnvInfo(env)


def test_sides_of_length_one_are_no_mistake():
    plain = cgpi_ray.train(Walk, steps=40, **SMALL)
    column = Env(Changing, change=lambda obs, *rest: (obs[:, None], *rest))
    assert cgpi_ray.evaluate(plain, column, episodes=2).equals(cgpi_ray.evaluate(plain, Walk, episodes=2))


def test_mujocos_warnings_leave_no_file():
    program = """
import cgpi_ray, gymnasium
def cheetah():
    return gymnasium.make("HalfCheetah-v5")
from cgpi_ray.envs.info import EnvInfo
for _ in range(2):
    EnvInfo(cgpi_ray.Env(cheetah, features=lambda reward: [reward], action_grid=2))
"""
    assert "deprecated" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert not any(Path().iterdir())

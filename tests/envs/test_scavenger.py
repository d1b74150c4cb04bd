import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from cgpi_ray import UsageError
from cgpi_ray.envs.info import EnvInfo


def world(obs, d):
    """The agent's cell and the unrolled objects, read from the walls in the observation alone."""
    grid = obs.reshape(11, 11, d + 1)
    wall = grid[..., d]
    (row,), (column,) = np.flatnonzero(wall.all(axis=1)), np.flatnonzero(wall.all(axis=0))
    assert wall.sum() == 21
    agent = 10 - row, 10 - column
    objects = np.roll(grid[..., :d], agent, axis=(0, 1))
    assert objects.sum() == objects[:10, :10].any(axis=2).sum() == 20
    assert not objects[agent].any()
    return agent, objects


@given(st.integers(1, 10), st.integers(0, 2**31))
def test_follows_the_rules(d, seed):
    env = gymnasium.make("cgpi_ray/Scavenger-v0", d=d)
    agent, objects = world(env.reset(seed=seed)[0], d)
    for step, action in enumerate(np.repeat(np.random.default_rng(seed).integers(4, size=10), 5), 1):
        obs, phi, terminated, truncated, _ = env.step(action)
        expected = tuple(np.clip(np.add(agent, [(-1, 0), (1, 0), (0, -1), (0, 1)][action]), 0, 9))
        agent, after = world(obs, d)
        assert agent == expected
        np.testing.assert_array_equal(phi, objects[agent])
        objects[agent] = 0
        assert (after >= objects).all()
        assert (after - objects).sum() == phi.sum()
        assert (terminated, truncated) == (False, step == 50)
        objects = after


def test_cells_and_classes_are_uniform():
    env = gymnasium.make("cgpi_ray/Scavenger-v0", d=3)
    counts = sum(world(env.reset(seed=seed)[0], 3)[1][:10, :10].astype(int) for seed in range(1000))
    assert chisquare(counts.ravel()).pvalue > 0.001


def test_floors_count_one_object_a_step():
    sources = np.array([[1, 2, 3], [-1, -2, 3.0]])
    assert EnvInfo("scavenger-3").lowest_rewards(sources).tolist() == [0, -2]


def test_d_must_be_positive():
    with pytest.raises(UsageError, match="for d"):
        EnvInfo("scavenger-0")

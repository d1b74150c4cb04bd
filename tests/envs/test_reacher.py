import gymnasium
import numpy as np
import pytest

import cgpi_ray  # noqa: F401
from cgpi_ray.envs.info import EnvInfo

GOALS = [(0.1, 0), (0, 0.1), (-0.1, 0), (0, -0.1)]


@pytest.mark.parametrize("seed", range(3))
def test_follows_gymnasiums_reacher_step_for_step(seed):
    ours, theirs = gymnasium.make("cgpi_ray/Reacher-v0"), gymnasium.make("Reacher-v5").unwrapped
    ours.reset(seed=seed)
    theirs.reset(seed=0)
    theirs.set_state(ours.unwrapped.data.qpos, ours.unwrapped.data.qvel)
    # Held actions drive the elbow into its limit, where the constraint solver takes part.
    actions = np.repeat(np.random.default_rng(seed).integers(9, size=50), 10)
    elbow = 0
    for step, action in enumerate(actions, 1):
        obs, phi, terminated, truncated, _ = ours.step(action)
        expected = theirs.step(np.array([action % 3 - 1, action // 3 - 1], float))[0]
        tip = theirs.get_body_com("fingertip")
        np.testing.assert_allclose(obs[:10], expected, rtol=0, atol=1e-14)
        assert obs[10] == pytest.approx(tip[2] - theirs.get_body_com("target")[2], abs=1e-14)
        np.testing.assert_allclose(phi, [-np.linalg.norm(tip[:2] - goal) for goal in GOALS], rtol=0, atol=1e-14)
        assert phi in ours.unwrapped.reward_space
        assert (terminated, truncated) == (False, step == 500)
        elbow = max(elbow, abs(theirs.data.qpos[1]))
    assert elbow > 3


def test_starts_near_rest_with_the_target_at_the_origin():
    env = gymnasium.make("cgpi_ray/Reacher-v0")
    starts = np.array([env.reset(seed=seed)[0] for seed in range(300)])
    assert 0.095 < np.abs(np.arcsin(starts[:, 2:4])).max() <= 0.1
    assert 0.0047 < np.abs(starts[:, 6:8]).max() <= 0.005
    assert not starts[:, [4, 5, 10]].any()


@pytest.mark.parametrize("name", ["reacher", "scavenger-3"])
def test_a_batch_steps_exactly_like_single_environments(name):
    env, seeds = EnvInfo(name), [5, 0, 5, 9]
    batch, singles = env.vector_env(), [env.make() for _ in seeds]
    starts = [single.reset(seed=seed)[0] for single, seed in zip(singles, seeds, strict=True)]
    np.testing.assert_array_equal(batch.reset(seeds), starts)
    for actions in np.repeat(np.random.default_rng(0).integers(env.actions, size=(40, 4)), 8, axis=0):
        obs, phi, _ = batch.step(actions)
        expected = [single.step(action) for single, action in zip(singles, actions, strict=True)]
        np.testing.assert_array_equal(obs, [step[0] for step in expected])
        np.testing.assert_array_equal(phi, [step[1] for step in expected])


@pytest.mark.parametrize(("name", "action"), [("reacher", 9), ("reacher", -1), ("scavenger-2", 4)])
def test_an_action_out_of_range_is_refused(name, action):
    env = EnvInfo(name).make()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action must be"):
        env.step(action)

import copy
import random

import numpy as np
import pytest
import torch
from inline import run_inline
from learners import draw_block, mlp_agent, paper_learner
from toys import RandomMdp, Walk

import cgpi_ray
from cgpi_ray import UsageError
from cgpi_ray.algorithms.randomness import BLOCK_STEPS, episode_seed
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.tasks import source_tasks
from cgpi_ray.errors import DivergedError
from cgpi_ray.study.files import pack, unpack

TERMINATING = RandomMdp(0, 3, low=-1, terminates=True).env


def autograd_training(env, sources, settings, weights, steps, fork):
    """The method as written, one transition at a time. Only the random numbers are shared with the product."""
    online = mlp_agent(weights, sources).requires_grad_()
    target, optimiser = copy.deepcopy(online), torch.optim.Adam(online.parameters(), lr=settings.lr)
    draws = draw_block(0, 0, sources, env.actions, settings)
    floors = env.lowest_rewards(sources) / (1 - settings.gamma)

    def psi(network, obs, z):
        return network(torch.tensor(obs).expand(len(z), -1), torch.as_tensor(z))

    world, episode, replay, updates, penalties = env.make(), 0, {}, 0, 0.0
    obs = world.reset(seed=episode_seed(0, episode))[0].copy()
    for step in range(steps):
        z, action = torch.tensor(draws.policies[step]), draws.random_action[step]
        if action < 0:
            action = int((psi(online, obs, z) @ torch.tensor(draws.task[step])).amax(0).argmax())
        following, phi, terminated, truncated, _ = world.step(action)
        replay[step % settings.replay_size] = obs, z, action, torch.tensor(phi).float(), following.copy(), terminated
        episode += terminated or truncated
        obs = (world.reset(seed=episode_seed(0, episode))[0] if terminated or truncated else following).copy()
        if step + 1 < (settings.learning_starts or settings.replay_size):
            continue
        errors, violations = [], []
        for state, z, action, phi, following, terminated in (replay[slot] for slot in draws.minibatch[step]):
            with torch.no_grad():
                best = torch.einsum("pad,pd->pa", psi(online, following, z), z).argmax(1)
                y = phi + settings.gamma * (not terminated) * psi(target, following, z)[range(len(z)), best]
            errors.append(psi(online, state, z)[:, action] - y)
            if settings.constraint and step >= fork:
                task = draws.spanned[step]
                bounds = cgpi_ray.value_bounds(psi(online, state, sources).detach().numpy(), sources, task, floors)
                (lower, upper), q = (
                    map(torch.tensor, bounds),
                    psi(online, state, task[None])[0].double() @ torch.tensor(task),
                )
                violations.append(torch.relu(lower - q) + torch.relu(q - upper))
        loss = torch.stack(errors).square().mean()
        if violations:
            loss = loss + settings.constraint * torch.stack(violations).mean()
            penalties += torch.stack(violations).sum().item()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        updates += 1
        if updates % settings.target_period == 0:
            target.load_state_dict(online.state_dict())
    assert bool(penalties) == bool(settings.constraint)
    return online


@pytest.mark.parametrize(
    ("env", "sources", "changes"),
    [
        ("reacher", None, {"batch_size": 32, "lr": 1e-4}),
        ("reacher", None, {"batch_size": 8, "hidden": "256x256", "lr": 1e-4}),
        ("reacher", None, {"batch_size": 1, "hidden": "64x128"}),
        ("scavenger-2", None, {"batch_size": 16, "replay_size": 1}),
        (Walk, "cube", {"hidden": 37, "policy_samples": 3, "gamma": 0.5}),
        (TERMINATING, None, {"hidden": "20x65x7x30", "policy_samples": 7, "epsilon": 0.5}),
        (Walk, None, {"replay_size": 1000, "learning_starts": 3}),
        (Walk, None, {"learning_starts": 25}),
        ("scavenger-4", None, {"batch_size": 1, "constraint": 0.1}),
        ("reacher", None, {"constraint": 5, "hidden": "32x32"}),
        (TERMINATING, "signed-one-hot", {"constraint": 1, "hidden": "24x24x24"}),
    ],
)
def test_the_tuned_update_equals_autograd_over_several_target_copies(env, sources, changes):
    env, steps, fork = EnvInfo(env), 70, 35
    settings = env.defaults.changed({"replay_size": 10, "target_period": 15, "batch_size": 4, "lr": 1e-3} | changes)
    sources = source_tasks(sources, env.d)
    learner = paper_learner(env, sources, settings, seed=0, fork=fork, lowest_rewards=env.lowest_rewards(sources))
    initial = learner.weights()
    expected = autograd_training(env, sources, settings, initial, steps, fork)
    learner.train_until(steps)
    gradient = learner.algorithm.psi_network.backward_pass.gradient.export()
    for name, parameter in expected.named_parameters():
        for ours, theirs, start in (
            (learner.weights(), parameter.detach(), initial[name]),
            (gradient, parameter.grad, 0),
        ):
            assert np.linalg.norm(ours[name] - theirs.numpy()) < 1e-3 * np.linalg.norm(theirs.numpy() - start)


def test_before_the_buffer_is_full_only_filled_slots_are_sampled_and_stored():
    env = EnvInfo(Walk)
    settings = env.defaults.changed({"replay_size": 600, "learning_starts": 5, "batch_size": 4000, "hidden": 4})
    slots = np.concatenate([draw_block(0, block, np.eye(2), 4, settings).minibatch for block in range(4)])
    filled = np.minimum(np.arange(1, 1025), 600)
    assert (slots.max(axis=1) < filled).all()
    np.testing.assert_allclose(slots.mean(axis=1) + 0.5, filled / 2, rtol=0.05)

    straight, first, resumed = (
        paper_learner(env, np.eye(2), settings.changed({"batch_size": 2}), seed=0) for _ in range(3)
    )
    first.train_until(40)
    assert (len(first.state()["replay.obs"]), first.algorithm.updates) == (40, 36)
    resumed.load_state(unpack(pack(first.state())))
    for learner in (straight, resumed):
        learner.train_until(700)
    assert pack(resumed.state()) == pack(straight.state())


@pytest.mark.parametrize(
    ("space", "fields", "message"),
    [
        ({"replay_size": [32, 301]}, {}, r"step 301 \(replay_size.* and steps is 300"),
        ({"learning_starts": 200, "lr": [1e-3, 1e-2]}, {"tuning_steps": 199}, "and tuning_steps is 199"),
        ({"replay_size": None}, {}, "step 2,048"),
    ],
)
def test_a_budget_without_an_update_is_refused(space, fields, message):
    with pytest.raises(UsageError, match=message):
        run_inline(space, **fields)
    with pytest.raises(UsageError, match="no update would be made"):
        cgpi_ray.train(Walk, steps=2047)
    assert run_inline({"replay_size": 10_000, "learning_starts": 300}, seeds=1).results.curves["loss"].notna().all()


def test_draws_follow_the_method():
    settings, sources = EnvInfo("reacher").defaults, np.eye(4)
    blocks = [draw_block(3, block, sources, 9, settings) for block in range(40)]
    task, policies, action, minibatch, spanned = (
        np.concatenate([vars(each)[name] for each in blocks]) for name in vars(blocks[0])
    )
    np.testing.assert_allclose(task.mean(axis=0), 0.25, atol=0.02)
    assert (policies - task[:, None]).std() == pytest.approx(0.1, rel=0.01)
    assert (action >= 0).mean() == pytest.approx(0.1, abs=0.01)
    assert set(action) == set(range(-1, 9))
    assert set(minibatch.ravel()) == set(range(2048))
    np.testing.assert_allclose(np.quantile(spanned, [0, 0.5, 1]), [-1, 0, 1], atol=0.1)


@pytest.mark.parametrize("env", ["reacher", "scavenger-2", Walk, TERMINATING])
def test_a_checkpoint_continues_exactly(env):
    env = EnvInfo(env)
    settings = env.defaults.changed(
        {"replay_size": 64, "target_period": 90, "batch_size": 8, "hidden": "32x32", "constraint": 1}
    )

    def fresh():
        return paper_learner(
            env, np.eye(env.d), settings, seed=1, fork=400, lowest_rewards=env.lowest_rewards(np.eye(env.d))
        )

    straight, resumed = fresh(), fresh()
    straight.train_until(700)
    for stop in (7, 64, BLOCK_STEPS, 333, 500, 501, 700):
        resumed.train_until(stop)
        checkpoint, resumed = pack(resumed.state()), fresh()
        resumed.load_state(unpack(checkpoint))
    assert pack(resumed.state()) == pack(straight.state())


def test_learns_the_exact_successor_features_of_a_terminating_mdp():
    mdp = RandomMdp(1, 2, gamma=0.7, terminates=True)
    agent = cgpi_ray.train(
        lambda: mdp.env(3),
        steps=30_000,
        replay_size=15_000,
        gamma=0.7,
        hidden="64x64",
        lr=3e-4,
        epsilon=1,
        target_period=100,
        policy_std=0,
    )
    for w in np.eye(2):
        learned = agent(torch.eye(6), torch.tensor(w).expand(6, 2)).numpy()
        np.testing.assert_allclose(learned @ w, mdp.optimal_psi(w) @ w, atol=0.1)


def test_a_run_depends_on_its_seed_and_on_no_global_state():
    def weights(seed):
        return pack(cgpi_ray.train("scavenger-2", steps=1500, seed=seed).weights())

    def global_state():
        return torch.get_rng_state().tolist(), random.getstate(), torch.get_num_threads()

    before, first = global_state(), weights(0)
    assert global_state() == before
    torch.set_flush_denormal(True)
    try:
        assert weights(0) == first
    finally:
        torch.set_flush_denormal(False)
    assert weights(1) != first


def test_divergence_is_an_error():
    with pytest.raises(DivergedError, match="lower lr"):
        cgpi_ray.train(Walk, steps=500, replay_size=8, lr=1e20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learning_rate": 1}, "unknown hyperparameter 'learning_rate'"),
        ({"gamma": 1}, "for gamma"),
        ({"lr": float("nan")}, "for lr"),
        ({"steps": 0}, "for steps"),
        ({"seed": -1}, "for seed"),
        ({"hidden": ()}, "for hidden"),
        ({"learning_starts": 1, "replay_size": 10**8, "policy_samples": 256}, "GB are free"),
        ({"sources": np.eye(3)}, "sources must have shape"),
    ],
)
def test_errors_name_the_argument(arguments, message):
    with pytest.raises(UsageError, match=message):
        cgpi_ray.train("reacher", **arguments)

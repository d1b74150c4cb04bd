from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from toys import RandomMdp, Walk

import cgpi_ray
from cgpi_ray import UsageError
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.evaluation.methods import DIAGNOSTICS, METHODS, decide

SHORT_REACHER = partial(gymnasium.make, "cgpi_ray/Reacher-v0", max_episode_steps=25)


def one_episode(psi, env, floors, method, target, seed):
    """The method as written, for one-hot sources, in a plain Gymnasium loop."""
    family, policies = method.split("-")
    d, total, steps, ended = len(target), 0.0, [], False
    obs = env.reset(seed=seed)[0]
    while not ended:
        z = torch.tensor(np.vstack([np.eye(d), target]))
        features = psi(torch.tensor(obs).expand(d + 1, -1), z).double().numpy()
        by_policy = features @ target
        scores = values = by_policy[list(range(d)) * ("S" in policies) + [d] * ("T" in policies)].max(axis=0)
        lower, upper = np.full_like(values, -np.inf), np.full_like(values, np.inf)
        if family == "CGPI":
            lower = by_policy[:d].max(axis=0)
            upper = sum(np.maximum(target[i] * features[i, :, i], target[i] * floors[i]) for i in range(d))
            scores = np.minimum(np.maximum(values, lower), upper)
        lowered, tied = np.maximum(values, lower) > upper, (scores == scores.max()).sum() > 1
        steps.append([scores.argmax() != values.argmax(), (lower > values).mean(), lowered.mean(), tied, 0])
        obs, phi, terminated, truncated, _ = env.step(scores.argmax())
        total, ended = total + phi @ target, terminated or truncated
    return [total, *np.mean(steps, axis=0)]


@pytest.mark.parametrize(
    ("env", "floor"), [(SHORT_REACHER, -3.1), ("scavenger-2", 0), (RandomMdp(2, 2, low=-1, terminates=True).env, -10)]
)
def test_batched_rollouts_equal_a_plain_loop(env, floor):
    agent = cgpi_ray.train(env, steps=600, replay_size=64, batch_size=8, lr=1e-3, hidden="32x32")
    d = agent.sources.shape[1]
    results, world = cgpi_ray.evaluate(agent, env, targets="cube:4", episodes=2), EnvInfo(env).make()
    assert list(results) == ["method", *(f"w{i}" for i in range(d)), "episode", "episode_return", *DIAGNOSTICS]
    assert results["method"].unique().tolist() == ["GPI-S", "GPI-T", "GPI-ST", "CGPI-S", "CGPI-T", "CGPI-ST"]
    assert len(results) == 6 * 4 * 2
    assert results[["lower_bounded", "upper_bounded"]].any(axis=None)
    for method, *row in results.itertuples(index=False):
        expected = one_episode(agent, world, [floor] * d, method, np.array(row[:d]), row[d])
        np.testing.assert_allclose(row[d + 1 :], expected, atol=1e-6)
    through_torch = cgpi_ray.evaluate(lambda obs, z: agent(obs, z), env, targets="cube:4", episodes=2)
    pd.testing.assert_frame_equal(through_torch, results)


def decided(name, lower, q, upper):
    return decide(name, METHODS[name], SimpleNamespace(lower=lower, q=q, upper=upper, target=q))


def test_hand_computed_decisions():
    lower, own, upper = np.array([[[1.0, 4, 0, 0]], [[9, 2, 8, 0]], [[3, 3, 2, np.inf]]])
    # Clamped, the values are 3, 3, 2, 0: U wins over L at action 1, and the tie goes to action 0.
    assert decided("CGPI-T", lower, own, upper)[0] == 0
    assert decided("CGPI-T", lower, own, upper)[1].tolist() == [[0, 0.25, 0.75, 1, 0.25]]
    assert decided("CGPI-S", lower, own, upper)[1].tolist() == [[0, 0, 0.25, 0, 0.25]]
    assert [decided(name, lower, own, upper)[0] for name in ("GPI-S", "GPI-T", "GPI-ST")] == [1, 0, 0]


def test_the_ablations_use_one_bound_each():
    lower, own, upper = np.array([[[1.0, 4, 0]], [[9, 2, 3]], [[1, 5, 5]]])
    chosen = [decided(name, lower, own, upper)[0] for name in ("CGPI-T-lower", "CGPI-T-upper", "CGPI-T")]
    assert chosen == [0, 2, 1]
    agent = cgpi_ray.train("scavenger-2", steps=1000)
    alone, together = (
        cgpi_ray.evaluate(agent, "scavenger-2", names) for names in (["CGPI-T-lower"], ["GPI-ST", "CGPI-T-upper"])
    )
    assert alone["episode_return"].tolist() == together.query("method == 'GPI-ST'")["episode_return"].tolist()
    assert not alone["upper_bounded"].any()
    assert not together["lower_bounded"].any()


def test_exact_successor_features_are_never_overruled():
    mdp = RandomMdp(3, 2, low=-1, gamma=0.8, terminates=True)
    results = cgpi_ray.evaluate(
        mdp.exact, mdp.env, ["GPI-T", "CGPI-T"], episodes=5, gamma=0.8, sources="signed-one-hot"
    )
    assert not results["action_change"].any()
    plain, constrained = results["episode_return"].to_numpy().reshape(2, -1)
    np.testing.assert_array_equal(plain, constrained)


def test_without_an_upper_bound_cgpi_t_is_gpi_st():
    agent = cgpi_ray.train("scavenger-3", steps=1000, sources=[[1, 0, 0], [0, 1, 0]])
    results = dict(iter(cgpi_ray.evaluate(agent, "scavenger-3").groupby("method")))
    assert (results["CGPI-T"]["no_upper_bound"] == 1).all()
    assert results["CGPI-T"]["episode_return"].tolist() == results["GPI-ST"]["episode_return"].tolist()


def test_a_targets_result_does_not_depend_on_what_else_is_evaluated():
    agent = cgpi_ray.train("scavenger-6", steps=500, sources="cube:9", hidden=32)
    everything = cgpi_ray.evaluate(agent, "scavenger-6", episodes=4)
    few = cgpi_ray.evaluate(agent, "scavenger-6", ["cgpi-st", "GPI-S"], "cube:5", 3)
    assert len(few.merge(everything)) == len(few) == 30


def test_torchs_threads_are_restored():
    seen = set()

    def psi(obs, z):
        seen.add((torch.get_num_threads(), torch.is_grad_enabled()))
        return torch.zeros(len(obs), 4, 2)

    torch.set_num_threads(2)
    cgpi_ray.evaluate(psi, Walk, episodes=1)
    assert (seen, torch.get_num_threads()) == ({(1, False)}, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["CGPI"]}, "unknown method 'CGPI'"),
        ({"methods": []}, "methods is empty"),
        ({"episodes": 0}, "for episodes"),
        ({"targets": [[1, np.nan]]}, "targets holds NaN"),
        ({"sources": [[0, 0]]}, r"sources\[0\] is a zero"),
        ({"env": "scavenger-13"}, "8,192 tasks.*targets='cube:100'"),
        ({"env": "reacher"}, "psi was trained for"),
        ({"psi": lambda obs, z: z}, r"psi must return shape \(N, 4, 2\)"),
        ({"psi": lambda obs, z: torch.full((len(z), 4, 2), torch.nan)}, "psi returned NaN"),
    ],
)
def test_errors_name_the_argument(arguments, message):
    with pytest.raises(UsageError, match=message):
        cgpi_ray.evaluate(**{"psi": cgpi_ray.train(Walk, steps=1, learning_starts=1), "env": Walk} | arguments)

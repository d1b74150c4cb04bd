from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from toys import RandomMdp

from cgpi_ray import UsageError, value_bounds
from cgpi_ray.core.gpi import value_floors
from cgpi_ray.envs.info import EnvInfo

seeds = st.integers(0, 2**32 - 1)
KINDS = ["normal", "integer", "signs", "duplicated", "low-rank", "badly-scaled"]


def draw_sources(rng, kind, count, d):
    sources = rng.normal(size=(count, d))
    if kind == "integer":
        sources = rng.integers(-1, 2, (count, d)).astype(float)
        sources[~sources.any(axis=1), 0] = 1
    elif kind == "signs":
        sources = np.sign(sources)
    elif kind == "duplicated":
        sources = sources[rng.integers(max(1, count // 2), size=count)] * rng.choice([1, 1, -1, 2], (count, 1))
    elif kind == "low-rank":
        rank = rng.integers(1, d + 1)
        sources = sources[:, :rank] @ rng.normal(size=(rank, d))
    elif kind == "badly-scaled":
        sources *= 10 ** rng.uniform(-3, 3, (count, 1))
    return sources


def draw_programmes(rng, kind, count, d):
    """Six actions: with room around a feasible point, on a degenerate corner, and with contradictory values."""
    sources = draw_sources(rng, kind, count, d)
    lengths, centre = np.linalg.norm(sources, axis=1), sources @ rng.integers(-2, 3, d)
    floors = centre - lengths * rng.choice([0, 1, 2], count)
    room = lengths * np.stack([*rng.random((3, count)), *rng.integers(2, size=(2, count)), 3 * rng.normal(size=count)])
    psi = ((centre + room) / lengths**2).T[..., None] * sources[:, None]
    inside = rng.integers(-1, 2, count) / lengths.round(3).clip(1e-3) @ sources
    return psi, sources, [inside, rng.choice([-1.0, 1], d), sources[0]][rng.integers(3)], floors


def highs(q, floors, sources, target):
    """The primal, with α split into its positive and negative parts."""
    lengths = np.linalg.norm(sources, axis=1)  # HiGHS's tolerances are absolute
    costs = np.concatenate([np.maximum(q, floors) / lengths, -np.minimum(q, floors) / lengths])
    columns = (sources / lengths[:, None]).T
    result = linprog(
        costs, A_eq=np.hstack([columns, -columns]), b_eq=target, method="highs", options={"presolve": False}
    )
    assert result.status in (0, 2, 3)
    return result.fun if result.status == 0 else np.inf


def test_hand_computed():
    psi = np.array([[[3.0, 1], [2, 0]], [[1, 4], [0.5, 2]]])
    lower, upper = value_bounds(psi, np.eye(2), [1, -1], [-1, -2])
    assert lower.tolist() == [2, 2]
    assert upper.tolist() == [3 + 2, 2 + 2]


@settings(max_examples=400)
@given(seeds, st.sampled_from(KINDS), st.integers(1, 8), st.one_of(st.integers(1, 10), st.integers(1, 64)))
def test_upper_bound_equals_highs(seed, kind, d, count):
    psi, sources, target, floors = draw_programmes(np.random.default_rng(seed), kind, count, d)
    expected = [highs(q, floors, sources, target) for q in np.einsum("sad,sd->as", psi, sources)]
    np.testing.assert_allclose(value_bounds(psi, sources, target, floors)[1], expected, rtol=1e-6, atol=1e-8)


@given(seeds, st.integers(1, 8), st.integers(1, 64))
def test_the_units_of_features_and_sources_do_not_matter(seed, d, count):
    rng = np.random.default_rng(seed)
    psi, sources, target, floors = draw_programmes(rng, "normal", count, d)
    units, lengths = 10 ** rng.uniform(-4, 4, d), 10 ** rng.uniform(-8, 8, count)
    rescaled = value_bounds(psi / units, sources * units * lengths[:, None], target * units, floors * lengths)
    np.testing.assert_allclose(rescaled, value_bounds(psi, sources, target, floors), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "count"), [(1, 3), (2, 50), (4, 2), (4, 4), (4, 8), (8, 16)])
def test_cvxpylayers_agrees(kind, d, count):
    rng = np.random.default_rng([d, count])
    problem = draw_programmes(rng, kind, count, d)
    np.testing.assert_allclose(
        value_bounds(*problem, solver="cvxpylayers"), value_bounds(*problem), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("solver", ["exact", "cvxpylayers"])
def test_only_the_entry_without_a_bound_is_infinite(solver):
    sources, floors = np.array([[1.0, 0], [-1, 0]]), np.array([1.0, -5])
    # The first source holds y in [1, 3]; the second allows y ≥ 2 for action 0, and demands y ≥ 4 for action 1.
    psi = np.array([[[3.0, 0], [3, 0]], [[2, 0], [4, 0]]])
    np.testing.assert_allclose(value_bounds(psi, sources, [-1, 0], floors, solver=solver)[1], [-2, np.inf], rtol=1e-6)
    assert np.isposinf(value_bounds(psi, sources, [1, 1], floors, solver=solver)[1]).all()


def test_rounding_in_a_source_is_not_a_direction():
    sources = np.array([[np.cos(angle), np.sin(angle)] for angle in (0, np.pi)])
    assert np.isinf(value_bounds(np.ones((2, 1, 2)), sources, [0, 1], [-3, -3])[1]).all()


@settings(max_examples=200)
@given(
    seeds,
    st.sampled_from(["one-hot", *KINDS]),
    st.integers(1, 4),
    st.integers(1, 9),
    st.sampled_from([(0, 1), (-1, 0), (-2, 1), (1, 2), (-3, -2)]),
    st.sampled_from([0.5, 0.9, 0.99]),
    st.booleans(),
    st.sampled_from([2, 50]),
)
def test_bounds_hold_on_exactly_solved_mdps(seed, kind, d, count, rewards, gamma, terminates, horizon):
    rng = np.random.default_rng(seed)
    mdp = RandomMdp(seed, d, low=rewards[0], high=rewards[1], gamma=gamma, terminates=terminates)
    sources = np.eye(d) if kind == "one-hot" else draw_sources(rng, kind, count, d)
    floors = value_floors(EnvInfo(lambda: mdp.env(horizon)).lowest_rewards(sources), gamma)
    psi = np.stack([mdp.optimal_psi(w) for w in sources], axis=1)
    for target in [*np.array(list(product([-1.0, 1], repeat=d))), rng.normal(size=len(sources)) @ sources, *sources]:
        lower, upper = value_bounds(psi, sources, target, floors)
        optimal = mdp.optimal_psi(target) @ target
        slack = 1e-7 * (np.abs(target).sum() / (1 - gamma))
        assert (lower <= optimal + slack).all()
        assert (optimal <= upper + slack).all()
        unit = sources / np.linalg.norm(sources, axis=1, keepdims=True)
        remainder = target - np.linalg.lstsq(unit.T, target, rcond=1e-10)[0] @ unit
        assert (np.isfinite(upper) == (np.linalg.norm(remainder) <= 1e-8 * np.linalg.norm(target))).all()
        if (sources == target).all(axis=1).any():
            np.testing.assert_allclose([lower, upper], [optimal, optimal], rtol=0, atol=slack)


@pytest.mark.parametrize("batch", [(), (0,), (5,), (2, 3)])
def test_leading_axes_are_a_batch(batch):
    rng = np.random.default_rng(0)
    psi, sources = rng.random((*batch, 5, 3, 2)), rng.random((5, 2))
    bounds = np.array(value_bounds(psi, sources, [1, -1], np.zeros(5)))
    assert bounds.shape == (2, *batch, 3)
    for index in np.ndindex(batch):
        np.testing.assert_array_equal(bounds[:, *index], value_bounds(psi[index], sources, [1, -1], np.zeros(5)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"psi": np.ones((3, 4, 2))}, "psi must have shape"),
        ({"psi": np.full((2, 4, 2), np.nan)}, "psi holds NaN"),
        ({"sources": [1, 0]}, "sources must have shape"),
        ({"sources": [[1, 0], [0, 0]]}, r"sources\[1\] is a zero"),
        ({"sources": [[1, 0], [0, np.nan]]}, "sources holds NaN"),
        ({"target": [1, 1, 1]}, "target must have shape"),
        ({"target": [1, np.inf]}, "target holds NaN"),
        ({"floors": [0]}, "floors must have shape"),
        ({"floors": [0, np.nan]}, "floors holds NaN"),
        ({"solver": "cvxpy"}, "did you mean 'cvxpylayers'"),
    ],
)
def test_errors_name_the_argument(change, message):
    arguments = {"psi": np.ones((2, 4, 2)), "sources": np.eye(2), "target": [1, 1], "floors": [0, 0]}
    with pytest.raises(UsageError, match=message):
        value_bounds(**arguments | change)

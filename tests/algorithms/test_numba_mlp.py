"""The tuned arithmetic against torch."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from learners import mlp_agent

from cgpi_ray.kernels.mlp import Backward, Mlp, initial_weights


@given(
    st.lists(st.integers(1, 150), min_size=1, max_size=4),
    st.tuples(st.integers(1, 40), st.integers(1, 20), st.integers(1, 8)),
    st.tuples(st.integers(1, 12), st.integers(1, 7)),
    st.integers(0, 1000),
)
def test_forward_and_backward_equal_autograd(hidden, problem, batch, seed):
    (size, actions, d), (states, policies), rng = problem, batch, np.random.default_rng(seed)
    weights = initial_weights([size + d, *hidden, actions * d], rng=rng)
    obs, z, upstream = (
        (rng.normal(size=shape) * (rng.random(shape) < 0.6)).astype(np.float32)
        for shape in [(states, size), (states, policies, d), (states, policies, actions, d)]
    )
    agent = mlp_agent(weights, np.eye(d)).double().requires_grad_()
    expected = agent(np.repeat(obs, policies, axis=0), z.reshape(-1, d)).reshape(upstream.shape)
    expected.backward(torch.tensor(upstream).double())

    network = Mlp(weights)
    backward = Backward(network)
    np.testing.assert_allclose(network(obs, z), expected.detach(), rtol=1e-4, atol=1e-5)
    backward(upstream)
    gradient = backward.gradient.export()
    for name, parameter in agent.named_parameters():
        np.testing.assert_allclose(gradient[name], parameter.grad, rtol=1e-4, atol=1e-4)
    assert np.count_nonzero(backward.gradient.flat) == sum(map(np.count_nonzero, gradient.values())), "padding moved"


def test_a_row_has_the_same_bits_in_any_batch():
    rng = np.random.default_rng(0)
    network = Mlp(initial_weights([15, 128, 256, 36], rng=rng))
    obs, z = rng.normal(size=(33, 11)).astype(np.float32), rng.normal(size=(33, 3, 4)).astype(np.float32)
    whole = network(obs, z).copy()
    for count in (1, 2, 5, 7, 32):
        rows = rng.permutation(33)[:count]
        assert network(obs[rows], z[rows]).tobytes() == whole[rows].tobytes()


def test_initial_weights_are_distributed_like_pytorchs():
    ours, theirs = initial_weights([300, 2000], rng=np.random.default_rng(0)), torch.nn.Linear(300, 2000)
    for name, parameter in theirs.named_parameters():
        quantiles = [
            np.quantile(values, [0, 0.25, 0.5, 1]) for values in (ours[f"layers.0.{name}"], parameter.detach())
        ]
        np.testing.assert_allclose(*quantiles, atol=0.01)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for another x86 processor")
def test_processors_with_narrower_vectors_compute_the_same(tmp_path):
    program = """
import hashlib, numpy as np
from cgpi_ray.kernels.mlp import Backward, Mlp, initial_weights
rng = np.random.default_rng(0)
network = Mlp(initial_weights([9, 70, 33, 20], rng=rng))
backward = Backward(network)
backward(network(rng.random((7, 5), np.float32), rng.random((7, 3, 4), np.float32)).copy())
print(hashlib.sha256(b"".join(part.tobytes() for part in backward.gradient.export().values())).hexdigest())
"""
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    native, narrow = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | extra) for extra in ({}, haswell)
    )
    assert native == narrow

"""An algorithm's attributes, saved without pickles and restored into a fresh set."""

import enum
import json
import random
import subprocess
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cgpi_ray import UsageError
from cgpi_ray.algorithms.attributes.restoring import restore_attributes
from cgpi_ray.algorithms.attributes.saving import saved_attributes
from cgpi_ray.study.files import pack, unpack


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclass(frozen=True, slots=True)
class Holder:
    item: Any


class Phase(enum.Enum):
    EARLY, LATE = 1, 2


def again(attributes, fresh=None):
    return restore_attributes(unpack(pack(saved_attributes(attributes))), fresh or {})


def described(value):
    """Everything about a value, as nested lists."""
    if isinstance(value, torch.Tensor):
        return ["tensor", str(value.dtype), value.shape, value.double().numpy().tobytes()]
    if isinstance(value, np.ndarray | np.generic):
        return [type(value), value.dtype, value.shape, value.tobytes()]
    if isinstance(value, Holder | SimpleNamespace):
        return [type(value), described(value.item)]
    if isinstance(value, dict):
        return [type(value), described(list(value.items()))]
    if isinstance(value, list | tuple | deque):
        return [type(value), getattr(value, "maxlen", None), *map(described, value)]
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


KEYS = st.one_of(st.none(), st.booleans(), st.integers(), st.text(), st.binary(), st.tuples(st.integers(), st.text()))
ARRAYS = arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
TENSORS = st.builds(
    lambda shape, dtype: torch.arange(int(np.prod(shape))).reshape(shape).to(dtype),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    st.sampled_from([torch.float32, torch.bfloat16, torch.bool, torch.int64]),
)
SCALARS = st.one_of(st.floats(width=32).map(np.float32), st.floats().map(np.float64), st.integers(0, 9).map(np.int64))
VALUES = st.recursive(
    st.one_of(KEYS, st.floats(), ARRAYS, TENSORS, SCALARS, st.sampled_from(Phase), st.sets(KEYS), st.frozensets(KEYS)),
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        inner.map(lambda item: [item] * 20),
        st.builds(deque, st.lists(inner), st.none() | st.integers(0, 4)),
        st.builds(Pair, inner, inner),
        st.builds(Holder, inner),
        st.builds(SimpleNamespace, item=inner),
        st.builds(lambda kind, items: kind(items), st.sampled_from([dict, OrderedDict]), st.dictionaries(KEYS, inner)),
    ),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_any_value_comes_back_whatever_setup_made(value, fresh):
    expected = described(value)
    assert described(again({"x": value}, {"x": fresh})["x"]) == expected


def test_shared_objects_and_views_stay_shared_and_parted_ones_stay_apart():
    tree, loop, start = np.arange(8.0), [], [0]
    loop.append(loop)
    constant = np.zeros(2)
    saved = {"tree": tree, "leaves": tree[4:], "same": tree, "loop": loop, "a": [1], "b": [2], "w": np.ones(2)}
    got = again(saved, {"a": start, "b": start, "w": constant})
    got["leaves"][0] = -1
    assert (got["tree"][4], got["same"] is got["tree"], got["loop"][0] is got["loop"]) == (-1, True, True)
    assert (got["a"], got["b"], got["w"].tolist(), constant.tolist()) == ([1], [2], [1, 1], [0, 0])


class Counting(torch.nn.Linear):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) * self.calls


def test_training_continues_exactly_with_networks_optimisers_and_generators():
    def setup():
        torch.manual_seed(0)
        network, scale = torch.nn.Sequential(Counting(3, 2), torch.nn.BatchNorm1d(2)), torch.ones(1, requires_grad=True)
        optimiser = torch.optim.Adam([*network.parameters(), scale])
        return {
            "network": network,
            "scale": scale,
            "optimiser": optimiser,
            "schedule": torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: 0.9**step),
            "generators": [np.random.default_rng(0), np.random.RandomState(0), random.Random(0), torch.Generator()],
            "visits": defaultdict(Counter),
            "squash": torch.tanh,
        }

    def train(own, steps):
        for step in steps:
            noise = sum(each.random() for each in own["generators"][:3]) * torch.rand(
                4, 3, generator=own["generators"][3]
            )
            own["squash"](own["network"](noise) * own["scale"]).square().sum().backward()
            own["visits"][step % 2][step % 3] += 1
            if step % 3 == 2:  # gradients add up in between
                own["optimiser"].step()
                own["schedule"].step()
                own["optimiser"].zero_grad()
        return own

    resumed = train(again(train(setup(), range(7)), setup()), range(7, 12))
    assert pack(saved_attributes(resumed)) == pack(saved_attributes(train(setup(), range(12))))


def test_a_large_buffer_of_transitions_has_a_small_outline():
    buffer = deque((Pair(np.full(3, step), np.float32(step)) for step in range(10_000)), 20_000)
    assert len(saved_attributes({"buffer": buffer})["attributes.outline"]) < 1000


@pytest.mark.parametrize("value", [iter([]), (x for x in []), np.array([None]), object(), open])
def test_what_cannot_come_back_is_named(value):
    with pytest.raises(UsageError, match=r"self\.thing\[0\]"):
        again({"thing": [value]})


def test_a_checkpoint_cannot_name_a_librarys_class():
    state = saved_attributes({"x": Holder(1)})
    outline = state["attributes.outline"].tobytes().replace(b"Holder", subprocess.Popen.__name__.encode())
    assert json.loads(outline)["x"]["class"] == "Popen"
    with pytest.raises(UsageError, match="a Popen must be made in setup"):
        restore_attributes(state | {"attributes.outline": np.frombuffer(outline, np.uint8)}, {})

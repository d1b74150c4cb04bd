"""The MLP module against a Sequential of Linear and ReLU layers, and FusedAdam against torch's."""

import copy
import pickle
from functools import partial
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

from cgpi_ray.algorithms.networks.fused_adam import FusedAdam
from cgpi_ray.algorithms.networks.mlp_module import MLP
from cgpi_ray.errors import UsageError
from cgpi_ray.kernels.mlp import Mlp

WIDTHS = st.integers(1, 70) | st.sampled_from([16, 64])
SIZES = st.lists(WIDTHS, min_size=2, max_size=5)
SEEDS = st.integers(0, 1000)
close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4)


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng():
        yield
    torch.set_num_threads(threads)


def twins(sizes=(6, 20, 9, 6), seed=0):
    """The module and its oracle, each built from the same seed."""
    torch.manual_seed(seed)
    ours = MLP(sizes[0], sizes[1:-1], sizes[-1])
    torch.manual_seed(seed)
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return ours, nn.Sequential(*layers[:-1])


def linears(network):
    return [each for each in network.modules() if isinstance(each, nn.Linear)]


def gradients(network):
    return [each.grad for each in network.parameters()]


def assert_alike(use, sizes=(6, 20, 9, 6), seed=0):
    """That `use(network, x)` gives the same, and leaves the same gradients, with the module as with its oracle."""
    results = []
    for network in twins(sizes, seed):
        torch.manual_seed(seed)
        x = torch.randn(67, sizes[0])
        network(x)  # so that anything the module remembers is there to go stale
        results.append((use(network, x), gradients(network)))
    close(*results)


def uses_kernels(network):
    return "KernelPass" in network(torch.ones(2, network.layers[0].in_features)).grad_fn.name()


@given(SIZES, st.lists(st.integers(0, 7), max_size=3), SEEDS)
def test_outputs_and_gradients_for_any_shape(sizes, batch, seed):
    def use(network, _):
        x = (torch.randn(*batch, sizes[0]) * (torch.rand(*batch, sizes[0]) < 0.6)).requires_grad_()
        y = network(x)
        assert y.is_contiguous()
        y.backward(torch.randn(y.shape) * (torch.rand(y.shape) < 0.3))
        return y, x.grad

    assert_alike(use, sizes, seed)
    assert uses_kernels(twins(sizes)[0])


def several_passes_before_one_backward(network, x):
    outputs = [network(x), network(2 * x), network(x[:3])]
    sum(each.square().mean() for each in outputs).backward()
    return outputs


def accumulation_over_a_retained_graph(network, x):
    y = network(x)
    y.sum().backward(retain_graph=True)
    network(-x).mean().backward()
    y.square().mean().backward()


def between_other_layers(network, x):
    before = nn.Linear(x.shape[1], x.shape[1])
    network(before(x)).relu_().mul(2).sum().backward()
    return gradients(before)


def without_gradients(network, x):
    with torch.no_grad():
        first = network(x)
    with torch.inference_mode():
        second = network(x + 1)
        third = copy.deepcopy(network)(x)
    assert not any(each.requires_grad for each in (first, second, third))
    return first, second, third


def frozen_in_part_and_wholly(network, x):
    linears(network)[0].weight.requires_grad_(False)
    network(x).sum().backward()
    assert not network.requires_grad_(False)(x).requires_grad
    return torch.autograd.grad(network(x.requires_grad_()).sum(), x)


def scattered_inputs(network, x):
    views = x.T.contiguous().T, x[::2], x[:1].expand(4, -1), x.repeat(1, 2)[:, ::2]
    outputs = [network(view) for view in views]
    torch.cat(outputs).T.sum().backward()
    return outputs


def edits_in_place(network, x):
    outputs = []
    for parameter in network.parameters():
        with torch.no_grad():
            parameter.lerp_(torch.randn_like(parameter), 0.1)
        outputs.append(network(x))
        parameter.data.mul_(0.5)  # which autograd's version counter misses
        outputs.append(network(x))
    return outputs


def parameters_that_move(network, x):
    vector = nn.utils.parameters_to_vector(network.parameters())
    nn.utils.vector_to_parameters(vector.detach() / 2, network.parameters())
    outputs = [network(x)]
    network.share_memory()
    linears(network)[0].bias.data.add_(1)
    outputs.append(network(x))
    weight = linears(network)[0].weight
    weight.data = weight.data.view(weight.shape[::-1]).T
    return *outputs, network(x)


def copies(network, x):
    made = copy.deepcopy(network), pickle.loads(pickle.dumps(network))
    for i, each in enumerate(made):
        linears(each)[-1].bias.data.add_(i + 1)
    return [each(x) for each in (*made, network)]


def loading(network, x):
    outputs = []
    for assign in (False, True):
        network.load_state_dict({name: each / 2 for name, each in network.state_dict().items()}, assign=assign)
        outputs.append(network(x))
    outputs[-1].sum().backward()
    return outputs


def other_types(network, x):
    wide = network.double()(x.double())
    assert copy.deepcopy(network).to("meta")(x.double().to("meta")).shape == wide.shape
    with torch.autocast("cpu"):
        narrow = network.float()(x)
    return wide, narrow, network(x)


def double_backward(network, x):
    (slope,) = torch.autograd.grad(network(x.requires_grad_()).square().sum(), x, create_graph=True)
    slope.square().sum().backward()
    return slope, x.grad


def transforms(network, x):
    with torch.no_grad(), torch.autograd.forward_ad.dual_level():
        dual = network(torch.autograd.forward_ad.make_dual(x, x))
        tangent = torch.autograd.forward_ad.unpack_dual(dual).tangent
    halved = {name: each / 2 for name, each in network.named_parameters()}
    return tangent, torch.vmap(torch.func.jacrev(network))(x), torch.func.functional_call(network, halved, x)


def checkpointing(network, x):
    checkpoint(network, x, use_reentrant=False).sum().backward()


def hooked_pruned_and_parametrised_layers(network, x):
    first = linears(network)[0]
    with first.register_forward_hook(lambda _, __, y: y + 1):
        outputs = [network(x)]
    prune.l1_unstructured(first, "weight", 0.5)
    outputs.append(network(x))
    prune.remove(first, "weight")
    parametrizations.spectral_norm(first)
    return *outputs, network(x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "use",
    [
        several_passes_before_one_backward,
        accumulation_over_a_retained_graph,
        between_other_layers,
        without_gradients,
        frozen_in_part_and_wholly,
        scattered_inputs,
        edits_in_place,
        parameters_that_move,
        copies,
        loading,
        other_types,
        double_backward,
        transforms,
        checkpointing,
        hooked_pruned_and_parametrised_layers,
    ],
)
@settings(max_examples=8)
@given(SIZES, SEEDS)
def test_it_behaves_like_any_module(use, sizes, seed):
    assert_alike(use, sizes, seed)


def test_double_backward_through_its_own_output():
    def use(network, x):
        slopes = torch.autograd.grad(network(network(x)).square().sum(), network.parameters(), create_graph=True)
        sum(each.square().sum() for each in slopes).backward()
        return slopes

    assert_alike(use)


@pytest.mark.parametrize(
    "optimiser",
    [
        partial(torch.optim.Adam, fused=True),
        partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.1),
        partial(torch.optim.RMSprop, lr=1e-3),
    ],
)
def test_optimisers_and_clipping(optimiser):
    def use(network, x):
        steps = optimiser(network.parameters())
        for _ in range(5):
            steps.zero_grad()
            network(x).square().sum().backward()
            norm = nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            steps.step()
        return norm, list(network.parameters())

    assert_alike(use)


def test_an_edit_between_forward_and_backward_is_refused():
    network, _ = twins()
    y = network(torch.ones(2, 6))
    nn.init.zeros_(network.layers[1].weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@settings(max_examples=20)
@given(SIZES)
def test_its_state_is_that_of_linear_layers_and_gives_the_built_in_networks_bits(sizes):
    ours, oracle = twins(sizes)
    state = ours.state_dict()
    assert list(state) == [f"layers.{i}.{part}" for i in range(len(sizes) - 1) for part in ("weight", "bias")]
    close(list(state.values()), list(oracle.parameters()), rtol=0, atol=0, check_stride=True)
    x = torch.randn(13, sizes[0])
    built_in = Mlp({name: each.numpy() for name, each in state.items()})
    expected = built_in(x[:, :-1].contiguous().numpy(), x[:, None, -1:].contiguous().numpy())
    assert ours(x).detach().numpy().tobytes() == expected.tobytes()
    assert torch.equal(ours(x[7]), ours(x)[7])


@pytest.mark.parametrize(
    "sizes", [(0, (), 1), (1, (), -1), (2.0, (), 1), (True, (), 1), (1, 64, 1), (1, "64", 1), (1, None, 1), (1, [0], 1)]
)
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(UsageError, match="an MLP's"):
        MLP(*sizes)


def test_shapes_that_do_not_fit_are_refused():
    network, _ = twins()
    for shape in [(), (5,), (6, 7)]:
        with pytest.raises(UsageError, match=r"shape \(\.\.\., 6\)"):
            network(torch.ones(shape))
    network.layers[1] = nn.Linear(21, 9)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        network(torch.ones(2, 6))


@settings(max_examples=20)
@given(SIZES, st.sampled_from([1e-4, 0.1]), SEEDS)
def test_fused_adam_has_torchs_bits(sizes, lr, seed):
    results = []
    for optimiser in (FusedAdam, partial(torch.optim.Adam, fused=True)):
        _, network = twins(sizes, seed)
        parameters = list(network.parameters())
        adam = optimiser(parameters, lr=lr)
        adam.step()
        for step in range(6):
            if step == 3:
                earlier, adam = adam, optimiser(parameters, lr=lr)
                adam.state.update(earlier.state)
            adam.zero_grad()
            parameters[0].requires_grad_(step % 2 == 1)  # a parameter without a gradient keeps its own count
            network(torch.randn(4, sizes[0])).square().sum().backward()
            adam.step()
        results.append((parameters, [adam.state[each] for each in parameters]))
    close(*results, rtol=0, atol=0)

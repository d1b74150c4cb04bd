"""Subclasses of the USFA: the readable parts against their compiled twins, exact resuming, and mistakes."""

import random
from collections import deque

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from inline import run_inline
from learners import mlp_agent, own_learner
from toys import RandomMdp, Walk

import cgpi_ray
from cgpi_ray import USFA, ConstrainedUSFA, LearnedFeatureUSFA, UsageError
from cgpi_ray.core import gpi, td
from cgpi_ray.kernels import bootstrap
from cgpi_ray.study.files import pack, unpack

pytestmark = pytest.mark.usefixtures("few_resamples")

TERMINATING = RandomMdp(0, 3, low=-1, terminates=True).env
SMALL = {"replay_size": 10, "target_period": 15, "batch_size": 4, "lr": 1e-3, "hidden": "20x9"}
PARTS = ["task", "policy_vectors", "epsilon", "choose_action", "store", "sample", "td_target", "loss", "backward"]
PARTS += ["build_optimiser", "apply_gradient", "update_target", "bootstrap", "update", "learn"]


def passing_on(base, *names):
    """A subclass whose methods call the readable ones, in place of the compiled ones."""

    def method(name):
        return lambda self, *arguments: getattr(base, name)(self, *arguments)

    return type(base)("Readable", (base,), {"__module__": __name__} | {name: method(name) for name in names})


def assert_train_alike(env, first, second, steps=70, share=1e-3, **settings):
    ours, theirs = (own_learner(env, each, fork=30, **SMALL | settings) for each in (first, second))
    initial = ours.weights()
    for learner in (ours, theirs):
        learner.train_until(steps)
    for name, expected in theirs.weights().items():
        assert np.linalg.norm(ours.weights()[name] - expected) <= share * np.linalg.norm(expected - initial[name])


@pytest.mark.parametrize("names", [*([name] for name in PARTS), PARTS], ids="+".join)
def test_a_part_that_calls_the_readable_one_trains_like_the_compiled_one(names):
    assert_train_alike(TERMINATING, passing_on(USFA, *names), USFA)


def test_so_do_the_constrained_and_the_feature_learning_usfa():
    assert_train_alike(TERMINATING, passing_on(ConstrainedUSFA, *PARTS), ConstrainedUSFA, constraint=1)
    assert_train_alike("room-state", passing_on(LearnedFeatureUSFA, *PARTS), LearnedFeatureUSFA, share=0.02)


@given(st.tuples(*[st.integers(1, 6)] * 4), st.integers(0, 1000))
def test_the_kernels_equal_the_equations(shape, seed):
    (states, _, actions, d), rng = shape, np.random.default_rng(seed)
    online, target = rng.integers(-3, 4, (2, *shape)).astype(np.float32)  # whole numbers, so that ties occur
    z, phi = rng.integers(-2, 3, (*shape[:2], d)).astype(np.float32), rng.normal(size=(states, d)).astype(np.float32)
    terminated, taken, w = rng.random(states) < 0.5, rng.integers(actions, size=states), z[0, 0].astype(float)
    y = td.td_target(phi, 0.9 * ~terminated, td.bootstrap(online, target, z)).astype(np.float32)
    compiled, gradient = np.empty_like(y), np.zeros_like(online)
    bootstrap.discounted_best(online, z, phi, terminated, target, np.arange(states), 0.9, compiled)
    np.testing.assert_allclose(compiled, y, atol=1e-5)
    assert bootstrap.best_choice(online, w) == (online[0] @ w).max(axis=0).argmax()
    np.testing.assert_allclose(gpi.gpi_values(online, np.tile(w, (states, 1))), (online @ w).max(axis=1))
    np.testing.assert_allclose(gpi.own_values(online, z[0]), np.einsum("npad,pd->nap", online, z[0]))

    psi, (lower, upper) = torch.tensor(online, requires_grad=True), rng.normal(size=(2, states, actions))
    expected = td.td_loss(psi[range(states), :, taken], torch.tensor(y))
    expected = expected + 3 * td.bounds_loss(psi[:, -1].double() @ torch.tensor(w), *map(torch.tensor, (lower, upper)))
    expected.backward()
    loss = bootstrap.squared_error(online, taken, y, gradient)
    assert loss + bootstrap.add_interval_error(online, w, lower, upper, 3.0, gradient) == pytest.approx(
        expected.item(), 1e-5
    )
    np.testing.assert_allclose(gradient, psi.grad, atol=1e-4)


class Everything(USFA):
    """Uses the network in its loss, a fused optimiser with a schedule, clipping, new z and every global generator."""

    def build_optimiser(self, parameters):
        optimiser = torch.optim.AdamW(parameters, lr=self.settings.lr, fused=True)
        self.schedule = torch.optim.lr_scheduler.StepLR(optimiser, 7, 0.8)
        return optimiser

    def sample(self):
        batch = super().sample()
        noise = random.random() + np.random.standard_normal()  # noqa: NPY002
        return batch._replace(z=noise * torch.randn(len(batch.z), 3, self.d))

    def loss(self, psi, target):
        self.psi(self.batch.next_obs, self.batch.z)  # overwrites the activations of the differentiated pass
        others = self.network(self.batch.obs, self.batch.z[:, 0])
        return (
            super().loss(psi, target)
            + others.square().mean()
            + 0.1 * sum(p.abs().sum() for p in self.network.parameters())
        )

    def apply_gradient(self):
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
        super().apply_gradient()
        self.schedule.step()


class Rebinding(USFA):
    """Replaces tensors instead of editing them, and first touches the network when the gradient is there."""

    def apply_gradient(self):
        first, *others = self.network.parameters()
        first.grad = None
        for parameter in others:
            parameter.grad = parameter.grad.clamp(-1e-3, 1e-3)
        super().apply_gradient()

    def update_target(self):
        for target, online in zip(self.target_network.parameters(), self.network.parameters(), strict=True):
            online.data = 0.99 * online.data
            target.data = (target.data + online.data) / 2


class RebindingOnTunedModule(Rebinding):
    def build_network(self):
        return Gated(self.obs_shape[0], self.actions, self.d)


class OwnReplay(USFA):
    def setup(self):
        super().setup()
        self.replay = deque(maxlen=30)

    def store(self, step):
        self.replay.append((self.steps, step.obs, self.z, step.action, step.phi, step.next_obs, step.terminated))

    def sample(self):
        return cgpi_ray.Batch(
            *(torch.tensor(np.array(each)) for each in zip(*random.sample(self.replay, 4), strict=True))
        )


class OneTaskAnEpisode(USFA):
    def task(self):
        return super().task() if self.episode.steps == 0 else self.w


@pytest.mark.parametrize("algorithm", [Everything, Rebinding])
def test_torch_code_on_the_compiled_network_trains_as_it_does_on_a_torch_network(algorithm):
    initial = own_learner(TERMINATING, algorithm, **SMALL).weights()

    class InTorch(algorithm):
        def build_network(self):
            return mlp_agent(initial, self.sources).requires_grad_()

    ours, theirs = (own_learner(TERMINATING, each, **SMALL) for each in (algorithm, InTorch))
    for learner in (ours, theirs):
        learner.train_until(60)
    for name, array in ours.weights().items():
        assert np.linalg.norm(theirs.weights()[f"module.{name}"] - array) < 1e-3 * np.linalg.norm(array - initial[name])


class Slippery(Walk):
    def step(self, action):
        slip = random.random() + np.random.standard_normal() + torch.rand(1).item()  # noqa: NPY002
        return super().step(0 if slip > 1.5 else action)


class OnTunedModule(USFA):
    def build_network(self):
        return Gated(self.obs_shape[0], self.actions, self.d)


class Gated(torch.nn.Module):
    def __init__(self, inputs, actions, d):
        super().__init__()
        self.mlp, self.gate = cgpi_ray.MLP(inputs, (9,), actions * d), torch.nn.Linear(d, actions * d)

    def forward(self, obs, z):
        return (self.mlp(obs) * self.gate(z).sigmoid()).view(len(z), -1, z.shape[1])


@pytest.mark.parametrize("env", [Slippery, "scavenger-2"])
@pytest.mark.parametrize(
    "algorithm", [Everything, OnTunedModule, Rebinding, RebindingOnTunedModule, OwnReplay, OneTaskAnEpisode]
)
def test_a_checkpoint_continues_exactly_and_no_global_state_leaks(env, algorithm):
    def new():
        return own_learner(env, algorithm, **SMALL)

    before = random.getstate(), torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002
    straight, resumed = new(), new()
    straight.train_until(130)
    for stop in (3, 10, 11, 50, 77, 130):
        resumed.train_until(stop)
        checkpoint, resumed = pack(resumed.state()), new()
        resumed.load_state(unpack(checkpoint))
    assert pack(resumed.state()) == pack(straight.state())
    assert before == (random.getstate(), torch.get_rng_state().tolist(), np.random.get_state()[1].tolist())  # noqa: NPY002


@pytest.mark.parametrize("kept", [1, 3])
def test_every_minibatch_is_new_and_of_filled_slots_however_often_a_subclass_stores_and_updates(kept):
    batches = []

    class Eager(USFA):
        def learn(self, transition):
            if self.steps % kept == 0:
                self.store(transition)
                for _ in range(3):
                    self.update()
                    batches.append((self.batch.slots.tolist(), len(self.replay)))

    own_learner(Walk, Eager, hidden=4, replay_size=40, batch_size=16).train_until(90)
    assert all(max(slots) < filled for slots, filled in batches)
    assert len({tuple(slots) for slots, _ in batches[9:]}) == len(batches[9:])


def test_only_a_quiet_network_on_the_tuned_module_has_its_targets_cached():
    class Noisy(Gated):
        def forward(self, obs, z):
            return super().forward(obs, z + torch.randn_like(z))

    class Centred(Gated):
        def forward(self, obs, z):
            return super().forward(obs - obs.mean(0), z)

    def learner(network):
        kind = type("Own", (USFA,), {"__module__": __name__, "build_network": lambda self: network(2, 4, 2)})
        return own_learner(Walk, kind, **SMALL)

    assert [learner(each).algorithm.psi_network.may_be_cached for each in (Gated, Noisy, Centred)] == [
        True,
        False,
        False,
    ]
    uncached = type("Uncached", (passing_on(OnTunedModule, "sample"),), {"__module__": __name__})
    assert_train_alike(Walk, OnTunedModule, uncached)


def subclass(base=USFA, **members):
    return type(base)("Mine", (base,), {"__module__": __name__} | members)


class Shifted(Gated):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.shift = torch.randn(2)  # in no buffer

    def forward(self, obs, z):
        return super().forward(obs + self.shift, z)


UNSAVED = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        (subclass(loss=lambda self, psi, target: psi - target), r"loss must return one number.*shape \(4, 5, 2\)"),
        (subclass(loss=lambda self, psi, target: 1.0), "loss must return one number.*a constant"),
        (subclass(td_target=lambda self, batch: batch.phi), r"td_target must return shape \(4, 5, 2\); got \(4, 2\)"),
        (subclass(td_target=lambda self, batch: None), "td_target must return shape .*; got None"),
        (subclass(task=lambda self: [1, 2, 3]), r"task must return shape \(2,\)"),
        (subclass(policy_vectors=lambda self, w: w), r"policy_vectors must return shape \(5, 2\)"),
        (subclass(sample=lambda self: [0, 1]), "sample must return a cgpi_ray.Batch"),
        (subclass(sample=lambda self: self.minibatch([99])), "filled slots, from 0 to 23"),
        (subclass(sample=lambda self: self.minibatch([0])._replace(action=[4])), "each from 0 to 3"),
        (subclass(choose_action=lambda self, obs: 4), "whole number from 0 to 3; got 4"),
        (subclass(choose_action=lambda self, obs: 0.5), "whole number from 0 to 3; got 0.5"),
        (subclass(act=lambda self, obs: 0), "override choose_action"),
        (subclass(setup=lambda self: None), r"must call super\(\).setup\(\)"),
        (subclass(build_optimiser=lambda self, parameters: "adam"), "must return a torch optimiser"),
        (subclass(build_optimizer=lambda self, parameters: None), "did you mean to override build_optimiser"),
        (subclass(td_targets=lambda self, batch: None), "did you mean to override td_target"),
        (subclass(epsilon=lambda self: setattr(self, "steps", self.steps + 1) or 0), "has changed self.steps"),
        (subclass(setup=lambda self: USFA.setup(self) or setattr(self, "actions", [])), "has changed self.actions"),
        (subclass(build_network=lambda self: Shifted(2, 4, 2)), "other outputs once its weights are stored"),
        (subclass(epsilon=0.5), "epsilon is a method"),
        (subclass(lr=0.5), "lr is a setting"),
        (subclass(epsilon=lambda self: 1 / 0), r"Mine raised ZeroDivisionError.*test_subclasses.py"),
        (subclass(task=lambda self: UNSAVED.random(2)), "trains differently after resuming"),
        (subclass(epsilon=lambda self: self.log(seed=1)), "cannot log 'seed'"),
        (subclass(epsilon=lambda self: setattr(self, "ticks", iter([1])) or 0), r"self.ticks.*unsaved = \('ticks',\)"),
        (subclass(__init__=lambda self: None), "defines __init__"),
        (subclass(Settings=cgpi_ray.Algorithm.Settings), "subclass of cgpi_ray.USFA.Settings"),
        (subclass(method="best"), "method must be one of GPI-S"),
        (subclass(method="policy"), "a USFA gives ψ"),
        (subclass(cgpi_ray.Algorithm), "must define act, build_network, learn"),
        (LearnedFeatureUSFA, "gives φ"),
        ("usfaa", "did you mean 'usfa'"),
        (print, "an algorithm is a name, a subclass"),
    ],
)
def test_a_mistake_is_named_before_anything_is_stored(algorithm, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        run_inline({"lr": 1e-3}, algorithms=[algorithm])
    assert not any(tmp_path.iterdir())


def test_a_subclass_of_the_plain_usfa_is_refused_where_it_would_not_do_what_it_says():
    with pytest.raises(UsageError, match=r"subclass cgpi_ray\.LearnedFeatureUSFA"):
        cgpi_ray.train("room-state", algorithm=subclass())
    with pytest.raises(UsageError, match=r"subclass of cgpi_ray\.ConstrainedUSFA"):
        cgpi_ray.train(Walk, algorithm=subclass(), constraint=1)


@pytest.mark.parametrize("place", ["algorithms.usfa.USFA.loss", "core.td.td_loss", "algorithms.bridge.squared_error"])
def test_a_patched_library_is_refused(place, monkeypatch):
    monkeypatch.setattr(f"cgpi_ray.{place}", lambda *arguments: None)
    for start in (run_inline, lambda: cgpi_ray.train(Walk)):
        with pytest.raises(UsageError, match=rf"{place.rpartition('.')[2]} has been replaced"):
            start()


def test_declared_defaults_win_over_the_environments_and_the_rest_follow_it():
    class Mine(USFA):
        class Settings(USFA.Settings):
            batch_size: int = 3

    settings = cgpi_ray.train("scavenger-2", algorithm=Mine, steps=256).hyperparameters
    assert (settings.batch_size, settings.replay_size, settings.target_period) == (3, 256, 100)


class WithoutReplacement(cgpi_ray.Algorithm):
    class Settings(cgpi_ray.Algorithm.Settings):
        sampled: int = 100
        learning_starts: int = 100

    def build_network(self):
        return Gated(2, 4, 2)

    def setup(self):
        self.memory = []

    def act(self, obs):
        return 0

    def learn(self, transition):
        self.memory.append(transition)
        if self.steps >= self.settings.learning_starts:
            self.log(sampled=len(random.sample(self.memory, self.settings.sampled)), training=self.network.training)


def test_an_algorithm_that_needs_its_late_start_is_not_refused_and_its_network_is_in_training_mode():
    curves = run_inline(dict.fromkeys(SMALL.keys() - {"lr"}), algorithms=WithoutReplacement, seeds=1).results.curves
    assert curves[["sampled", "training"]].to_numpy().tolist() == [[100, 1]]

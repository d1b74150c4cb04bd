from functools import partial

import numpy as np
import pytest
import torch
from inline import run_inline
from learners import mlp_agent, paper_learner
from torch import nn
from toy_networks import NO_HIDDEN, Net
from toys import RandomMdp, Walk

import cgpi_ray
from cgpi_ray import Study, UsageError
from cgpi_ray.algorithms.networks.modules import tensors_of
from cgpi_ray.envs.info import EnvInfo

pytestmark = pytest.mark.usefixtures("few_resamples")


@pytest.mark.parametrize("constraint", [0, 1])
def test_a_torch_copy_of_the_mlp_trains_like_the_tuned_one(constraint):
    env, sources = EnvInfo(RandomMdp(0, 3, low=-1, terminates=True).env), np.eye(3)
    settings = env.defaults.changed(
        {
            "hidden": "16x16",
            "replay_size": 10,
            "target_period": 15,
            "batch_size": 4,
            "lr": 1e-3,
            "constraint": constraint,
        }
    )
    learner = partial(
        paper_learner, env, sources, settings, seed=0, fork=30, lowest_rewards=env.lowest_rewards(sources)
    )
    tuned = learner()
    initial = tuned.weights()
    ours = learner(network=lambda *_: mlp_agent(initial, sources).requires_grad_())
    tuned.train_until(70)
    ours.train_until(70)
    for name, expected in tuned.weights().items():
        assert np.linalg.norm(ours.weights()[f"module.{name}"] - expected) < 1e-3 * np.linalg.norm(
            expected - initial[name]
        )


def test_training_neither_reads_nor_disturbs_torchs_global_state():
    def trained():
        return cgpi_ray.train(Walk, steps=50, replay_size=20, network=Net, **{"network.dropout": 0.5}).weights()

    first, threads = trained(), torch.get_num_threads()
    state = torch.manual_seed(5).get_state()
    with torch.no_grad():
        second = trained()
    torch.testing.assert_close(tensors_of(first), tensors_of(second), rtol=0, atol=0)
    assert torch.get_rng_state().equal(state)
    assert torch.get_num_threads() == threads
    assert (torch.tensor(1e-37) * 1e-3).item() > 0


def test_a_sweep_tunes_network_settings_resumes_exactly_and_gives_the_agent_back():
    space = NO_HIDDEN | {"network.width": [4, 12], "network.dropout": 0.2}
    fields = {"network": Net, "seeds": 1, "tuning_seeds": 1, "targets": "cube:2"}
    straight = run_inline(space, **fields, steps=90, out="straight")
    run_inline(space, **fields, steps=50)
    resumed = run_inline(space, **fields, steps=90)
    assert resumed.work[0] < straight.work[0]
    assert resumed.files["curves.csv"] == straight.files["curves.csv"]
    assert resumed.files["scores.csv"] == straight.files["scores.csv"]
    agent = Study("study").agent()
    assert f"network.width={agent.module.layers[0].out_features}" in resumed.winner
    replayed = cgpi_ray.evaluate(agent, Walk, targets="cube:2", episodes=2)
    assert replayed["episode_return"].tolist() == resumed.results.scores["episode_return"].tolist()


def test_an_edited_network_starts_new_runs_and_cannot_load_the_old_ones(monkeypatch):
    fields = {"space": NO_HIDDEN, "network": Net, "seeds": 1, "steps": 40, "targets": "cube:1"}
    run_inline(**fields)
    assert run_inline(**fields).work == (0, 0)
    forward = Net.forward
    monkeypatch.setattr(Net, "forward", lambda self, obs, z: 2 * forward(self, obs, z))
    with pytest.raises(UsageError, match="not the network Net as it was"):
        Study("study").agent()
    assert run_inline(**fields).work == (40, 1)


class Flat(Net):
    def forward(self, obs, z):
        return super().forward(obs, z).flatten(1)


class Detached(Net):
    def forward(self, obs, z):
        return super().forward(obs, z).detach()


@pytest.mark.parametrize(
    ("network", "space", "message"),
    [
        (Flat, {}, r"shape \(N, 4, 2\).*returned \(7, 8\).*reshape\(-1, 4, 2\)"),
        (Detached, {}, "must be differentiable"),
        (Net((2,), 4, 2), {}, "class or function that builds"),
        (lambda obs_shape: None, {}, r"network\(obs_shape, actions, d"),
        (lambda *_: nn.Linear(2, 2), {}, r"must take float32 obs \(7, 2\) and z \(7, 2\)"),
        (Net, {"network.widht": 3}, "unknown network setting 'widht'; did you mean 'width'"),
        (Net, {"network.width": [4, -1]}, "negative dimension"),
        (Net, {"network.width": [nn.Tanh]}, "network.width takes finite numbers"),
        (Net, {"hidden": 8}, "hidden sizes the built-in network"),
        (None, {"network.width": 8}, "needs a network of your own"),
        ("toys:Net", {}, "the module toys has no Net"),
    ],
)
def test_mistakes_are_found_before_anything_is_written(network, space, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        run_inline(NO_HIDDEN | space, network=network)
    assert not any(tmp_path.iterdir())

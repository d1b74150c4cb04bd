"""Several algorithms in one sweep."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from inline import PowerCut, run_inline, small_sweep
from ray import tune
from toys import Walk

import cgpi_ray
from cgpi_ray import USFA, External, Study, UsageError, Variant
from cgpi_ray.algorithms.choice import BUILT_IN
from cgpi_ray.experiment.rebuild import rebuilt_results

pytestmark = pytest.mark.usefixtures("few_resamples")

ONE = {"lr": 1e-2}


class Scaled(USFA):
    class Settings(USFA.Settings):
        scale: float = 1.0

    def loss(self, psi, target):
        self.log(step=self.steps, both=torch.tensor([1, 3]))
        return (self.settings.scale * (psi - target)).abs().mean()

    def diagnostics(self):
        return {"stored": len(self.replay)}


class Scores(torch.nn.Bilinear):
    pass


class Bandit(cgpi_ray.Algorithm):
    """It predicts no ψ."""

    method = "policy"

    def build_network(self):
        return Scores(*self.obs_shape, self.d, self.actions)

    def act(self, obs):
        return self.rng.integers(self.actions)

    def learn(self, transition):
        self.network.bias.data[transition.action] += 0.01 * float(transition.phi.sum())


def of(table, algorithm):
    return table[table["algorithm"] == algorithm].drop(columns="algorithm").reset_index(drop=True)


def test_each_algorithm_gives_what_it_gives_alone_and_all_share_one_scale():
    variants = {"base": "usfa", "scaled": Variant(Scaled, {"scale": [0.5, 2], "lr": 0.02}), "bandit": Bandit}
    together = run_inline(algorithms=variants, references=["random"], methods=["CGPI-T-lower"]).results
    for name, variant in variants.items():
        space = dict.fromkeys(["hidden", "replay_size", "batch_size", "target_period"]) if name == "bandit" else None
        added = {"methods": ["CGPI-T-lower"] * (name != "bandit"), "references": ["random"]}
        alone = run_inline(space, algorithms={name: variant}, out=name, **added).results
        for table, dropped in (("scores", "score"), ("ranking", []), ("agents", [])):
            ours, theirs = (of(getattr(each, table), name).drop(columns=dropped) for each in (together, alone))
            pd.testing.assert_frame_equal(ours, theirs)
    assert of(together.ranking, "scaled")["config"].str.contains("lr=0.02").tolist() == [True, True]
    assert of(together.scores, "bandit")["method"].unique().tolist() == ["policy", "random"]

    pool = together.scores.query("method not in ['random', 'CGPI-T-lower']")
    returns = pool.groupby(["w0", "w1"])["episode_return"]
    lowest, highest = returns.transform("min"), returns.transform("max")
    np.testing.assert_allclose(pool["score"], (pool["episode_return"] - lowest) / (highest - lowest))

    means = pool.groupby(["algorithm", "method"])["score"].mean()
    pairs = together.differences.query("targets == 'all' and metric == 'mean' and algorithm != versus_algorithm")
    pairs = pairs.set_index(["algorithm", "method", "versus_algorithm", "versus"])["value"]
    for key in [("scaled", "GPI-S", "base", "GPI-S"), ("bandit", "policy", "scaled", "CGPI-T")]:
        assert pairs[key] == pytest.approx(means[key[:2]] - means[key[2:]])
    assert rebuilt_results(Study("study").files).files() == together.files()


@pytest.mark.parametrize("added", [Scaled, Variant(Scaled, {"scale": tune.uniform(1, 2)})])
def test_adding_an_algorithm_to_a_finished_study_runs_only_that_one(added):
    run_inline()
    alone = run_inline(algorithms=[added], out="alone", samples=3)
    assert run_inline(algorithms=[added, "usfa"], samples=3).work == alone.work
    assert run_inline(algorithms={"renamed": "usfa", "mine": added}, samples=3).work == (0, 0)


def test_a_run_that_two_algorithms_share_is_trained_once():
    both = run_inline(ONE, algorithms={"a": "usfa", "b": USFA, "c": "constrained-usfa"}, order_seed=3)
    assert both.work[0] == 3 * (300 + 150)
    pd.testing.assert_frame_equal(of(both.results.scores, "a"), of(both.results.scores, "b"))


def test_a_constraint_axis_is_two_algorithms():
    axis = run_inline(ONE | {"constraint": [0.1, 1]}).results
    named = run_inline(ONE | {"constraint": [0.1, 1]}, algorithms=["usfa", "constrained-usfa"])
    assert named.work == (0, 0)
    assert [each.algorithm for each in axis.finalists] == ["usfa", "constrained-usfa"]
    pd.testing.assert_frame_equal(*(each.scores.drop(columns="config") for each in (axis, named.results)))


def test_a_new_built_in_algorithm_needs_only_a_name(monkeypatch):
    as_users = run_inline(ONE, algorithms={"scaled": Scaled}, out="users").files["scores.csv"]
    monkeypatch.setitem(BUILT_IN, "scaled", Scaled)
    done = run_inline(ONE, algorithms="scaled")
    assert (done.files["scores.csv"], done.request.arms[0].algorithm.kind) == (as_users, "scaled")
    assert Study("study").agent().hyperparameters.scale == 1
    monkeypatch.delitem(BUILT_IN, "scaled")
    with pytest.raises(UsageError, match="the algorithm 'scaled', which this cgpi-ray lacks"):
        Study("study").agent()


def test_logged_numbers_are_means_since_the_point_before():
    curves = run_inline(ONE, algorithms=Scaled, steps=2100, seeds=1).results.curves
    assert curves[["steps", "step", "both", "stored"]].to_numpy().tolist() == [
        [2000, (32 + 2000) / 2, 2, 32],
        [2100, (2001 + 2100) / 2, 2, 32],
    ]


@pytest.mark.parametrize("algorithm", [Scaled, Bandit])
def test_a_stored_agent_plays_as_it_did_and_as_train_gives_it(algorithm):
    settings = {"hidden": 16, "replay_size": 32, "batch_size": 4, "target_period": 20}
    own = settings if algorithm is Scaled else {}
    stored = run_inline(dict.fromkeys(settings) | own, algorithms=[algorithm], seeds=1).results.scores
    for agent in (Study("study").agent(), cgpi_ray.train(Walk, algorithm=algorithm, steps=300, **own)):
        assert (
            cgpi_ray.evaluate(agent, Walk, episodes=2)["episode_return"].tolist() == stored["episode_return"].tolist()
        )
    with pytest.raises(UsageError, match="cannot play"):
        cgpi_ray.evaluate(agent, Walk, "policy" if algorithm is Scaled else "GPI-S")


def test_an_edit_to_an_algorithm_retrains_it_alone_unless_it_is_pinned(monkeypatch):
    def edit(text):
        Path("ideas.py").write_text(
            f"import cgpi_ray\n{text}\nclass Mine(cgpi_ray.USFA):\n def epsilon(self): return RATE"
        )
        sys.modules.pop("ideas", None)

    def sweep(**fields):
        return run_inline(ONE, algorithms="usfa, ideas:Mine", seeds=1, **fields)

    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    edit("RATE = 0.5")
    first = sweep()
    edit("RATE = 0.5  # a comment\nUNUSED = 1")
    assert sweep().work == (0, 0)
    edit("RATE = 1 / 2 + 1e-12")
    with pytest.raises(UsageError, match=r"not the algorithm Mine as it was.*--pin Mine="):
        Study("study").agent(algorithm="Mine")
    shutil.copytree("study", "pinned")
    edited = sweep()
    assert (edited.work, "algorithm Mine, in RATE" in edited.plan) == ((300, 1), True)
    pinned = sweep(out="pinned", pin={"Mine": edited.plan.rpartition("=")[2]})
    assert (pinned.work, pinned.files["scores.csv"]) == ((0, 0), first.files["scores.csv"])
    assert Study("pinned").agent(algorithm="Mine").actions == 4
    del sys.modules["ideas"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"algorithms": []}, "from 1 to 32 algorithms"),
        ({"algorithms": [Scaled, Variant(Scaled)]}, "two algorithms are named Scaled"),
        ({"algorithms": {Scaled, Bandit}}, "has no order"),
        ({"algorithms": {" ": Scaled}}, "name must have 1 to 80"),
        ({"algorithms": Variant(Scaled, {"scael": 1})}, "unknown setting of Scaled 'scael'; did you mean 'scale'"),
        ({"algorithms": Variant(Scaled, {"scale": "much"})}, "bad value 'much' for scale"),
        ({"algorithms": Variant(Scaled, {"env.horizon": 3})}, "belongs in the sweep's space"),
        ({"algorithms": Variant(Scaled, ["lr"])}, "space must map"),
        ({"algorithms": Bandit}, "unknown hyperparameter 'hidden'"),
        ({"methods": ["policy"]}, "none of these algorithms can play the method policy"),
        ({"algorithms": External(lambda env: None)}, r"function of \(env, seed, steps\)"),
    ],
)
def test_errors_name_their_cause(fields, message):
    with pytest.raises(UsageError, match=message):
        run_inline(**fields)


def test_flags_choose_algorithms_and_replace_axes_in_all(capsys):
    sweep = small_sweep(ONE, algorithms={"base": "usfa", "mine": Variant(Scaled, {"scale": [1, 2]}), "b": Bandit})
    sweep.main(["--algorithms", "mine, constrained-usfa", "--set", "scale=3,4,5", "--dry-run"])
    plan = capsys.readouterr().out
    assert ("scale=3,4,5" in plan, "constrained-usfa" in plan, "base" in plan) == (True, True, False)
    with pytest.raises(SystemExit):
        sweep.main(["--algorithms", "mien"])
    assert "did you mean 'mine'" in capsys.readouterr().err


def test_an_interruption_changes_nothing():
    def cut(item, result):
        if item.trial.algorithm == "Scaled" and item.trial.role == "reported":
            raise PowerCut
        return result

    with pytest.raises(PowerCut):
        run_inline(algorithms=["usfa", Scaled], alter=cut)
    ours, theirs = (
        run_inline(algorithms=["usfa", Scaled], out=out, order_seed=len(out)) for out in ("study", "straight")
    )
    assert ours.files == theirs.files

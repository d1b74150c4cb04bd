"""What a real MLflow database holds after a sync."""

import shutil
from pathlib import Path

import pytest
from inline import run_inline
from scipy.stats import trim_mean
from scripts import ROOT

from cgpi_ray import USFA, External, Study, Variant, load_agent
from cgpi_ray.cli.commands.sync import sync
from cgpi_ray.errors import UsageError
from cgpi_ray.study.files import key_of
from cgpi_ray.tracking.connection import Address

pytestmark = pytest.mark.usefixtures("few_resamples", "ready_mlflow")


class Logging(USFA):
    def learn(self, transition):
        super().learn(transition)
        self.log(**{"lambda": 2.0})


def theirs(env, seed, steps, algorithm="PPO"):
    return lambda obs, w: (seed + int(w[0] > 0)) % 4


def synced():
    sync(Path("study"))
    client = Address().connect()
    return client, client.search_runs([each.experiment_id for each in client.search_experiments()])


def test_several_algorithms():
    external = Variant(External(theirs), space={"algorithm": "A2C"})
    results = run_inline({}, algorithms={"base": "usfa", "my $own": Logging, "theirs": external}, steps=100).results
    client, found = synced()
    runs = {run.info.run_name: run for run in found}
    assert len(runs) == len(found) == len(synced()[1]) == 1 + 3 * 4

    seed = runs["my $own seed=1"].data
    assert seed.tags["mlflow.parentRunId"] == runs["my $own"].info.run_id
    assert seed.params["algorithm"] == runs["my $own"].data.params["algorithm"] == "my $own"
    assert seed.metrics["curve/lambda"] == 2 and "curve/lambda" not in runs["base seed=1"].data.metrics

    other = runs["theirs seed=0"]
    assert (other.data.params["algorithm"], other.data.params["setting.algorithm"]) == ("theirs", "A2C")
    assert [each.path for each in client.list_artifacts(other.info.run_id, "agent")] == ["agent/run.json"]
    with pytest.raises(UsageError, match="no weights"):
        load_agent(other.info.run_id)
    load_agent(runs["base seed=0"].info.run_id)

    (sweep,) = (run.data for run in found if run.data.tags["level"] == "sweep")
    scores = results.scores.groupby(["algorithm", "method", "seed", "w0", "w1"])["score"].mean()
    base, policy = trim_mean(scores["base", "CGPI-T"], 0.25), trim_mean(scores["theirs", "policy"], 0.25)
    assert sweep.metrics["base/iqm/all/CGPI-T"] == pytest.approx(base)
    low, gain, high = (sweep.metrics[f"iqm_gain{end}/all/theirs/over/base"] for end in ("_low", "", "_high"))
    assert low < gain < high and gain == pytest.approx(policy - base)
    assert sweep.tags["my_own/winning_config"].startswith("hidden=16")


def test_one_algorithm_keeps_its_names():
    winner = run_inline({"hidden": "8x8", "lr": [1e-3, 1e-2]}, steps=100, seeds=1, tuning_seeds=1).winner
    runs = {run.info.run_name.split(" (")[0]: run.data for run in synced()[1]}
    assert runs.keys() == {"test", "lr=1e-3", "lr=0.01", "seed=0", "tuning seed=10000"}
    assert runs["test"].tags["winning_config"] == winner and runs["test"].params["space.lr"] == "1e-3,0.01"
    assert all(key.startswith("iqm/") for key in runs["test"].metrics)
    assert runs["seed=0"].params["hidden"] == "8x8"
    assert {key for key in runs["seed=0"].metrics if "curve" in key} == {"curve/source_return", "curve/loss"}


def test_a_study_of_format_1_keeps_the_paths_that_identify_its_runs():
    shutil.copytree(ROOT / "tests/data/study-v1", "study")
    study = Study("study")
    paths = [(study.files.key, f"{row.env} {row.config}", str(row.seed)) for row in study.agents.itertuples()]
    expected = {key_of(path[:level]) for path in paths for level in (1, 2, 3)}
    assert sorted(run.data.tags["cgpi.node"] for run in synced()[1]) == sorted(expected)

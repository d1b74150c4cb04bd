"""Whole sweeps on the real Ray and MLflow."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from inline import run_inline
from mlflow import MlflowClient
from scripts import mlflow_runs, run, start, work_of, write_script

from cgpi_ray import Study
from cgpi_ray.execution.cluster.session import cluster_address

pytestmark = pytest.mark.usefixtures("own_ray")


def scores():
    return Path("study/scores.csv").read_bytes()


@pytest.mark.usefixtures("ready_mlflow")
def test_a_sweep_from_plan_to_mlflow():
    name = "<b>[red]50% é's"
    write_script(name=name, steps=4500)
    out = run("--cpus", "2")
    assert out.startswith(f"Plan for {name}: laptop budget")
    assert re.search(
        r"private Ray on loopback\n(  .* left\n)*Finished in.*CGPI-T +\d.\d\d \[.*Scores: .*mlflow ui", out, re.DOTALL
    )
    assert scores() == run_inline(steps=4500, out="inline").files["scores.csv"]

    study, (client, runs) = Study("study"), mlflow_runs()
    by_id = {each.info.run_id: each for each in runs}
    assert client.get_experiment(runs[0].info.experiment_id).name == name
    assert {each.info.status for each in runs} == {"FINISHED"}

    def level(each):
        parent = each.data.tags.get("mlflow.parentRunId")
        return (level(by_id[parent]) if parent else "") + "/" + each.data.tags["level"]

    assert Counter(map(level, runs)) == {"/sweep": 1, "/sweep/configuration": 2, "/sweep/configuration/seed": 7}
    (sweep,) = (each for each in runs if level(each) == "/sweep")
    for row in study.summary.query("role == 'reported' and metric == 'iqm'").itertuples():
        logged = [sweep.data.metrics[f"iqm{end}/{row.targets}/{row.method}"] for end in ("", "_low", "_high")]
        assert logged == [row.value, row.low, row.high]
    (seed,) = (each for each in runs if each.info.run_name == "seed=1")
    winner = by_id[seed.data.tags["mlflow.parentRunId"]]
    assert (winner.info.run_name, winner.data.tags["winner"]) == (study.ranking["config"][0].split()[1], "true")
    assert seed.data.params.items() >= {"seed": "1", "hidden": "16", "gamma": "0.9"}.items()
    for row in study.agent_scores.query("seed == 1").itertuples():
        assert seed.data.metrics[f"score/{row.method}/{row.w0:g}_{row.w1:g}"] == row.score
    history = sorted(
        (point.step, point.value) for point in client.get_metric_history(seed.info.run_id, "curve/source_return")
    )
    assert history == study.curves.query("seed == 1")[["steps", "source_return"]].apply(tuple, axis=1).tolist()
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(sweep.info.run_id)]

    def stored():
        return {path: path.stat().st_mtime_ns for path in Path("study/runs").rglob("*")}

    before, again = stored(), run()
    assert "Already done: 31,500 of 31,500 training steps, 7 of 7 evaluations" in again
    assert "Running on" not in again
    assert stored() == before
    assert [each.to_dictionary() for each in mlflow_runs()[1]] == [each.to_dictionary() for each in runs]


@pytest.mark.usefixtures("ready_mlflow")
@pytest.mark.slow
def test_evaluating_an_export_trains_nothing_and_equals_a_straight_run():
    space = {"constraint": [0.1, 1]}
    first = run_inline(space, out="original")
    cgpi = str(Path(sys.executable).with_name("cgpi"))
    run("export", "original", "study", script=cgpi)
    shutil.rmtree("original")
    write_script()
    out = run(
        "evaluate",
        "study",
        "--targets",
        "-1,2; 0.5,0",
        "--episodes=3",
        "--methods=cgpi-t-upper",
        "--env=toys:Walk",
        script=cgpi,
    )
    assert work_of(out) == 0
    assert (
        scores()
        == run_inline(space, targets=[[-1, 2], [0.5, 0]], episodes=3, methods=["CGPI-T-upper"], out="inline").files[
            "scores.csv"
        ]
    )
    assert "CGPI-T-upper" in Study("study").summary["method"].tolist()
    assert Study("study", first.request.key).scores.equals(first.results.scores)


@pytest.mark.slow
def test_two_sweeps_share_a_running_cluster_and_one_mlflow_database():
    # As `ray start` would, but without its usage report, and ended by its own process rather than by name.
    head = """
import sys, ray
from cgpi_ray.execution.cluster.session import ray_session
with ray_session(None, 2):
    ray._private.utils.write_ray_address(ray.get_runtime_context().gcs_address)
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
    print(len(ray._private.state.jobs()), ray.cluster_resources()["CPU"])
"""
    write_script()
    with subprocess.Popen(
        [sys.executable, "-c", head], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        address = cluster.stdout.readline().strip()
        other = start("--out", "other", "--sources", "cube")
        out = run()
        assert (other.communicate()[1], other.returncode) == ("", 0)
        assert cluster.communicate()[0] == "3 2.0\n"
    assert f"Running on the Ray cluster at {address}" in out
    assert scores() == run_inline(out="inline").files["scores.csv"]
    assert Path("other/scores.csv").read_bytes() == run_inline(out="inline", sources="cube").files["scores.csv"]
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    assert sorted(len(client.search_runs([each.experiment_id])) for each in client.search_experiments()) == [0, 10, 10]
    assert cluster_address(None) is None, "the note of a cluster that has ended must not be followed"

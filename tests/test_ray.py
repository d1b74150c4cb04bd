"""Whole sweeps on the real Ray and MLflow."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from inline import run_inline
from scripts import is_gone, mlflow_runs, run, start, wait_until, write_script

from cgpi_ray import Study

pytestmark = pytest.mark.usefixtures("own_ray")


def scores():
    return Path("study/scores.csv").read_bytes()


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
    assert (winner.info.run_name, winner.data.tags["winner"]) == (study.ranking["config"][0], "true")
    assert seed.data.params.items() >= {"seed": "1", "hidden": "16", "gamma": "0.9"}.items()
    for row in study.agent_scores.query("seed == 1").itertuples():
        assert seed.data.metrics[f"score/{row.method}/{row.w0:g}_{row.w1:g}"] == row.score
    history = sorted(
        (point.step, point.value) for point in client.get_metric_history(seed.info.run_id, "source_return")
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


def test_ctrl_c_and_kill_9_resume_to_the_same_bytes():
    fields = {"steps": 70_000, "seeds": 1, "tuning_seeds": 1, "search": "halving"}
    write_script(checkpoint_seconds=0, **fields)
    for stop in (lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGKILL)):
        before = set(Path("study").glob("runs/*/checkpoint-*"))
        with start("--cpus", "2") as driver:
            wait_until(
                lambda before=before: (
                    set(Path("study").glob("runs/*/checkpoint-*")) - before or driver.poll() is not None
                )
            )
            children = psutil.Process(driver.pid).children(recursive=True)
            agents = [
                child
                for child in children
                if "agent" in " ".join(child.cmdline()).lower() and "raylet" not in child.name()
            ]
            stop(driver.pid)
            _, err = driver.communicate()
        assert (driver.returncode, err) in [(130, "Interrupted. Run the same command to continue.\n"), (-9, "")]
        for agent in agents:  # idle, but they spend a minute looking for their head before they exit
            with suppress(psutil.NoSuchProcess):
                agent.kill()
        wait_until(lambda children=children: all(map(is_gone, children)))
    assert "Already done: 0 of" not in run("--cpus", "1")
    assert scores() == run_inline(out="inline", **fields).files["scores.csv"]
    client, runs = mlflow_runs()
    assert [each.info.status for each in runs] == ["FINISHED"] * (1 + 2 + 3)
    logged = [point.step for each in runs for point in client.get_metric_history(each.info.run_id, "source_return")]
    assert sorted(logged) == sorted(Study("study").curves["steps"])


def test_killed_workers_are_replaced_and_mlflow_catches_up(tmp_path):
    write_script("FragileWalk")
    for victim in ("trainer", "evaluator"):
        Path(victim).touch()
    out = run("--cpus", "2", KILL_NOTES=str(tmp_path), MLFLOW_TRACKING_URI="http://user:secret@127.0.0.1:1")
    assert not Path("trainer").exists()
    assert not Path("evaluator").exists()
    assert out.count("MLflow at http://127.0.0.1:1 failed") == 1
    assert "secret" not in out
    assert scores().replace(b"FragileWalk", b"Walk") == run_inline(out="inline").files["scores.csv"]
    run(KILL_NOTES=str(tmp_path))
    assert len(mlflow_runs()[1]) == 10


def test_it_joins_a_running_cluster_and_leaves_it_running():
    # As `ray start` would, but without its usage report, and ended by its own process rather than by name.
    head = """
import sys, ray
from cgpi_ray.cluster.session import ray_session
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
        out = run()
        assert cluster.communicate()[0] == "2 2.0\n"
    assert f"Running on the Ray cluster at {address}" in out
    assert scores() == run_inline(out="inline").files["scores.csv"]
    assert "private Ray" in run("--seeds", "4"), "the note of a cluster that has ended must not be followed"

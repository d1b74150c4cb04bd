"""What a study folder promises, whatever the order of the work and however often it is cut short."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inline import SMALL, PowerCut, run_inline
from scipy.stats import trim_mean
from toys import Walk

import cgpi_ray
from cgpi_ray import Study, SweepError, UsageError
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import NoRoomError
from cgpi_ray.execution.crashes import Crash
from cgpi_ray.execution.work.jobs import TrainResult
from cgpi_ray.experiment.stages import halving_rungs
from cgpi_ray.report.page import request_report
from cgpi_ray.study.files import pack
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles

pytestmark = pytest.mark.usefixtures("few_resamples")

NINE = {"lr": [1e-5, 1e-3, 1e-2], "epsilon": [0.1, 0.5, 1]}


def page_of(done):
    return request_report(done.request, done.results)["report.html"]


def test_scores_are_what_train_and_evaluate_give():
    done, study = run_inline(steps=2500), Study("study")
    scores, lr = study.scores, {"1e-3": 1e-3, "0.01": 1e-2}[done.winner.split()[1].removeprefix("lr=")]
    assert scores.columns[:11].tolist() == [
        "env",
        "algorithm",
        "config",
        "seed",
        "steps",
        "method",
        "w0",
        "w1",
        "episode",
        "episode_return",
        "score",
    ]
    for seed in range(3):
        agent = cgpi_ray.train(Walk, steps=2500, seed=seed, lr=lr, **SMALL)
        assert pack(study.agent(seed).weights()) == pack(agent.weights())
        expected = cgpi_ray.evaluate(agent, Walk, episodes=2)
        pd.testing.assert_frame_equal(
            scores[scores["seed"] == seed][expected.columns].reset_index(drop=True), expected, check_exact=True
        )

    returns = scores.groupby(["w0", "w1"])["episode_return"]
    low, high = returns.transform("min"), returns.transform("max")
    np.testing.assert_allclose(scores["score"], (scores["episode_return"] - low) / (high - low))
    for targets, chosen in (("all", scores), ("harsh", scores.query("w0 + w1 <= 0"))):
        per_agent = chosen.query("method == 'CGPI-T'").groupby(["seed", "w0", "w1"])["score"].mean()
        row = study.summary.query(
            f"role == 'reported' and method == 'CGPI-T' and metric == 'iqm' and targets == '{targets}'"
        )
        assert row["value"].item() == pytest.approx(trim_mean(per_agent, 0.25))

    tuning = study.curves.query("role == 'tuning'")
    assert set(tuning["seed"]) == {10_000, 10_001}
    assert set(tuning["steps"]) == {2000, 2500}
    assert done.winner == tuning.groupby("config")["source_return"].mean().idxmax()
    assert study.agent_scores.groupby("role")["seed"].size().to_dict() == {"reported": 3 * 24, "tuning": 4 * 24}


def test_the_same_request_does_no_work_however_it_is_typed():
    first, again = run_inline(), run_inline({"lr": ["1e-2", 0.001, 0.01]}, steps="0.3k")
    assert (first.work, again.work) == ((7 * 300, 7), (0, 0))
    assert again.files == first.files
    assert len(Study("study").requests) == 1


@pytest.mark.parametrize(
    ("before", "after", "new_work"),
    [
        ({}, {"seeds": 5}, (2 * 300, 2)),
        ({}, {"tuning_seeds": 3}, (2 * 300, 2)),
        ({}, {"space": {"lr": [1e-7, 1e-3, 1e-2]}}, (2 * 300, 2)),
        ({"space": {}}, {"space": {}, "steps": 4100}, (3 * 3800, 3)),
        ({"space": {}, "steps": 12_000, "seeds": 1}, {"space": {}, "steps": 10_000, "seeds": 1}, (0, 0)),
        ({"space": {}, "steps": 2500}, {"space": {}, "steps": 300}, (3 * 300, 3)),
        ({}, {"episodes": 3}, (0, 7)),
        ({}, {"targets": [[1, -1]]}, (0, 7)),
        ({}, {"sources": "signed-one-hot"}, (7 * 300, 7)),
        ({}, {"space": {"lr": 1e-3, "gamma": 0.5}}, (3 * 300, 3)),
        ({"space": NINE}, {"space": NINE, "search": "halving"}, None),
        ({"space": NINE}, {}, None),
    ],
)
def test_a_second_request_does_only_new_work_and_equals_a_straight_run(before, after, new_work):
    first, second = run_inline(**before), run_inline(**after)
    assert second.files == run_inline(**after, out="straight").files
    assert new_work in (None, second.work)
    assert Path("study/scores.csv").read_bytes() == second.files["scores.csv"]
    assert Path("study/requests", first.request.key, "scores.csv").read_bytes() == first.files["scores.csv"]
    pd.testing.assert_frame_equal(Study("study", first.request.key).scores, first.results.scores, check_exact=True)
    assert run_inline(**before).work == (0, 0)


def test_an_edited_environment_starts_new_runs_and_deletes_none(monkeypatch):
    first = run_inline()
    with monkeypatch.context() as edit:
        edit.setattr(Walk, "pay", -1.0)
        edited = run_inline()
    assert edited.work == first.work
    assert not set(edited.results.agents["run"]) & set(first.results.agents["run"])
    assert run_inline().work == (0, 0)


@pytest.mark.parametrize(("pay", "message"), [(-1.0, "behaves differently"), (None, "cannot be loaded.*TypeError")])
def test_a_worker_with_another_environment_stops_the_sweep_and_fails_no_configuration(pay, message, monkeypatch):
    monkeypatch.setattr(RequestFiles, "begin", lambda *_: monkeypatch.setattr(Walk, "pay", pay))
    with pytest.raises(SweepError, match=f"^on .*{message}"):
        run_inline()


@pytest.mark.parametrize("search", ["grid", "halving"])
def test_target_results_cannot_change_the_winner(search):
    first = run_inline(NINE, search=search)
    for agent in first.results.agents.query("role == 'tuning'").itertuples():
        for path in Path("study/runs", agent.run).glob("returns-*"):
            pd.read_parquet(path).assign(episode_return=-1e6 if agent.config == first.winner else 1e6).to_parquet(path)
    tampered = run_inline(NINE, search=search)
    assert tampered.files["agent_scores.csv"] != first.files["agent_scores.csv"]
    assert tampered.files["scores.csv"] == first.files["scores.csv"]
    for other in (tampered, run_inline(NINE, search=search, targets=[[-1, -3]], out="other")):
        assert other.files["ranking.csv"] == first.files["ranking.csv"]


@pytest.mark.parametrize(
    ("steps", "stops"), [(30_000, [4000, 8000, 16_000]), (1_000_000, [130_000, 250_000, 500_000]), (9000, [4000, 6000])]
)
def test_rungs_fall_on_measured_steps_after_learning_begins(steps, stops):
    assert halving_rungs(54, 0, steps, 2048) == list(zip([54, 18, 6, 2], [*stops, steps], strict=False))


def test_halving_keeps_the_best_third_by_all_seeds_in_any_order():
    halved, *others = (
        run_inline(NINE, search="halving", steps=400, order_seed=seed, out=f"{seed}") for seed in range(3)
    )
    assert all(other.files == halved.files for other in others)
    assert halved.work == (2 * (9 * 100 + 3 * 100 + 1 * 200) + 3 * 400, 2 + 3)
    reached, survivors = halved.results.ranking.set_index("config")["steps"], None
    for steps, kept in ((100, 3), (200, 1)):
        agents = run_inline(NINE, steps=steps, out="exhaustive").results.agents.query("role == 'tuning'")
        survivors = agents.groupby("config")["source_return"].mean().reindex(survivors).nlargest(kept).index
        assert set(reached[reached > steps].index) == set(survivors)


@pytest.mark.parametrize("space", [{"lr": [1e-3, 1e-2]}, {"constraint": 1}])
def test_a_cut_at_any_write_resumes_to_the_same_bytes(space, monkeypatch):
    fields = {"search": "halving", "seeds": 1, "tuning_seeds": 1, "episodes": 1}
    straight, write = run_inline(space, out="straight", **fields), Folder.write
    # The later writes are the output tables, which are all alike.
    for survived in itertools.chain(range(24), itertools.count(24, 5)):
        writes = itertools.count()

        def failing(folder, path, data, writes=writes, survived=survived):
            if next(writes) == survived:
                raise PowerCut
            write(folder, path, data)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "write", failing)
            try:
                run_inline(space, **fields)
                break
            except PowerCut:
                pass
        assert run_inline(space, **fields).files == straight.files
        shutil.rmtree("study")
    assert survived > 25


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + b"different", lambda data: b""])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage):
    for steps in (100, 200, 300):
        run_inline({}, seeds=1, steps=steps)
    older, newest = sorted(Path("study/runs").glob("*/checkpoint-*"))
    assert older.name == "checkpoint-200.safetensors"
    newest.write_bytes(damage(newest.read_bytes()))
    resumed = run_inline({}, seeds=1, steps=400)
    assert resumed.work == (200, 1)
    assert resumed.files == run_inline({}, seeds=1, steps=400, out="straight").files


@pytest.mark.parametrize("pattern", ["returns-*", "curve.json"])
def test_a_damaged_result_is_named_and_can_be_recomputed(pattern):
    first = run_inline()
    path = next(Path("study/runs").glob(f"*/{pattern}"))
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(UsageError, match=f"{path} is damaged"):
        run_inline()
    path.unlink()
    assert run_inline().files == first.files


def test_a_divergence_is_ranked_last_and_not_retried():
    done = run_inline({"lr": [1e-3, 1e20]})
    assert "diverged" in done.results.ranking["failure"][1]
    assert "lr=1e-3" in done.winner
    assert b"diverged at step" in page_of(done)
    assert run_inline({"lr": [1e-3, 1e20]}).work == (0, 0)


def raised(error):
    try:
        raise error
    except Exception as caught:
        return Crash.of(caught)


def crashing(config, crash):
    return lambda item, result: TrainResult(crash=crash, last=True) if item.trial.config.label == config else result


def test_a_configuration_whose_own_code_always_crashes_is_ranked_last_until_a_retry_succeeds():
    straight = run_inline(out="straight")
    done = run_inline(alter=crashing(straight.winner, raised(ValueError("no such shape"))))
    config, failure = done.results.ranking[["config", "failure"]].iloc[-1]
    assert (config, failure[:42]) == (straight.winner, "crashed 3 times: ValueError: no such shape")
    assert b"crashed 3 times: ValueError" in page_of(done)
    assert run_inline().files == straight.files


def in_the_environment():
    with pytest.raises(ValueError, match="action must be") as caught:
        EnvInfo("reacher").make().unwrapped.step(99)
    return Crash.of(caught.value)


def behind(error, cause):
    error.__cause__ = cause
    return raised(error)


@pytest.mark.parametrize(
    "crash",
    [
        lambda: Crash("its worker died"),
        lambda: raised(MemoryError()),
        lambda: raised(NoRoomError("training needs 9.0 GB and 0.2 GB are free")),
        lambda: raised(RuntimeError("DefaultCPUAllocator: can't allocate memory")),
        lambda: raised(OSError(24, "Too many open files")),
        lambda: behind(UsageError("psi raised something"), MemoryError()),
        in_the_environment,
    ],
)
def test_a_crash_that_may_be_the_machines_picks_no_winner(crash):
    fields = {"seeds": 1, "tuning_seeds": 1, "steps": 40, "targets": "cube:1"}
    straight = run_inline(out="straight", **fields)
    with pytest.raises(SweepError, match=r"crashed 3 times.*no winner is picked"):
        run_inline(alter=crashing(straight.winner, crash()), **fields)
    assert not Path("study/ranking.csv").exists()
    assert run_inline(**fields).files == straight.files


def test_a_crash_is_retried_by_the_next_command_and_no_reported_seed_is_dropped():
    def crash_seed_one(item, result):
        return TrainResult(crash=Crash("MemoryError"), last=True) if item.trial.run.seed == 1 else result

    with pytest.raises(SweepError, match="seed 1: crashed 3 times: MemoryError"):
        run_inline(alter=crash_seed_one)
    assert not Path("study/scores.csv").exists()
    assert run_inline().work == (300, 1)


def test_constrained_agents_fork_from_a_half_that_is_trained_once():
    done, study = run_inline({"lr": 1e-2, "constraint": [0, 0.1, 5]}), Study("study")
    assert done.work == (2 * 3 * 150 + 3 * 3 * 150, 2 * 2 + 3 * 2)
    plain, constrained = study.scores["config"].unique()
    assert (plain.split()[-1], constrained) == ("constraint=0", done.winner)
    for config in (plain, constrained):
        direct = cgpi_ray.train(Walk, steps=300, seed=2, lr=1e-2, constraint=config.rpartition("=")[2], **SMALL)
        assert pack(study.agent(2, config=config).weights()) == pack(direct.weights())
    halves, wholes = (
        {pack(study.agent(config=config, steps=steps).weights()) for config in (plain, constrained)}
        for steps in (150, 300)
    )
    assert (len(halves), len(wholes)) == (1, 2)
    assert (study.scores.groupby(["w0", "w1"])["score"].agg(["min", "max"]) == [0, 1]).all(axis=None)
    assert set(study.scores.groupby("config")["method"].nunique()) == {6}

    wider = {"space": {"lr": 1e-2, "constraint": [0.1, 1, 5]}, "search": "halving", "steps": 500}
    assert run_inline(**wider).files == run_inline(**wider, out="straight").files


def test_counts_stay_whole_numbers_without_tuning_or_earlier_checkpoints():
    done = run_inline({})
    for table in (done.results.summary, done.results.transfer):
        assert table[["steps", "seeds"]].dtypes.tolist() == [int, int]
    assert b"over 3 seeds" in page_of(done)


def test_each_environment_has_its_own_winner_and_scale():
    both = run_inline(env=[Walk, "scavenger-3"]).results
    assert both.scores.columns[6:10].tolist() == ["w0", "w1", "w2", "episode"]
    for name, env in (("Walk", Walk), ("scavenger-3", "scavenger-3")):
        alone = run_inline(env=env)
        assert alone.work == (0, 0)
        for table in ("scores", "ranking", "summary"):
            expected, rows = getattr(alone.results, table), getattr(both, table)
            pd.testing.assert_frame_equal(rows[rows["env"] == name][expected.columns].reset_index(drop=True), expected)


def test_a_target_that_separates_nothing_is_left_out_and_named():
    done = run_inline({}, targets=[[0, 0], [1, 1]], seeds=2)
    assert done.results.scores.groupby("w0")["score"].count().tolist() == [0, 24]
    page = page_of(done).decode()
    assert "all returns were equal: (0, 0)" in page
    assert "need at least 3 seeds" in page
    nothing = run_inline({}, targets=[[0, 0]])
    assert nothing.results.summary.empty
    assert b"all returns were equal" in page_of(nothing)


def test_the_folder_holds_no_pickles_and_has_one_writer():
    run_inline()
    assert {path.suffix for path in Path("study").rglob("[!.]*") if path.is_file()} == {
        ".json",
        ".csv",
        ".safetensors",
        ".parquet",
    }
    with Folder("study").writing("test"), pytest.raises(UsageError, match=r"in use by process \d+"):
        run_inline()


def test_a_newer_format_is_refused():
    run_inline({})
    manifest = Path("study/study.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(UsageError, match="upgrade cgpi-ray"):
        Study("study")


def test_added_methods_need_no_training_and_leave_the_six_as_they_are():
    first, second = run_inline(), run_inline(methods=["CGPI-T-upper"])
    assert second.work == (0, 3)
    assert second.results.scores.query("method != 'CGPI-T-upper'").reset_index(drop=True).equals(first.results.scores)


def test_earlier_checkpoints_are_scored_on_the_final_scale():
    done = run_inline({"constraint": 1}, steps=21_000, seeds=1)
    assert done.work[1] == 2 + 1 + 2, "the step before the fork is played once for both"
    returns = cgpi_ray.evaluate(Study("study").agent(config=done.winner, steps=10_000), Walk, ["GPI-T"], episodes=2)
    means = returns.groupby(["w0", "w1"])["episode_return"].mean().to_numpy()
    expected = (means - done.results.scale["lowest"]) / (done.results.scale["highest"] - done.results.scale["lowest"])
    rows = done.results.transfer.query(
        "steps == 10_000 and method == 'GPI-T' and metric == 'mean' and targets == 'all'"
    )
    assert rows["value"].tolist() == pytest.approx([expected.mean()] * 2)

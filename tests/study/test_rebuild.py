"""Tables come from the raw returns, whatever has been done to the stored ones."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from inline import run_inline, small_sweep
from ray import tune

from cgpi_ray import Study, UsageError
from cgpi_ray.cli.main import main
from cgpi_ray.execution.crashes import Crash, Fault
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.execution.work.evaluation import play_targets
from cgpi_ray.execution.work.jobs import TrainResult
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.rebuild import rebuilt_results
from cgpi_ray.experiment.scoring.tables import tabulate
from cgpi_ray.study.outputs import RequestFiles
from cgpi_ray.study.results import Results

pytestmark = pytest.mark.usefixtures("few_resamples")

TINY = {"steps": 80, "seeds": 1, "tuning_seeds": 1, "episodes": 1, "targets": "one-hot"}
OPTUNA = {"space": {"lr": tune.loguniform(1e-4, 1e-1)}, "samples": 3, "round_size": 2}


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    """Drawing takes seconds, and other tests cover it."""
    for name in ("cgpi_ray.report.page.request_report", "cgpi_ray.cli.commands.compare.comparison_report"):
        monkeypatch.setattr(name, lambda _, results, *rest: {"report.html": b"%d rows" % len(results.scores)})


def crashing(item, result):
    return (
        TrainResult(crash=Crash("KeyError", Fault.CONFIGURATION), last=True)
        if "lr=0.01" in item.trial.config.label
        else result
    )


def cut_tables(study="study", pattern="*.csv"):
    """As if filtered in a spreadsheet and saved."""
    for path in Path(study).rglob(pattern):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:1]))


def tables(folder):
    return {name: Path(folder, name).read_bytes() for name in Results.file_names()}


def snapshot():
    return {path: path.read_bytes() for path in Path("study").rglob("[!.]*") if path.is_file()}


def forget_failures():
    """As format 1 stored a request."""
    (path,) = Path("study").glob("requests/*/finished.json")
    path.write_text(json.dumps({key: json.loads(path.read_text())[key] for key in ("basis", "outputs")}))


@pytest.mark.parametrize(
    "fields",
    [
        {"space": {"lr": [1e-3, 1e-2, 1e-1, 1e20]}, "search": "halving", "alter": crashing},
        {"space": {"lr": [1e-3, 1e20], "constraint": 1}, "references": ["specialist", "random"]},
        OPTUNA | {"env": ["scavenger-2", "scavenger-3"]},
    ],
    ids=["halving, crashed and diverged", "constrained and specialists", "optuna on two environments"],
)
def test_report_rebuilds_every_table_in_a_study_and_in_its_export(fields):
    done = run_inline(**TINY | fields)
    cut_tables()
    main(["export", "study", "copy"])
    assert tables("copy") == done.files
    for study in ("study", "copy"):
        cut_tables(study)
        main(["report", study])
        assert tables(study) == tables(f"{study}/requests/{done.request.key}") == done.files


def test_a_cut_table_is_rebuilt_even_if_its_hash_was_recorded():
    done = run_inline({}, **TINY)
    cut_tables(pattern="scores.csv")
    (files := Study("study").files).store(tables(files.path), "certified by an earlier release")
    main(["report", "study"])
    assert tables("study") == done.files


def test_readers_rebuild_in_memory_and_write_nothing(capsys):
    done = run_inline(**TINY)
    run_inline({}, **TINY, out="other")
    main(["compare", "study", "other"])
    compared, intact = tables("comparison"), Study("study").results()
    cut_tables()
    next(Path("study/requests").glob("*/summary.csv")).unlink()
    before, study = snapshot(), Study("study")
    for name, table in vars(intact).items():
        pd.testing.assert_frame_equal(getattr(study, name), table, check_exact=True)
    assert study.trial(0, None, None).config.label == done.winner
    main(["compare", "study", "other"])
    assert tables("comparison") == compared
    main(["status", "study"])
    assert f"Winner on Walk: {done.winner}" in capsys.readouterr().out
    assert snapshot() == before


def test_sync_uploads_rebuilt_tables(monkeypatch):
    done, sent = run_inline({}, **TINY), []
    cut_tables()

    def publish(experiment, files, results, thorough):
        sent.extend([tables(files.path), results.files()])

    monkeypatch.setattr("cgpi_ray.cli.commands.sync.Experiment", lambda *_: SimpleNamespace(id="1"))
    monkeypatch.setattr("cgpi_ray.cli.commands.sync.publish", publish)
    main(["sync", "study"])
    assert sent == [done.files] * 2


def test_a_request_of_cgpi_evaluate_is_rebuilt(monkeypatch):
    def drive_inline(launch, dry_run):
        files = RequestFiles(launch.folder, launch.request.key)
        files.begin(launch.request)
        queue = WorkQueue(launch.folder, launch.request)
        for item in list(queue.to_evaluate):
            queue.receive_returns(item, play_targets(queue.evaluation_job(item), launch.bundle))
        stored.update(tabulate(launch.folder, queue.outcomes()).files())
        files.store(stored, "inline")
        files.make_latest(stored)

    stored, first = {}, run_inline({"lr": [1e-3, 1e-2], "constraint": 1}, **TINY, env="scavenger-2", alter=crashing)
    main(["export", "study", "copy"])
    monkeypatch.setattr("cgpi_ray.cli.commands.evaluate.drive", drive_inline)
    main(["evaluate", "copy", "--episodes", "2", "--cpus", "1"])
    cut_tables("copy")
    main(["report", "copy"])
    main(["report", "copy", "--request", first.request.key])
    assert tables("copy") == stored != first.files
    assert tables(f"copy/requests/{first.request.key}") == first.files


def test_a_crash_stays_in_its_request_after_another_has_trained_the_agent():
    first = run_inline(**TINY, alter=crashing)
    run_inline(**TINY | {"episodes": 2})
    cut_tables()
    assert rebuilt_results(Study("study", first.request.key).files).files()["ranking.csv"] == first.files["ranking.csv"]


def test_a_crash_in_evaluation_stays_out_of_the_ranking():
    winner = run_inline(**TINY).results.agents.query("role == 'reported'")["config"].item()
    launch = LaunchConfig.checked(vars(small_sweep(**TINY)), "custom")
    queue = WorkQueue(launch.folder, launch.request)
    queue.searches[0].evaluation_failures["Walk", "usfa", winner, 10_000] = "KeyError"
    expected = tabulate(launch.folder, queue.outcomes()).files()
    (files := Study("study").files).store(expected, "inline")
    cut_tables()
    assert rebuilt_results(files).files() == expected
    assert b"KeyError" in expected["agents.csv"]
    assert b"KeyError" not in expected["ranking.csv"]


def test_format_1_keeps_its_crashes_in_the_agents_table():
    done = run_inline(**TINY, alter=crashing)
    forget_failures()
    cut_tables(pattern="ranking.csv")
    assert Study("study").results().files() == done.files
    run_inline(**TINY, out="retried")
    shutil.copytree("retried/runs", "study/runs", dirs_exist_ok=True)
    cut_tables(pattern="agents.csv")
    with pytest.raises(UsageError, match=r"agents\.csv was edited.*crashed"):
        Study("study").results()


def test_the_stored_study_of_format_1_is_read_unchanged_and_rebuilt():
    original = Path(__file__).parents[1] / "data/study-v1"
    shutil.copytree(original, "study")
    cut_tables()
    before = snapshot()
    assert len(Study("study").scores) == 24
    assert snapshot() == before
    main(["report", "study"])
    for name in ("scores.csv", "agents.csv", "curves.csv", "provenance.csv"):
        old, new = (pd.read_csv(folder / name, dtype=str) for folder in (original, Path("study")))
        pd.testing.assert_frame_equal(new[old.columns], old)
    pd.testing.assert_frame_equal(Study(original).scores, Study("study").scores)
    manifest = json.loads((original / "study.json").read_text())
    assert json.loads(Path("study/study.json").read_text()) == manifest | {"version": 2}


def test_each_missing_raw_file_is_named():
    run_inline(**TINY | OPTUNA)
    files = Study("study").files
    patterns = ("runs/*/curve.json", "runs/*/returns-*", "origins/*", "searches/*")
    raw = [path for pattern in patterns for path in Path("study").glob(pattern)]
    assert len(raw) == 2 * 4 + 2
    for path in raw:
        data = path.read_bytes()
        path.unlink()
        with pytest.raises(UsageError, match=f"{path} is missing"):
            rebuilt_results(files)
        assert not path.exists()
        path.write_bytes(data)


def test_the_curve_of_a_failed_agent_is_missed_too():
    def crash_late(item, result):
        if "lr=0.01" not in item.trial.config.label:
            return result
        item.files.add_to_curve({2000: result.curve[2000]} if 2000 in result.curve else {}, origin)
        return (
            TrainResult(crash=Crash("KeyError", Fault.CONFIGURATION), last=True)
            if result.last
            else TrainResult(step=item.step)
        )

    run_inline({}, **TINY)
    origin = next(Path("study/origins").iterdir()).stem
    done = run_inline(**TINY | {"tuning_steps": 2001}, alter=crash_late)
    assert rebuilt_results(Study("study").files).files() == done.files
    path = Path("study/runs", done.results.agents.query("failure != ''")["run"].item(), "curve.json")
    path.unlink()
    with pytest.raises(UsageError, match=f"{path} is missing"):
        rebuilt_results(Study("study").files)


@pytest.mark.parametrize("command", ["report", "export"])
def test_a_command_names_missing_returns_and_changes_nothing(command, capsys):
    run_inline({}, **TINY)
    (path,) = Path("study").glob("runs/*/returns-*")
    path.unlink()
    before = snapshot()
    with pytest.raises(SystemExit, match="2"):
        main([command, "study"])
    assert re.fullmatch(f"error: .*{path} is missing.*\n", capsys.readouterr().err)
    assert (snapshot(), list(Path().iterdir())) == (before, [Path("study")])


def test_returns_that_lost_rows_are_damaged():
    run_inline({}, **TINY)
    (path,) = Path("study").glob("runs/*/returns-*")
    pd.read_parquet(path)[1:].to_parquet(path)
    with pytest.raises(UsageError, match=f"{path} is damaged"):
        rebuilt_results(Study("study").files)

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inline import run_inline, small_sweep

from cgpi_ray import UsageError
from cgpi_ray.cli.flags import read_flags
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.space import checked_space, grid

SWEEPS = Path(__file__).parents[2] / "sweeps"


def declared(script):
    return runpy.run_path(SWEEPS / f"{script}.py")["sweep"]


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set lrr=1", "unknown hyperparameter 'lrr'; did you mean 'lr'"),
        ("--set lr=fast", "bad value 'fast' for lr"),
        ("--set lr=-1", "for lr: input should be greater than 0"),
        ("--set lr=nan", "for lr"),
        ("--set lr=", "lr has no values"),
        ("--set lr", "NAME=V"),
        ("--set lr=1 --set lr=2", "given twice"),
        ("--set hidden=64x", "for hidden"),
        ("--set batch_size=2.5", "for batch_size"),
        ("--set replay_size=1e8 policy_samples=256", "GB are free"),
        ("--steps 0", "for steps"),
        ("--steps inf", "for steps"),
        ("--steps 1e400", "for steps"),
        ("--seeds many", "for seeds"),
        ("--tuning-steps 0", "for tuning_steps"),
        ("--paper --tuning-seeds 9999", "the limit is 100,000"),
        ("--episodes 10k --seeds 100", "96,000,000 episodes"),
        ("--search best", "'halving' or 'optuna'"),
        ("--targets square", "unknown targets"),
        ("--cpus 0", "for cpus"),
        ("--cpus 1 --address auto", "give one of them"),
        ("--address nowhere", "HOST:PORT"),
        ("--address 127.0.0.1:1", "no Ray cluster answers"),
        ("--stepz 5", "unrecognized"),
        ("--out thesis", "holds something other than a study"),
        ("--out thesis/scores.csv", "is a file"),
        ("--out thesis/scores.csv/deeper", "is a file"),
        ("--out survey", "does not describe a cgpi-ray study"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(flags, message, capsys):
    for name, text in {"thesis/scores.csv": "mine", "survey/study.json": "[1]"}.items():
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    before = snapshot()
    with pytest.raises(SystemExit, match="2"):
        declared("reacher_hparams").main(flags.split())
    out, err = capsys.readouterr()
    assert re.fullmatch(f"error: .*{message}.*\n", err)
    assert not out
    assert snapshot() == before


@pytest.mark.parametrize(
    "flags", ["--help", "--set lrr=1", "--set lr=0", "--out /", "--dry-run --paper --set hidden=8"]
)
def test_nothing_heavy_loads_before_it_is_needed(flags):
    command = [sys.executable, "-X", "importtime", SWEEPS / "reacher_hparams.py", *flags.split()]
    imported = set(
        re.findall(r"\| +(\w+)$", subprocess.run(command, capture_output=True, text=True).stderr, re.MULTILINE)
    )
    assert "cgpi_ray" in imported
    assert not imported & {"ray", "mlflow", "torch"}
    assert not snapshot()


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("reacher_hparams", "tune on source tasks: 54 configurations × 3 seeds × 1,000,000 steps"),
        ("scavenger_hparams", "tune on source tasks: 108 configurations × 3 seeds × 1,000,000 steps"),
        ("constrained_training", "3 configurations × 3 seeds × 500,000 to 1,000,000 steps"),
    ],
)
def test_paper_plans(script, line, capsys, monkeypatch):
    monkeypatch.setattr("cgpi_ray.experiment.estimate._SHAPES", 2)
    declared(script).main(["--paper", "--dry-run"])
    out = capsys.readouterr().out
    assert line in out
    assert "paper budget" in out
    assert "× 16 seeds ×" in out
    assert re.search(r"Estimated time: [\d.]+ (h|min) .* core-hours.* [\d,]+ MB of disk", out)
    assert not snapshot()


@pytest.mark.parametrize(("script", "env"), [("reacher_hparams", "reacher"), ("scavenger_hparams", "scavenger-4")])
def test_the_default_grid_is_a_slice_of_the_papers_with_its_choice(script, env):
    sweep, chosen = declared(script), EnvInfo(env).defaults
    laptop, paper = (
        {chosen.changed(values) for values in grid(checked_space(space))}
        for space in (sweep.space, sweep.paper["space"])
    )
    assert chosen in laptop < paper


def test_every_corner_of_the_scavenger_grid_runs():
    axes = checked_space(declared("scavenger_hparams").paper["space"])
    corners = {name: [values[0], values[-1]] for name, values in axes.items()}
    done = run_inline(
        corners, env=["scavenger-2", "scavenger-4"], steps=270, tuning_seeds=1, seeds=1, episodes=1, targets="cube:1"
    )
    assert done.results.ranking["config"].str.contains("replay_size=1 batch_size=16").sum() == 8
    assert not done.results.agents["failure"].any()
    assert done.results.curves["loss"].notna().all()


def test_a_dry_run_counts_what_is_done(capsys):
    run_inline()
    before = snapshot()
    small_sweep().main(["--dry-run", "--seeds", "5"])
    assert "Already done: 2,100 of 2,700 training steps, 7 of 9 evaluations" in capsys.readouterr().out
    assert snapshot() == before


@pytest.mark.parametrize(
    "words",
    [
        ["--set", "batch_size=8,32", "--set", "hidden=64x128"],
        ["--set", "batch-size=32,", "8", "hidden=64X128"],
        ["--set", " batch_size = 8, 32.0, 8,", "--set=hidden=64 × 128"],
    ],
)
def test_axes_as_people_type_them(words):
    assert checked_space(read_flags("test", words).axes) == {"hidden": [(64, 128)], "batch_size": [8, 32]}


def test_hidden_from_python():
    assert checked_space({"hidden": (64, 128)}) == checked_space({"hidden": [[64, 128]]}) == {"hidden": [(64, 128)]}
    with pytest.raises(UsageError, match="ambiguous"):
        checked_space({"hidden": [64, 128]})


@given(st.floats(1e-30, 1e30))
def test_a_name_spells_its_value_exactly(value):
    assert checked_space({"lr": format_value(value)}) == {"lr": [value]}


@pytest.mark.parametrize(("flags", "steps"), [([], 16_000), (["--steps=5k"], 5000), (["--paper"], 3_000_000)])
def test_tuning_steps_follow_a_changed_budget(flags, steps, monkeypatch):
    budgets = []
    monkeypatch.setattr("cgpi_ray.cli.driver.drive", lambda order, dry_run: budgets.append(order.request.budget))
    declared("dmlab_hparams").main([*flags, "--set", "env.engine=state"])
    assert budgets[0].tuning_steps == steps

"""A user's script with all of its own code, on the real Ray, and the `cgpi` commands on what it leaves."""

from pathlib import Path

import pytest
from scripts import ROOT, cgpi, mlflow_runs, run

from cgpi_ray import Study, UsageError
from cgpi_ray.study.code_refs import CodeRefs


@pytest.mark.usefixtures("own_ray", "ready_mlflow")
@pytest.mark.slow
def test_a_script_that_defines_everything():
    Path("lab").mkdir()
    Path("lab/mine.py").write_text((ROOT / "tests/support/own_script.py").read_text())
    out = run("--methods", "<b>=50%,CGPI-T-upper", script="lab/mine.py")
    assert "<b>=50% share=0.5" in out
    assert "&lt;b&gt;=50% share=0.5 over GPI-S" in Path("study/report.html").read_text()
    assert any("iqm/all/_b_50_share_0_5" in each.data.metrics for each in mlflow_runs()[1])
    before = Study("study").scores

    Path("more.py").write_text("def lowest(values):\n    return values.lower\n")
    assert ": 0 training steps" in cgpi("evaluate", "study", "--methods", "more:lowest,<b>=50% share=0.5")
    scores = Study("study").scores.set_index("method")
    assert scores.loc["lowest", "score"].tolist() == scores.loc["GPI-S", "score"].tolist()
    assert scores.loc["specialist", "score"].tolist() == before.query("method == 'specialist'")["score"].tolist()
    assert "lowest" in cgpi("render", "study", "--methods", "lowest,random", "--steps", "2")

    Path("lab/mine.py").rename("moved.py")
    assert "needs the module lab.mine" in cgpi("render", "study", status=2)
    assert "--network MODULE:NAME" in cgpi("render", "study", "--env", "moved:ENV", status=2)
    assert "GIF" in cgpi("render", "study", "--env", "moved:ENV", "--network", "moved:Net", "--steps", "2")


def test_the_worked_example_finds_the_package_whose_name_it_has():
    assert "fruit-tree-v0: 8 configurations from Optuna" in run("--dry-run", script=ROOT / "sweeps/mo_gymnasium.py")


@pytest.mark.parametrize(
    "place",
    [
        *({"at": at, "settings": {"path": "made"}} for at in ("pathlib:Path", "os:mkdir", " os:mkdir ", "toys:Path")),
        {"at": "CartPole-v1", "settings": {"features": "os:getpid"}},
        {"at": "CartPole-v1", "axes": {"features": "os:getpid"}},
    ],
)
def test_a_studys_names_do_not_lead_to_installed_functions(place):
    with pytest.raises(UsageError, match="not your own code"):
        CodeRefs(envs={"Walk": place}).environment("Walk", {}, None)
    assert not Path("made").exists()

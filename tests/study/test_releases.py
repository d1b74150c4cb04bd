"""What release 980405d stored opens whole, and this code gives that release's results."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from inline import run_inline
from released import BUILT_IN, USERS, Bilinear, results_on
from scripts import cgpi
from toys import Walk

import cgpi_ray
from cgpi_ray import Study, UsageError
from cgpi_ray.cli.main import main


def stored(name):
    shutil.copytree(Path(__file__).parents[1] / "data" / name, "study")
    return Study("study")


@pytest.mark.parametrize(
    ("env", "settings", "weights", "returns"),
    [
        (
            "scavenger-3",
            {"steps": 12_000, "sources": "signed-one-hot", "constraint": 1},
            "c4788109cf8afbfe",
            [1.5] * 7 + [0.5],
        ),
        (
            "reacher",
            {"steps": 1500},
            "cd4f5a811212d2bb",
            [28.511464, 77.715564, *[28.511464] * 3, 77.715564, 31.746599, 0.888892],
        ),
        ("deep-sea-treasure-v0", {"steps": 1500}, "98228e8666ffc40d", [5.566667] * 7 + [4.483333]),
    ],
)
def test_training_and_play_give_what_the_release_gave(env, settings, weights, returns):
    assert results_on(env, **settings) == (weights, returns)


def test_a_study_on_a_built_in_environment_opens_and_continues():
    study = stored("study-v1")
    scores, config = study.scores, study.scores["config"].iloc[-1]
    replayed = cgpi_ray.evaluate(study.agent(config=config), "scavenger-1", episodes=1)
    assert replayed["episode_return"].tolist() == scores[scores["config"] == config]["episode_return"].tolist()
    again = run_inline(**BUILT_IN)
    assert (again.work, again.plan, again.request.key) == ((0, 0), "", study.request)
    assert json.loads(Path("study/study.json").read_text())["version"] == 2
    pd.testing.assert_frame_equal(Study("study").scores, scores)
    longer = run_inline(**BUILT_IN | {"steps": 40})
    assert longer.work == (2 * 20, 2)
    assert longer.files["scores.csv"] == run_inline(**BUILT_IN | {"steps": 40}, out="fresh").files["scores.csv"]


def test_a_study_on_the_users_code_opens_and_its_training_is_kept_only_by_a_pin(monkeypatch):
    study = stored("study-v1-own-code")
    scores = study.scores
    replayed = cgpi_ray.evaluate(study.agent(), Walk, targets="1,-1", episodes=1)
    assert replayed["episode_return"].tolist() == scores["episode_return"].tolist()[:6]
    with monkeypatch.context() as edit:
        edit.setattr(Bilinear, "forward", lambda self, obs, z: None)
        with pytest.raises(UsageError, match="not the network Bilinear as it was"):
            study.agent()

    shutil.copytree("study", "pinned")
    unpinned = run_inline(**USERS)
    assert unpinned.work == (40, 2)
    assert unpinned.plan.count("its code, of which the study has no record") == 2
    pins = dict(line.rpartition("--pin ")[2].split("=") for line in unpinned.plan.splitlines())
    assert run_inline(**USERS, pin=pins, out="pinned").work == (0, 1), "only the user's method is played again"
    pd.testing.assert_frame_equal(Study("pinned").scores, scores)
    main(["compare", f"study@{study.request}", "study"])


@pytest.mark.usefixtures("own_ray", "ready_mlflow")
@pytest.mark.slow
def test_evaluating_a_study_on_the_users_code_plays_every_method_on_the_code_as_it_is(monkeypatch):
    scores = stored("study-v1-own-code").scores
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support"), prepend=":")
    assert ": 0 training steps in 0.0 core-seconds, 3 evaluations" in cgpi(
        "evaluate", "study", "--references=random", "--cpus=1"
    )
    pd.testing.assert_frame_equal(Study("study").scores.query("method != 'random'"), scores)

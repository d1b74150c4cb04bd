import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inline import PowerCut, run_inline, small_sweep
from ray import tune

from cgpi_ray import Study, UsageError
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.experiment.search.suggestions import Suggestions
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.space import Configuration, checked_space, grid, label
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.migrations import labelled_configuration

pytestmark = pytest.mark.usefixtures("few_resamples")

SPACE = {"lr": tune.loguniform(1e-4, 1e-1), "batch_size": tune.choice([2, 4]), "target_period": tune.randint(5, 50)}
FIELDS = {"samples": 5, "round_size": 2, "steps": 100, "seeds": 1, "targets": "cube:1"}


def test_tunes_spaces():
    assert checked_space({"hidden": tune.choice([64, 32])}) == {"hidden": [(32,), (64,)]}
    space = checked_space(SPACE | {"gamma": tune.quniform(0.5, 0.9, 0.1), "epsilon": tune.grid_search([0.2, 0.1])})
    assert {name: axis if isinstance(axis, list) else str(axis) for name, axis in space.items()} == {
        "lr": "1e-4 to 0.1 (log)",
        "target_period": "5 to 49",
        "batch_size": [2, 4],
        "epsilon": [0.1, 0.2],
        "gamma": "0.5 to 0.9 by 0.1",
    }


def values_in(text, space):
    return labelled_configuration(text, space).values


SETTINGS = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.text()
)


@given(st.lists(SETTINGS, min_size=1, max_size=3), st.lists(SETTINGS, min_size=1, max_size=3))
def test_a_configuration_comes_back_from_json_and_from_a_label_of_format_1(first, second):
    space = checked_space({"network.a": first, "network.b": second})
    for values in grid(space):
        assert values_in(label(values), space) == values
        assert Configuration.of(json.loads(json.dumps(values))).label == label(values)


def test_labels_of_format_1_resolve_and_foreign_ones_are_refused():
    space = checked_space({"network.a": ["FALSE", "null", False, (5, 5)]})
    stored = {"FALSE": "FALSE", "null": "null", "False": False, "5x5": (5, 5)}
    assert {text: values_in(f"network.a={text}", space)["network.a"] for text in stored} == stored
    assert label({"network.a": "FALSE"}) == "network.a='FALSE'"
    for config in ("network.a=7", "lr=1"):
        with pytest.raises(UsageError, match="not in its search space"):
            values_in(config, space)


@pytest.mark.parametrize(
    ("form", "arguments"),
    [
        *((tune.qrandint, each) for each in [(1, 128, 32), (32, 130, 32), (-50, 50, 20), (2, 6, 1), (1, 40, 32)]),
        *((tune.qlograndint, each) for each in [(1, 128, 32), (32, 150, 32), (3, 20, 5), (1, 5, 1)]),
        *((tune.quniform, each) for each in [(-0.3, 0.3, 0.1), (0, 1, 1 / 3), (0, 0.7 * 3, 0.7), (1, 4, 1)]),
        *((tune.qloguniform, each) for each in [(1e-4, 5e-4, 1e-4), (0.5, 2, 0.25)]),
        (tune.randint, (2, 6)),
        (tune.lograndint, (1, 5)),
    ],
)
def test_a_search_reaches_exactly_the_values_that_tune_samples(form, arguments, request_of_one_round):
    domain, request = form(*arguments), request_of_one_round
    arm = Arm(**request.arms[0].model_dump() | {"space": checked_space({"network.a": domain})})
    suggestions = Suggestions(Folder("study"), request, arm)
    first = suggestions.round(0, {})
    assert suggestions.round(1, {each.label: 1.0 for each in first}) == []
    expected = sorted(set(domain.sample(size=2000, random_state=0)))
    assert sorted(config.values["network.a"] for config in first) == pytest.approx(expected, 1e-11, 0)


@pytest.fixture(name="request_of_one_round")
def _request_of_one_round(monkeypatch):
    monkeypatch.setattr("cgpi_ray.experiment.search.suggestions._TRIES_EACH", 10)
    return LaunchConfig.checked(vars(small_sweep(SPACE, round_size=8)), "custom").request


def test_a_stored_search_off_tunes_grid_opens_and_is_not_reused():
    def sizes(study):
        return {int(config.rpartition("=")[2]) for config in study.ranking["config"]}

    as_stored = {"low": 1, "high": 16, "log": False, "whole": True, "step": 4}  # qrandint(1, 16, 4) in format 1
    old = run_inline({"batch_size": as_stored}, **FIELDS | {"samples": 4})
    (search,) = Path("study/searches").iterdir()
    before = json.loads(search.read_text())
    run_inline({"batch_size": tune.qrandint(1, 16, 4)}, **FIELDS | {"samples": 4})
    assert sizes(Study("study")) == {4, 8, 12, 16}
    assert sizes(Study("study", old.request.key)) == {1, 5, 9, 13}
    assert Study("study", old.request.key).agent().hyperparameters.batch_size % 4 == 1
    assert json.loads(search.read_text()) == before


def test_a_range_that_was_already_on_tunes_grid_keeps_its_key():
    (axis,) = checked_space({"batch_size": tune.qrandint(32, 130, 32)}).values()
    assert axis.model_dump() == {"low": 32, "high": 130, "log": False, "whole": True, "step": 32}
    assert str(axis) == "32 to 128 by 32"


def test_suggestions_approach_a_known_optimum_and_stay_in_their_ranges():
    space = SPACE | {"gamma": tune.quniform(0.5, 0.9, 0.1)}
    request = LaunchConfig.checked(vars(small_sweep(space)), "custom").request
    (arm,), scores, values = request.arms, {}, []
    suggestions = Suggestions(Folder("study"), request, arm)
    for index in range(12):
        configs = suggestions.round(index, scores)
        scores |= {each.label: -abs(math.log10(each.values["lr"] / 1e-3)) for each in configs}
        values += [each.values for each in configs]
    assert len(values) == 48
    assert {each["gamma"] for each in values} <= {0.5, 0.6, 0.7, 0.8, 0.9}
    assert all(5 <= each["target_period"] < 50 and 1e-4 <= each["lr"] <= 0.1 for each in values)
    # A log-uniform draw is 0.83 decades away on average, with a standard error of 0.11 over 24.
    assert sum(list(scores.values())[24:]) / 24 > -0.5


def test_the_result_ignores_order_and_interruptions_and_a_longer_search_extends_a_shorter_one():
    straight, count = run_inline(SPACE, **FIELDS, out="straight"), iter(range(100))
    assert len(straight.results.ranking) == 5
    assert straight.work[0] == (5 * 2 + 1) * 100

    def cut(item, result):
        if next(count) == 5:
            raise PowerCut
        return result

    with pytest.raises(PowerCut):
        run_inline(SPACE, **FIELDS, order_seed=1, alter=cut)
    resumed = run_inline(SPACE, **FIELDS, order_seed=2)
    assert resumed.work[0] == 6 * 100
    for name in ("scores.csv", "ranking.csv"):
        assert resumed.files[name] == straight.files[name]
    longer = run_inline(SPACE, **FIELDS | {"samples": 8})
    assert set(straight.results.ranking["config"]) < set(longer.results.ranking["config"])
    assert f"lr={format_value(Study('study').agent().hyperparameters.lr)} " in longer.winner


def test_stored_suggestions_outlast_optuna(monkeypatch):
    run_inline(SPACE, **FIELDS)
    monkeypatch.delattr(Suggestions, "_ask")
    assert run_inline(SPACE, **FIELDS).work == (0, 0)


def test_a_small_grid_is_exhausted_once_and_divergence_is_ranked_last():
    done = run_inline({"lr": [1e-3, 1e-2, 1e30]}, search="optuna", **FIELDS)
    assert done.results.ranking["failure"].str.contains("diverged").tolist() == [False, False, True]


def test_a_constraint_range_forks_from_one_plain_half():
    done = run_inline({"constraint": tune.loguniform(0.1, 5)}, **FIELDS | {"samples": 3})
    assert done.work[0] == 2 * (50 + 3 * 50) + (50 + 2 * 50)
    assert done.results.finalists[0].config.endswith("constraint=0")


@pytest.mark.parametrize(
    ("space", "fields", "message"),
    [
        (SPACE, {"search": "grid"}, "use --search optuna"),
        ({"lr": tune.randn()}, {}, "use tune.choice"),
        ({"lr": tune.sample_from(lambda _: 1)}, {}, "use tune.choice"),
        ({"gamma": tune.uniform(0.5, 2)}, {}, "bad value 2.0 for gamma"),
        ({"batch_size": tune.uniform(1, 8)}, {}, "batch_size.*tune.randint"),
        ({"batch_size": tune.qrandint(1, 20, 32)}, {}, "no multiple of 32 between 1 and 20"),
        ({"batch_size": tune.qrandint(1, 20, 2.5)}, {}, "positive whole number"),
        ({"batch_size": tune.qrandint(1, 20, 0)}, {}, "positive whole number"),
        ({"env.pay": tune.uniform(1, 2)}, {}, "takes a list"),
    ],
)
def test_mistakes(space, fields, message):
    with pytest.raises(UsageError, match=message):
        run_inline(space, **fields)

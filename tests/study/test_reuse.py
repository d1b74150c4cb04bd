"""Stored work is reused when, and only when, all that made it is the same."""

import json
import pkgutil
import random
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from inline import PowerCut, run_inline
from project import NUMBERS, OF_THE_METHOD
from scripts import mlflow_runs
from toy_networks import NO_HIDDEN, Net
from toys import Walk

from cgpi_ray import Env, Study, SweepError, UsageError, load_agent
from cgpi_ray.cli.main import main
from cgpi_ray.experiment.launch import inspector

pytestmark = pytest.mark.usefixtures("few_resamples")

TINY = {"space": {}, "steps": 110, "seeds": 1, "episodes": 1, "targets": "1,1"}
NOTHING, THE_METHOD, ALL = (0, 0), (0, 1), (110, 2)


def run(project, **fields):
    script = project.load()
    return run_inline(**TINY | {"env": script.ENV, "methods": [script.mine]} | fields)


def test_after_any_edits_the_reused_study_equals_a_fresh_one(project):
    rng, tables = random.Random(0), ("scores.csv", "curves.csv")
    numbers, earlier = dict.fromkeys(NUMBERS, 1.0), []
    run(project)
    for step, name in enumerate(rng.sample(NUMBERS, len(NUMBERS))):
        earlier.append(dict(numbers))
        for each in (name, *rng.sample(NUMBERS, 2 * (rng.random() < 0.2))):
            numbers[each] = rng.choice([number for number in (1.0, 2.0, 3.0) if number != numbers[each]])
            project.set(each, numbers[each])
        project.append(rng.choice(["script.py", "helper.py", "plugin.py"]), f"\n# edit {step}\n")
        reused, fresh = run(project), run(project, out=f"fresh-{step}")
        assert [reused.files[table] for table in tables] == [fresh.files[table] for table in tables], name
        if all(numbers[each] == earlier[-1][each] for each in NUMBERS if each not in OF_THE_METHOD):
            assert reused.work == THE_METHOD

    for name, number in rng.choice(earlier).items():
        project.set(name, number)
    assert run(project).work == NOTHING, "undoing the edits finds the work that was done then"


def test_a_comment_another_seed_and_a_new_method_retrain_nothing(project):
    run(project)
    project.append("script.py", "# a comment\ndef another(values):\n    return values.lower\n")
    script = project.load()
    done = run_inline(**TINY | {"seeds": 2}, env=script.ENV, methods=[script.mine, script.another])
    assert (done.work, done.plan) == ((110, 1 + 3), "")


@pytest.mark.parametrize(
    ("name", "work", "words"),
    [
        ("dataclass_argument", ALL, "env Long, in the argument config, what it returns in a trained agent's episode."),
        ("classmethod", ALL, "in Rules.of_class, what"),
        ("data/late.txt", ALL, "in the file data/late.txt, what"),
        ("method_helper", THE_METHOD, "method mine, in weight, what it computes on fixed inputs. It is played again"),
        ("data/method.txt", THE_METHOD, "method mine, in the file data/method.txt"),
    ],
)
def test_the_plan_says_what_changed_and_what_is_redone(project, name, work, words):
    run(project)
    project.set(name, 2.0)
    done = run(project)
    assert done.work == work
    assert words in done.plan
    assert "--pin" not in done.plan


def refactor(project):
    Path("helper.py").write_text("def value():\n    one = 1.0\n    return one\n")
    Path("opinions.py").write_text("def weight():\n    return 2.0 / 2\n")


def cut(item, result):
    raise PowerCut


def identity_of(name):
    (path,) = (path for path in Path("study/identities").iterdir() if json.loads(path.read_text())["name"] == name)
    return path.stem


def test_a_refactoring_is_pinned_once_and_later_edits_still_count(project):
    first = run(project)
    pins = {name: identity_of(name) for name in ("Long", "mine")}
    refactor(project)
    with pytest.raises(PowerCut):
        run(project, alter=cut)
    unpinned = run(project)
    assert unpinned.work == ALL
    assert all(f"keep the stored work with --pin {name}={key}" in unpinned.plan for name, key in pins.items())

    pinned = run(project, pin=pins)
    assert (pinned.work, pinned.files) == (NOTHING, first.files)
    assert "Pinned: env Long keeps its stored work, though it has changed in value." in pinned.plan
    assert run(project).files == first.files
    project.set("classmethod", 2.0)
    with pytest.raises(UsageError, match=r"pinned to the stored identity .* differs from it in what it returns"):
        run(project, pin=pins)
    with pytest.raises(UsageError, match="unknown name to pin 'Lung'; did you mean 'Long'"):
        run(project, pin={"Lung": "1"})


def test_evaluate_and_compare_refuse_an_edit_that_random_play_does_not_show(project, monkeypatch, capsys):
    def refusal(*words):
        project.forget()
        with pytest.raises(SystemExit, match="2"):
            main(words)
        return capsys.readouterr().err

    orders, again = [], ("--episodes=2", "--env=script:ENV")
    monkeypatch.setattr("cgpi_ray.cli.commands.evaluate.drive", lambda order, dry_run: orders.append(order))
    first, flag = run(project), f"Long={identity_of('Long')}"
    refactor(project)
    assert f"trained, in value; if it does the same, add --pin {flag}" in refusal("evaluate", "study", *again)
    main(["evaluate", "study", *again, "--pin", flag])
    assert orders[0].request.arms == first.request.arms

    for name in ("data/late.txt", "classmethod"):
        run(project, out="before")
        project.set(name, 2.0)
        run(project, out="after")
        assert "was edited between them" in refusal("compare", "before", "after")
        assert "in a trained agent's episode" in refusal("evaluate", "before", *again)


def test_a_name_pins_code_whose_hash_never_settles(monkeypatch):
    for started, work in ((1, (110, 1)), (2, NOTHING)):
        monkeypatch.setattr(Walk, "started", started, raising=False)
        assert run_inline(**TINY, pin={"Walk": "first version"}).work == work


@pytest.mark.usefixtures("ready_mlflow")
def test_a_pinned_network_loads_the_stored_agents(monkeypatch):
    fields = TINY | {"space": NO_HIDDEN, "network": Net, "steps": 40}
    run_inline(**fields)
    monkeypatch.setattr(Net, "remark", "refactored", raising=False)
    with pytest.raises(UsageError, match=f"--pin network={identity_of('network')}"):
        Study("study").agent()
    assert run_inline(**fields, pin={"network": identity_of("network")}).work == NOTHING
    assert isinstance(Study("study").agent().module, Net)

    main(["sync", "study"])
    (seed,) = (each.info.run_id for each in mlflow_runs()[1] if each.info.run_name == "seed=0")
    with pytest.raises(UsageError, match="add pin=True"):
        load_agent(seed, Net)
    assert isinstance(load_agent(seed, Net, pin=True).module, Net)


def test_two_methods_may_be_pinned_by_the_same_name():
    methods = {"up": lambda values: values.q, "down": lambda values: -values.q}
    first, again = (run_inline(**TINY, methods=methods, pin=dict.fromkeys(methods, "v1")) for _ in range(2))
    assert (len(set(first.request.method_code.values())), again.work) == (2, NOTHING)


class Unseen(Walk):
    """It pays, in the corner that only a trained agent reaches, what nothing in Python shows."""

    def step(self, action):
        obs, phi, *rest = super().step(action)
        self.streak = self.streak + 1 if self.steps > 1 and action == self.last else 0
        self.last = action
        return obs, phi * (np.pi / np.e if self.streak > 8 else 1) / 2, *rest


def test_a_trained_agents_episode_shows_what_no_hash_and_no_random_play_can(monkeypatch):
    fields = TINY | {"env": Unseen, "steps": 600}
    first = run_inline(**fields)
    with monkeypatch.context() as upgrade:
        upgrade.setattr(np, "pi", 3.0)
        edited = run_inline(**fields)
        assert "in what it returns in a trained agent's episode" in edited.plan
        assert edited.files["scores.csv"] == run_inline(**fields, out="fresh").files["scores.csv"]
    assert edited.files["scores.csv"] != first.files["scores.csv"]
    assert run_inline(**fields).work == NOTHING


class Filing(Walk):
    def __init__(self, model=None):
        self.cache = Path("cache.npy")
        if not self.cache.exists():
            np.save(self.cache, 1.0)
        self.pay = float(np.load(self.cache))

    def reset(self, *, seed=None, options=None):
        if seed >= 2**20:
            with Path("episodes.log").open("a") as log:
                print(seed, file=log)
        return super().reset(seed=seed)


def test_files_that_the_code_writes_are_no_input():
    Path("episodes.log").touch()
    assert [run_inline(**TINY, env=Filing).work for _ in range(2)] == [(110, 1), NOTHING]


@pytest.mark.parametrize("fields", [{"files": ["assets"]}, {"env": Env(Filing, model="assets/arm.xml")}])
def test_a_file_that_is_listed_or_named_counts_though_python_never_opens_it(fields):
    Path("assets").mkdir()
    for text, work in (("<a/>", (110, 1)), ("<a/>", NOTHING), ("<b/>", (110, 1))):
        Path("assets/arm.xml").write_text(text)
        assert run_inline(**TINY, **fields).work == work


class Mapping(Walk):
    """It maps a table, which NumPy opens for writing too, and hears from a program through a file."""

    def __init__(self, exchange=None):
        np.memmap("tab" + "le")
        self.exchange = Path(exchange or Path(tempfile.mkdtemp(dir="."), "state"))

    def reset(self, *, seed=None, options=None):
        if seed >= 2**20:
            subprocess.run(["sh", "-c", f"echo {seed} > {self.exchange}"], check=True)
            self.exchange.read_text()
        return super().reset(seed=seed)


def test_a_mapped_file_is_input_and_a_working_file_is_not():
    for text, work in (("1", (110, 1)), ("1", NOTHING), ("2", (110, 1))):
        Path("table").write_text(text)
        assert run_inline(**TINY, env=Mapping).work == work

    fields = TINY | {"env": Env(Mapping, exchange="state")}
    with pytest.raises(SweepError, match=r"state is not what it was.*pin Mapping exchange=state by a name"):
        run_inline(**fields)
    assert [run_inline(**fields, pin={"Mapping exchange=state": "v1"}).work for _ in range(2)] == [(110, 1), NOTHING]


class Configured(Walk):
    """Its part is chosen by name, it reads in a thread, and it would start a program."""

    program = "simulator.py"

    def __init__(self, target):
        self.part = pkgutil.resolve_name(target)()
        with ThreadPoolExecutor() as pool:
            pool.submit(lambda: Path("threa" + "ded").read_text()).result()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("simulator.py", "SPEED = 2", "the file simulator.py"),
        ("threaded", "2", "the file threaded"),
        (None, 2, "Part.size"),
    ],
)
def test_what_is_found_by_name_or_read_aside_counts(file, text, cause, monkeypatch):
    for name in ("simulator.py", "threaded"):
        Path(name).write_text("SPEED = 1")
    fields = TINY | {"env": Env(Configured, target=f"{__name__}:Part")}
    run_inline(**fields)
    if file:
        Path(file).write_text(text)
    else:
        monkeypatch.setattr(Part, "size", text)
    assert f", in {cause}. Its agents are trained again" in run_inline(**fields).plan


class Part:
    size = 1


def test_a_file_that_changes_during_a_sweep_stops_it(project):
    def edit(item, result):
        project.set("data/late.txt", 2.0)
        return result

    with pytest.raises(SweepError, match=r"data/late\.txt is not what it was when the sweep began"):
        run(project, alter=edit)
    assert run(project).files["scores.csv"] == run(project, out="fresh").files["scores.csv"]


def test_an_edit_of_cgpi_ray_itself_starts_new_runs(monkeypatch):
    fields = TINY | {"env": "scavenger-2"}
    run_inline(**fields)
    with monkeypatch.context() as edit:
        edit.setattr(inspector, "library_digest", lambda: "edited")
        edited = run_inline(**fields | {"seeds": 2})
    assert edited.work == (220, 2)
    assert "in cgpi_ray's own code" in edited.plan
    assert run_inline(**fields).work == NOTHING


def test_work_whose_record_is_lost_is_not_reused_unless_pinned(project):
    run(project)
    key = identity_of("Long")
    Path(f"study/identities/{key}.json").unlink()
    again = run(project)
    assert again.work == ALL
    assert "of which the study has no record" in again.plan
    assert f"--pin Long={key}" in again.plan

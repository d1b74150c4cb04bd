"""The hash of users' code: what changes it, and what does not."""

import ast
import importlib
import linecache
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from project import FILES, NUMBERS, OF_THE_METHOD, SEEN_ONLY_WHEN_RUN

from cgpi_ray import UsageError
from cgpi_ray.envs.factory import EnvFactory
from cgpi_ray.usercode.identity.content import content_of
from cgpi_ray.usercode.identity.reach import identify
from cgpi_ray.usercode.identity.running import running_users_code
from cgpi_ray.usercode.library import RELEASED, library_digest


def key(code):
    return identify({"its code": code}).key


def keys(project):
    script = project.load()
    return identify(EnvFactory(script.ENV).code).key, key(script.mine)


@pytest.mark.parametrize("name", [name for name in NUMBERS if name not in SEEN_ONLY_WHEN_RUN])
def test_an_edit_changes_the_identity_of_what_reaches_it_and_of_nothing_else(project, name):
    env, method = keys(project)
    project.set(name, 2.0)
    edited_env, edited_method = keys(project)
    assert (edited_env != env, edited_method != method) == (name not in OF_THE_METHOD, name in OF_THE_METHOD)


def test_remarks_layout_and_unrelated_code_change_nothing(project):
    before = keys(project)
    for name in filter(lambda name: name.endswith(".py"), FILES):
        tree = ast.parse(Path(name).read_text())
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                node.body.insert(0, ast.Expr(ast.Constant("Says what it is.")))
                node.returns = ast.Name("float")
        Path(name).write_text(f"# a comment\n\n{ast.unparse(tree)}\n")
    project.append("script.py", "SEEDS = 8\ndef another(values):\n    return values.lower\n")
    project.append("lab/rewards.py", "def unused():\n    return 5\n")
    assert keys(project) == before


def test_the_hash_is_the_same_in_every_process_place_and_version_of_python(project):
    """These two were measured with Python 3.11, 3.12 and 3.13."""
    program = """
import script
from cgpi_ray.envs.factory import EnvFactory
from cgpi_ray.usercode.identity.reach import identify
print(identify(EnvFactory(script.ENV).code).key, identify({"its code": script.mine}).key)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert tuple(printed.decode().split()) == keys(project) == ("9b338c360d3304a6", "f7a9ca7cd79a2495")


def cell(source, namespace):
    """Runs code as a notebook does: from no file, with its lines in the cache."""
    name = f"<cell {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace


def test_a_notebooks_cells_count_by_their_syntax():
    notebook = cell("def mine(values):\n    return SHARE * values.q", cell("SHARE = 2", {"__name__": "__main__"}))
    first = key(notebook["mine"])
    assert key(cell("\n# again\ndef mine(values): return SHARE*values.q", notebook)["mine"]) == first
    assert key(cell("SHARE = 3", notebook)["mine"]) != first
    assert key(cell("SHARE = 2\ndef mine(values): return SHARE / values.q", notebook)["mine"]) != first


def test_code_without_a_source_counts_by_its_instructions():
    first, moved, edited = (eval(source, {}) for source in ("lambda x: x + 1", "\n(lambda x: x+1)", "lambda x: x + 2"))
    assert key(first) == key(moved) != key(edited)


def test_lambdas_on_one_line_are_told_apart():
    up, down, nested = (lambda x: x + 1), (lambda x: x - 1), (lambda: lambda x: x + 1)
    assert len({key(up), key(down), key(nested)}) == 3
    assert key(nested()) == key(up)


def test_a_lookup_by_a_computed_name_makes_the_whole_module_count():
    notebook = cell("def mine(values):\n    return globals()['SH' + 'ARE']\nSHARE = 1", {"__name__": "__main__"})
    assert key(notebook["mine"]) != key(cell("SHARE = 2", notebook)["mine"])


def test_code_counts_as_it_was_loaded(project):
    script = project.load()
    before = key(script.Rules)
    project.set("classmethod", 2.0)
    assert key(script.Rules) == before
    assert key(importlib.reload(script).Rules) != before


def test_a_module_that_was_edited_before_it_could_be_read_is_refused(project):
    script = project.load()
    project.set("second_call", 2.0)
    with pytest.raises(UsageError, match=r"rewards\.py was edited after it was imported"):
        key(script.Long)


def test_a_value_that_cannot_be_read_counts_by_its_whole_module(project):
    def simulator(gain):
        Path("helper.py").write_text(f"from ctypes import *\nGAIN = pointer(c_int({gain}))\nvalue = lambda: GAIN[0]")
        return keys(project)

    assert simulator(1) == simulator(1) != simulator(2)


def test_an_installed_package_counts_by_its_files(tmp_path, monkeypatch):
    def uses_it():
        import a_simulator

        return a_simulator

    package = tmp_path / "site-packages/a_simulator"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("raise ImportError('it need not be imported')")
    monkeypatch.syspath_prepend(package.parent)
    before = key(uses_it)
    (package / "map.json").write_text("[]")
    assert key(uses_it) != before


def test_what_code_does_to_its_own_variables_is_no_edit():
    notebook = cell("CALLS = []\ndef mine():\n    CALLS.append(1)", {"__name__": "__main__"})
    with running_users_code():
        first = key(notebook["mine"])
        notebook["mine"]()
    assert key(notebook["mine"]) == first
    notebook["CALLS"].append("by hand")
    assert key(notebook["mine"]) != first


def model(default):
    return pydantic.create_model("Model", size=(int, default), __module__=__name__)


def ring(value):
    node = first = {"value": value}
    for _ in range(5000):
        node = {"next": node}
    first["next"] = node
    return first


def linear(weight):
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(layer.weight, weight)
    return layer


@pytest.mark.parametrize(
    "make",
    [
        lambda x: np.pad([x], 5000),
        lambda x: np.array([None, [x]], object),
        lambda x: torch.tensor([x], dtype=torch.bfloat16),
        linear,
        lambda x: pd.DataFrame({"name": ["a"], "size": [x]}),
        lambda x: np.random.default_rng(x).random,
        lambda x: {("a", x), "b", None},
        lambda x: torch.no_grad()(lambda: x),
        lambda x: np.vectorize(lambda: x),
        lambda x: [threading.Lock(), x],
        model,
        lambda x: model(0)(size=x),
        ring,
    ],
)
def test_values_count_by_their_content(make):
    assert key(make(1)) == key(make(1)) != key(make(2))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.binary(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=6,
)


@given(VALUES, VALUES)
def test_plain_data_have_the_same_hash_exactly_when_they_are_written_alike(first, second):
    assert (content_of(first).digest == content_of(second).digest) == (repr(first) == repr(second))
    assert content_of([first, second]).digest != content_of([[first], second]).digest


def test_the_released_hash_is_that_of_this_code():
    """If tests/study/test_releases.py passes, this code gives every release's results: write its hash into RELEASED."""
    assert library_digest() == RELEASED


def test_a_package_installed_into_a_folder_of_its_own_counts_as_installed_and_its_neighbours_do_not():
    for name in ("theirs/__init__.py", "theirs_too.py", "theirs_mine.py", "theirs-1.dist-info/RECORD"):
        Path("apart", name).parent.mkdir(parents=True, exist_ok=True)
        Path("apart", name).touch()
    Path("apart/theirs-1.dist-info/RECORD").write_text("../../bin/x,,\ntheirs/__init__.py,,\ntheirs_too.py,,\n")
    program = """
from cgpi_ray.usercode.lookup import is_users, load
print([is_users(load(name, name).__name__) for name in ("theirs", "theirs_too", "theirs_mine")])
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": "apart"})
    assert printed.decode().strip() == "[False, False, True]"

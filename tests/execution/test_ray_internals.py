"""Ray's private names stay in one file, which costs a sweep little to import."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cgpi_ray
from cgpi_ray.execution.overrides import override_attribute, override_environ

PACKAGE = Path(cgpi_ray.__file__).parent
PRIVATE = re.compile(r"\bray(\.\w+)*\._[a-zA-Z]\w*")


def private_ray_names(source):
    """Those in imports, in strings, and in attributes of anything imported."""
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    names = [source]
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            if root in imported:
                names.append(f"{imported[root]}.{rest}")
    return {match[0] for name in [*names, *imported.values()] for match in PRIVATE.finditer(name)}


@pytest.mark.parametrize(
    "source",
    [
        "import ray._private.state",
        "from ray import _common",
        "from ray.autoscaler._private.util import prepare_config",
        "from ray.experimental import internal_kv as kv; kv._internal_kv_get(b'')",
        "import_module('ray._raylet')",
    ],
)
def test_the_check_sees_a_private_name(source):
    assert private_ray_names(source)


def test_only_one_file_names_rays_private_parts():
    sources = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}
    users = [name for name, source in sources.items() if re.search(r"\bray\b", source) and private_ray_names(source)]
    assert users == ["execution/cluster/ray_internals.py"]


def test_the_package_does_not_use_mock():
    assert not [path for path in PACKAGE.rglob("*.py") if re.search(r"(from|import) unittest", path.read_text())]


def test_ray_and_its_autoscaler_are_loaded_only_when_needed():
    program = """
import sys, cgpi_ray.cluster.node
assert "ray" not in sys.modules
import cgpi_ray.execution.cluster.ray_internals
assert "ray.autoscaler._private.command_runner" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_overrides_are_undone_after_an_error(monkeypatch):
    class Owner:
        value = 1

    monkeypatch.setenv("CGPI_TEST_OLD", "old")
    before = dict(os.environ)
    with (
        pytest.raises(KeyboardInterrupt),
        override_environ({"CGPI_TEST_OLD": "a", "CGPI_TEST_NEW": "b"}),
        override_attribute(Owner, "value", 2),
    ):
        assert (os.environ["CGPI_TEST_OLD"], os.environ["CGPI_TEST_NEW"], Owner.value) == ("a", "b", 2)
        os.environ["CGPI_TEST_INNER"] = "c"
        raise KeyboardInterrupt
    assert (dict(os.environ), Owner.value) == (before, 1)

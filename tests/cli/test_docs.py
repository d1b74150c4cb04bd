import dataclasses
import re
import runpy
from pathlib import Path

import pytest
from guides import example
from inline import run_inline
from scripts import ROOT

from cgpi_ray.report.page import request_report

pytestmark = pytest.mark.usefixtures("few_resamples")

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_references_examples_run(capsys):
    exec(example("python.md"), {})
    assert "CGPI-T" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("../README.md", "<td>midpoint</td>"),
        ("environments.md", "On Market"),
        ("algorithms.md", "n-step"),
        ("methods.md", "cautious trust=0.75 over CGPI-T"),
        ("networks.md", "network.width=128"),
        ("search.md", "from Optuna, 4 at a time"),
        ("references.md", "<td>specialist</td>"),
    ],
)
def test_a_guides_code_runs_through_to_its_report(page, words):
    Path("guide.py").write_text(example(page))
    sweep = runpy.run_path("guide.py")["sweep"]
    fields = {field.name: getattr(sweep, field.name) for field in dataclasses.fields(sweep)}
    small = {"steps": 60, "seeds": 1, "tuning_seeds": 1, "episodes": 2, "samples": 5, "targets": "cube:2"}
    done = run_inline(**fields | small | {"space": {"hidden": None, **sweep.space}})
    assert words in request_report(done.request, done.results)["report.html"].decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            ]

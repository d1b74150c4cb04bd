import csv
import html.parser
import io
import re
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from inline import run_inline
from legible import assert_legible
from markdown_it import MarkdownIt
from scripts import ROOT
from synthetic import synthetic_results

from cgpi_ray.report.figures.style import Drawing, figure_style
from cgpi_ray.report.headline import finding
from cgpi_ray.report.page import contents, request_report
from cgpi_ray.report.sections import Section
from cgpi_ray.report.tables import table_files

AWKWARD = ["<script>alert(1)</script>", "=1+1", "100% a_b & $x$", "@é|ü*", "[a](b)\\{x}^~#"]
FIGURES = [
    "aggregates",
    "profiles",
    "gains",
    "bounding",
    "transfer-over-training",
    "learning-curves",
    "ranking",
    "effects",
    "source-against-transfer",
]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(("configs", "d"), [(2, 2), (54, 4), (2, 10)])
def test_no_label_is_cut_off_or_overlaps(configs, d):
    request, results = synthetic_results(configs, d, seeds=4, episodes=1)
    with figure_style():
        drawings = [item for _, item in contents(results, request) if isinstance(item, Drawing)]
        assert [drawing.name for drawing in drawings] == FIGURES
        for drawing in drawings:
            assert_legible(drawing)


def test_the_page_is_self_contained_and_names_stay_text():
    request, results = synthetic_results(2, 2, seeds=3, episodes=1, name=" ".join(AWKWARD))
    files = request_report(request, results)
    page = Page(files["report.html"].decode())
    assert "script" not in page.tags
    assert request.name in page.texts
    assert finding(results) in page.texts
    assert len(page.links) == len(FIGURES) + 1
    assert all(link.startswith("data:") for link in page.links)
    for name in FIGURES:
        assert files[f"figures/{name}.png"].startswith(b"\x89PNG")
        assert files[f"figures/{name}.pdf"].startswith(b"%PDF")
    assert {
        f"tables/{name}.{suffix}"
        for name in ("transfer", "aggregates", "differences", "ranking")
        for suffix in ("csv", "md", "tex")
    } <= set(files)


def test_names_stay_text_in_tables():
    files = table_files(Section("", "", pd.DataFrame({"method": AWKWARD, "IQM": "-0.50 [-1.00, 0.25]"}), []))
    rendered = Page(MarkdownIt("commonmark").enable("table").render(files["md"].decode()))
    assert set(AWKWARD) <= set(rendered.texts)
    assert rendered.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    cells = [row[0] for row in csv.reader(io.StringIO(files["csv"].decode()))]
    assert cells[1:] == [AWKWARD[0], "'=1+1", AWKWARD[2], "'@é|ü*", AWKWARD[4]]
    assert [row.split(" & $-$0.50 {[}$-$1.00")[0] for row in files["tex"].decode().splitlines()[5:10]] == [
        r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}",
        "=1+1",
        r"100\% a\_b \& \$x\$",
        r"@é\textbar{}ü{*}",
        r"{[}a](b)\textbackslash{}\{x\}\textasciicircum{}\textasciitilde{}\#",
    ]


@pytest.mark.parametrize(
    ("advantage", "seeds", "verdict"),
    [
        (3, 8, r"\. CGPI-\w+ is better than GPI-\w+, GPI-\w+ and GPI-\w+\.$"),
        (-3, 8, r"\. GPI-\w+ is better than CGPI-\w+, CGPI-\w+ and CGPI-\w+\.$"),
        (0, 3, r"neither is shown to be better\.$"),
        (3, 2, "too few seeds"),
    ],
)
def test_the_finding_follows_the_data(advantage, seeds, verdict):
    assert re.search(verdict, finding(synthetic_results(1, 2, seeds=seeds, episodes=1, advantage=advantage)[1]))


def test_the_analysis_scripts(monkeypatch):
    done = run_inline({})
    monkeypatch.setattr(sys, "argv", ["script", "study", "paper"])
    for script in ("figures", "tables"):
        runpy.run_path(ROOT / f"analysis/{script}.py")
    assert len(list(Path("paper").glob("*-figure-*.pdf"))) == 4
    iqm = done.results.summary.query("metric == 'iqm' and targets == 'harsh' and method == 'GPI-T'")["value"].item()
    for table in (tables := list(Path("paper").glob("*-harsh-*.md"))):
        assert f"| GPI-T | {iqm:.2f} [" in table.read_text()
    assert len(tables) == 2

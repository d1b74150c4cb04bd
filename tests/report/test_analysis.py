"""The committed data gives the figures that the docs state."""

import subprocess
import sys
from pathlib import Path

from scripts import ROOT


def output(script, *arguments):
    return subprocess.check_output([sys.executable, ROOT / "analysis" / script, *arguments], text=True)


def test_the_replication_page_holds_what_the_raw_returns_give():
    printed = output("replication.py", "figures")
    assert printed.count("so CGPI-blend is the best method") == 3
    assert "Under GPI-T and GPI-ST, constrained is better than plain." in printed
    rows = [line for line in printed.splitlines() if line.startswith("| ")]
    page = (ROOT / "docs/replication.md").read_text().replace("**", "").replace(", CGPI-ST |", " |")
    checked = [row for row in rows if row.count("|") == 5 and not row.startswith(("| CGPI-ST", "| CGPI-T's gain"))]
    *stated, _ = (row.replace("confirmed,", "confirmed").replace("undecided,", "undecided") for row in checked)
    assert len(stated) > 20
    assert [row for row in stated if row not in page] == []
    committed = (ROOT / "docs/images/replication").iterdir()
    assert {path.name for path in Path("figures").iterdir()} == {path.name for path in committed}


def test_halving_saves_fourfold_on_the_recorded_grid_and_picks_a_tied_configuration():
    table = {line.split()[0]: float(line.split()[1]) for line in output("halving.py").splitlines()[2:5]}
    assert table["saving"] >= 4
    assert table["tied"] == 1

"""A section's table as CSV, Markdown and LaTeX. Users' text stays text in each."""

import re

from cgpi_ray.report.sections import Section
from cgpi_ray.study.files import csv_bytes

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}


def table_files(section: Section) -> dict[str, bytes]:
    """By suffix."""
    rows = [list(section.table.columns), *section.table.to_numpy().tolist()]
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    return {"csv": csv_bytes(section.table), "md": _markdown(rows).encode(), "tex": _latex(rows).encode()}


def _markdown(rows: list[list[str]]) -> str:
    escaped = [[re.sub(r"[\\`*_|<>&~$]|(?<=\])\(", r"\\\g<0>", cell) for cell in row] for row in rows]
    escaped.insert(1, [":--", *["--:"] * (len(rows[0]) - 1)])
    return "".join(f"| {' | '.join(row)} |\n" for row in escaped)


def _latex(rows: list[list[str]]) -> str:
    escaped = (
        [re.sub(r"(?<![\w-])-(?=\d)", "$-$", cell.translate(str.maketrans(_LATEX))) for cell in row] for row in rows
    )
    head, *body = (" & ".join(row) + r" \\" for row in escaped)
    begin = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    return "\n".join(
        [
            r"% needs \usepackage{booktabs}",
            begin,
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    )

"""The look that all figures share."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

WIDTH = 10
"""Inches."""
_LEGEND_CHARACTERS = 150
INK, FAINT = "#222222", "#b0b0b0"

# Okabe and Ito's colour-blind-safe palette: cool for GPI, warm for constrained GPI. Markers repeat the policy set.
_METHODS = {
    "GPI-S": ("#56B4E9", "s", "-"),
    "GPI-T": ("#0072B2", "o", "-"),
    "GPI-ST": ("#009E73", "D", "-"),
    "CGPI-S": ("#E69F00", "s", "--"),
    "CGPI-T": ("#D55E00", "o", "-"),
    "CGPI-ST": ("#CC79A7", "D", (0, (2, 3))),  # it acts like CGPI-T, which must show through
    "CGPI-T-lower": ("#000000", "v", ":"),
    "CGPI-T-upper": ("#777777", "^", "-."),
    "CGPI-blend": ("#661100", "P", "-"),
    "policy": ("#117733", "X", "-"),
    "random": ("#999999", "x", (0, (1, 1))),
    "specialist": ("#000000", "*", (0, (6, 2))),
}
# For users' methods, from Paul Tol's muted palette, which is also colour-blind-safe.
_MORE_COLOURS, _MORE_MARKERS = ("#882255", "#332288", "#999933", "#44AA99", "#AA4499"), "PXph<>d"
_ALGORITHMS = list(
    zip(
        ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255"),
        "osD^vPX*",
        strict=True,
    )
)
LINES = ("-", "--", ":", "-.")

_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # a $ in a user's name is a dollar
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
    "savefig.dpi": 150,
}


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure

    def files(self) -> dict[str, bytes]:
        """By suffix. The same results give the same bytes."""
        png, pdf = io.BytesIO(), io.BytesIO()
        self.figure.savefig(png, format="png")
        self.figure.set_layout_engine("none")  # laid out once is enough
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return {"png": png.getvalue(), "pdf": pdf.getvalue()}


@contextmanager
def figure_style() -> Iterator[None]:
    """Figures are made and saved inside this, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(rows: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def look(method: str, among: Iterable[str] = ()) -> dict[str, Any]:
    """A user's method gets its look from its place `among` those drawn."""
    if method in _METHODS:
        return dict(zip(("color", "marker", "linestyle"), _METHODS[method], strict=True))
    place = [name for name in dict.fromkeys(among) if name not in _METHODS].index(method)
    colour, marker = (choices[place % len(choices)] for choices in (_MORE_COLOURS, _MORE_MARKERS))
    return {"color": colour, "marker": marker, "linestyle": "-"}


def algorithm_look(place: int) -> dict[str, Any]:
    """The look of the algorithm at that place in a legend."""
    turn, index = divmod(place, len(_ALGORITHMS))
    colour, marker = _ALGORITHMS[index]
    return {"color": colour, "marker": marker, "linestyle": LINES[turn % len(LINES)]}


def legend_below(figure: Figure, axes: Axes, columns: int = 8) -> None:
    handles, labels = axes.get_legend_handles_labels()
    fitting = max(1, _LEGEND_CHARACTERS // (max(map(len, labels), default=0) + 8))
    figure.legend(handles, labels, loc="outside lower center", ncols=min(columns, fitting))


def errors(table: pd.DataFrame, value: str = "value") -> np.ndarray:
    """Error bars (2, rows); none where there is no interval."""
    return np.nan_to_num(np.abs([table[value] - table["low"], table["high"] - table[value]]).astype(float))


def band(axes: Axes, x: pd.Series, table: pd.DataFrame, label: str, **style: Any) -> None:
    axes.plot(x, table["value"], label=label, **style)
    axes.fill_between(x, table["low"], table["high"], color=style["color"], alpha=0.1, linewidth=0)


def steps_axis(axes: Axes) -> None:
    axes.set_xlabel("training steps")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def wrapped(text: str, width: int, lines: int = 3) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=lines, placeholder="…"))

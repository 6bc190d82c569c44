"""What the pictures share: their look, safe labels, and their form in a page."""

import base64
import io
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#858c94"
MOST_POINTS, MOST_BARS = 400, 12
_LABEL_LENGTH = 24
# Text is left as text, so the browser draws it with whichever font has the script.
_PAGE_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "marginfit",
    "font.size": 10,
    "legend.fontsize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def printable(name: Any) -> str:
    """A name on one line, without the control characters that XML forbids."""
    hidden = ("Cc", "Cs", "Cn")
    return "".join(" " if unicodedata.category(c) in hidden else c for c in str(name))


def label_lines(ax: Axes, names: Iterable[Any]) -> None:
    """Name the lines of a chart from the top down. A pair reads "column → class"."""
    labels = [
        " → ".join(short(part, _LABEL_LENGTH * 2 // 3) for part in name[::-1])
        if isinstance(name, tuple)
        else short(name, _LABEL_LENGTH)
        for name in names
    ]
    ax.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False)
    ax.set_ylim(max(len(labels), 4) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=4)


def thinned(table: pd.DataFrame, by: Any, count: int = MOST_POINTS) -> pd.DataFrame:
    """Lines at evenly spaced ranks, so that the extremes are among them."""
    ranks = np.unique(np.linspace(0, len(table) - 1, min(count, len(table))).astype(np.intp))
    return table.iloc[np.argsort(np.asarray(by), kind="stable")[ranks]]


def legend(ax: Axes) -> None:
    """Above the axes, where it covers nothing."""
    spacing: dict[str, Any] = {"borderaxespad": 0.2, "handletextpad": 0.4, "columnspacing": 1.0}
    ax.legend(loc="lower right", bbox_to_anchor=(1.0, 1.0), ncols=2, frameon=False, **spacing)


def as_data_url(draw: Callable[[Axes], object]) -> str:
    """An SVG image. In an <img> it can run nothing and fetch nothing."""
    with style.context(["default", _PAGE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing|Matplotlib currently does not")
        figure, image = Figure(figsize=(4.6, 3.2), layout="constrained"), io.BytesIO()
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def short(name: Any, length: int) -> str:
    text = printable(name)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"

"""Pictures of a table model's terms. A function draws one, and returns the sentence under it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from marginfit.insight.drawing import BLUE, GREY, MOST_BARS, ORANGE, label_lines, legend, short
from marginfit.insight.words import number, quoted, when
from marginfit.runtime.arrays import EPSILON

_NAME_LENGTH, _TICKS, _TICK_LENGTH = 40, 5, 12
# The ends of a curve that hold this share of the rows are left out, if they would squeeze the rest.
_TAIL, _DENSITY_HEIGHT = 0.005, 0.2


def curve(term: str, lines: pd.DataFrame, unit: str, ax: Axes) -> str:
    """``lines`` are the term's in ``effects()``."""
    gap, (shown, cut) = lines[lines["value"].isna()], _bulk(lines)
    x = _positions(shown)
    if "lower" in shown:
        ax.fill_between(x, shown["lower"], shown["upper"], color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(x, shown["effect"], color=BLUE)
    _label(ax, term, x, unit)
    _density(ax, x, shown["density"].to_numpy())
    low, high = (shown.loc[each] for each in (shown["effect"].idxmin(), shown["effect"].idxmax()))
    sentence = (
        f"{quoted(term)} adds least at {cell(low['value'])} ({number(low['effect'])}), and most at "
        f"{cell(high['value'])} ({number(high['effect'])})."
    )
    for effect in gap["effect"]:
        sentence += f" A missing cell adds {number(effect)}."
    return sentence + when(cut, " The most extreme 1% of rows or fewer are not drawn.")


def smoothing(term: str, lines: pd.DataFrame, freedom: float | None, unit: str, ax: Axes) -> str:
    shown, _ = _bulk(lines)
    x, sizes = _positions(shown), 2.0 + 20.0 * shown["density"] / shown["density"].max()
    ax.scatter(x, shown["unsmoothed"], sizes, color=ORANGE, linewidths=0, label="before")
    ax.plot(x, shown["effect"], color=BLUE, label="after")
    _label(ax, term, x, unit)
    legend(ax)
    knots = lines["value"].count()
    if freedom is None:
        return f"{quoted(term)}, at {knots} knots."
    return f"{quoted(term)} has {knots} knots, and keeps {freedom:.1f} degrees of freedom."


def levels(term: str, lines: pd.DataFrame, unit: str, ax: Axes) -> str:
    shown = lines.nlargest(MOST_BARS, "density").sort_values("effect", ascending=False)
    places = np.arange(len(shown))
    if "lower" in shown:
        ax.hlines(places, shown["lower"], shown["upper"], color=BLUE, alpha=0.3, linewidth=6)
    ax.plot(shown["effect"], places, "o", color=BLUE)
    ax.axvline(0.0, color=GREY, linewidth=0.8)
    label_lines(ax, map(cell, shown["value"]))
    shares = ax.secondary_yaxis("right")
    shares.set_yticks(places, [f"{share:.0%}" for share in shown["density"]], color=GREY)
    shares.tick_params(length=0)
    shares.spines["right"].set_visible(False)
    _title(ax, term)
    ax.set_xlabel(unit)
    which = when(len(shown) < len(lines), f"the {len(shown)} commonest of {len(lines):,} levels, ")
    return f"{quoted(term)}: {which or 'each level, '}with its share of the rows on the right."


def heat_map(names: list[str], lines: pd.DataFrame, unit: str, ax: Axes) -> str:
    n_columns = len(lines["value_2"].unique())
    effects, density = lines[["effect", "density"]].to_numpy().T.reshape(2, -1, n_columns)
    values = lines["value"].to_numpy()[::n_columns], lines["value_2"].to_numpy()[:n_columns]
    across = _drawn_nodes(values[0], density.sum(axis=1))
    up = _drawn_nodes(values[1], density.sum(axis=0))
    shown = np.ma.masked_where(density == 0.0, effects)[np.ix_(across, up)].T
    reach = float(np.quantile(np.abs(shown.compressed()), 0.99)) or 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad="#d8dde2")
    image = ax.pcolormesh(shown, cmap=colours, vmin=-reach, vmax=reach, rasterized=True)
    ax.figure.colorbar(image, label=unit)
    drawn = values[0][across], values[1][up]
    for axis, name, cells in zip((ax.xaxis, ax.yaxis), names, drawn, strict=True):
        are_levels = _are_levels(cells)
        ticks = np.linspace(0, len(cells) - 1, min(len(cells), MOST_BARS if are_levels else _TICKS))
        labels = [short(cell(cells[int(tick)]), _TICK_LENGTH) for tick in ticks]
        axis.set_ticks(ticks.astype(int) + 0.5, labels, parse_math=False)
        axis.set_label_text(short(name, _NAME_LENGTH), parse_math=False)
    if max(len(label.get_text()) for label in ax.get_xticklabels()) > 5:
        for label in ax.get_xticklabels():
            label.set(rotation=45, horizontalalignment="right")
    return (
        f"What {quoted(names[0])} and {quoted(names[1])} add together, beyond their own effects. "
        "Grey cells hold no rows."
    )


def actual_and_expected(column: str, groups: pd.DataFrame, what: str, ax: Axes) -> str:
    """``groups`` has the ``value`` of each, and the mean that is ``actual`` and ``expected``."""
    if _are_levels(groups["value"]):
        places = range(len(groups))
        ax.plot(groups["actual"], places, "o", color=ORANGE, label="actual")
        ax.plot(groups["expected"], places, "|", color=BLUE, label="expected", mew=2, ms=12)
        _title(ax, column)
        label_lines(ax, map(cell, groups["value"]))
        ax.set_xlabel(what)
    else:
        x = _positions(groups)
        ax.plot(x, groups["actual"], "o", color=ORANGE, label="actual")
        ax.plot(x, groups["expected"], ".-", color=BLUE, label="expected")
        _label(ax, column, x, what)
    legend(ax)
    worst = groups.loc[(groups["actual"] - groups["expected"]).abs().idxmax()]
    return (
        f"By {quoted(column)}. They differ most at {cell(worst['value'])}: "
        f"{number(worst['actual'])} against {number(worst['expected'])}."
    )


def cell(value: Any) -> str:
    """A node's value in words."""
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    if pd.isna(value) or isinstance(value, str):
        return "(missing)" if pd.isna(value) else short(value, _NAME_LENGTH)
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e4 else number(value, 4)


def _are_levels(values: Any) -> bool:
    return any(isinstance(value, str) for value in values)


def _positions(lines: pd.DataFrame) -> Any:
    return lines["value"].infer_objects().to_numpy()


def _bulk(lines: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The knots to draw, and whether some are left out."""
    lines = lines[lines["value"].notna()]
    shares, x = lines["density"].cumsum() / lines["density"].sum(), _positions(lines)
    first, last = shares.searchsorted([_TAIL, 1.0 - _TAIL])
    is_squeezed = last > first and (x[last] - x[first]) / (x[-1] - x[0]) < 0.5
    return (lines.iloc[first : last + 1], True) if is_squeezed else (lines, False)


def _drawn_nodes(values: Any, density: Any) -> Any:
    if not _are_levels(values):
        return np.arange(len(values))
    return np.sort(np.argsort(-density, kind="stable")[:MOST_BARS])


def _density(ax: Axes, x: Any, shares: Any) -> None:
    """Below the curve. Each knot's rows are spread half way to its neighbours."""
    edges = np.concatenate([x[:1], x[:-1] + np.diff(x) / 2, x[-1:]])
    heights = shares / np.maximum(np.diff(edges) / (x[-1] - x[0]), EPSILON)
    heights = np.minimum(heights / np.quantile(heights[heights > 0.0], 0.95), 1.0)
    low, high = ax.get_ylim()
    ax.set_ylim(low - 1.2 * _DENSITY_HEIGHT * (high - low), high)
    in_axes = ax.get_xaxis_transform()
    tops = _DENSITY_HEIGHT * 0.8 * np.append(heights, heights[-1])
    ax.fill_between(edges, tops, step="post", color=GREY, alpha=0.4, lw=0, transform=in_axes)


def _label(ax: Axes, name: str, x: Any, unit: str) -> None:
    ax.set_xlabel(short(name, _NAME_LENGTH), parse_math=False)
    ax.set_ylabel(unit)
    if x.dtype.kind == "M":
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        ax.locator_params(axis="x", nbins=5)


def _title(ax: Axes, name: str) -> None:
    ax.set_title(short(name, _NAME_LENGTH), fontsize=10, loc="left", parse_math=False)

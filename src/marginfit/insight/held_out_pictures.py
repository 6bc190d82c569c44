"""Pictures of held-out predictions. A function draws one, and returns the sentence under it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from marginfit.insight.drawing import BLUE, GREY, ORANGE, label_lines
from marginfit.insight.words import number
from marginfit.runtime.arrays import Floats

Curves = dict[str, Floats]


def roc(curves: Curves, label: str, ax: Axes) -> str:
    false, true = curves["false"], curves["true"]
    _shares(ax, false / false[-1], true / true[-1], [0, 1], "other rows flagged", "recall")
    return (
        f"ROC: as the threshold falls, the share of {label} that is found, against the share of "
        "other rows flagged by mistake. The dashed line is guessing."
    )


def precision_and_recall(curves: Curves, label: str, ax: Axes) -> str:
    false, true = curves["false"][1:], curves["true"][1:]
    precision = true / (true + false)
    _shares(ax, true / true[-1], precision, [precision[-1]] * 2, "recall", "precision")
    return (
        f"Precision and recall: the share of flagged rows that are {label}, against the share of "
        f"them that is found. Guessing gives {precision[-1]:.1%}."
    )


def calibration(curves: Curves, label: str, ax: Axes) -> str:
    said, happened = curves["said"], curves["happened"]
    most = max(said.max(), happened.max())
    ax.plot([0, most], [0, most], "--", color=GREY)
    ax.plot(said, happened, "o-", color=BLUE)
    _in_percent(ax, "predicted probability", "observed share")
    return (
        f"Calibration: rows in {len(said)} equal groups, by their probability of {label}. "
        "On the dashed line, it happens as often as the model says."
    )


def lift(curves: Curves, label: str, ax: Axes) -> str:
    flagged, true = curves["false"] + curves["true"], curves["true"]
    shares = np.linspace(0.02, 1.0, 50)
    found = np.interp(shares, flagged / flagged[-1], true / true[-1])
    ax.plot(shares, found / shares, color=BLUE)
    ax.axhline(1.0, linestyle="--", color=GREY)
    ax.xaxis.set_major_formatter(PercentFormatter(1.0))
    ax.set(xlabel="rows taken, likeliest first", ylabel="lift", ylim=(0, None))
    tenth = float(np.interp(0.1, shares, found))
    return (
        f"Lift: the likeliest 10% of rows hold {tenth:.0%} of {label}, "
        f"{number(10 * tenth, 2)} times as many as a random choice would."
    )


def observed(curves: Curves, ax: Axes) -> str:
    ax.plot(curves["said"], curves["happened"], "o-", color=BLUE)
    ends = [curves["said"].min(), curves["said"].max()]
    ax.plot(ends, ends, "--", color=GREY)
    ax.set(xlabel="mean predicted", ylabel="mean observed")
    ax.locator_params(nbins=5)
    return (
        f"Held-out rows in {len(curves['said'])} equal groups, by their prediction. On the dashed "
        "line, a group's mean is what the model says."
    )


def residuals(curves: Curves, ax: Axes) -> str:
    errors = curves["observed"] - curves["predicted"]
    ax.plot(curves["predicted"], errors, ".", color=BLUE, alpha=0.5)
    ax.axhline(0.0, linestyle="--", color=GREY)
    ax.set(xlabel="predicted", ylabel="observed − predicted")
    ax.locator_params(nbins=5)
    return (
        f"The residuals of {len(errors):,} held-out rows. A bend means that the model misses a "
        "pattern. A funnel means that errors grow with the prediction."
    )


def stability(names: Sequence[str], effects: Floats, refits: Floats, ax: Axes) -> str:
    """``refits`` has a row of effects for each fit on half of the rows."""
    for line, (effect, others) in enumerate(zip(effects, refits.T, strict=True)):
        colour = BLUE if effect > 0.0 else ORANGE
        ax.plot(others, np.full(len(others), line), "o", color=colour, alpha=0.35, markersize=5)
        ax.plot(effect, line, "|", color="black", markersize=12)
    ax.axvline(0.0, color=GREY, linewidth=0.8)
    label_lines(ax, names)
    ax.set_xlabel("effect")
    return (
        "Each dot is a column's effect in a fit on half of the rows, and the bar is its effect in "
        "the model. Do not rely on a column whose dots reach zero. Among many columns, a few "
        "stay clear of it by chance."
    )


def _shares(ax: Axes, x: Floats, y: Floats, guessing: list[float], across: str, up: str) -> None:
    ax.plot([0, 1], guessing, "--", color=GREY)
    ax.plot(x, y, color=BLUE)
    ax.set_ylim(bottom=0.0)
    _in_percent(ax, across, up)


def _in_percent(ax: Axes, across: str, up: str) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1.0))
    ax.set(xlabel=across, ylabel=up)
    ax.locator_params(nbins=5)

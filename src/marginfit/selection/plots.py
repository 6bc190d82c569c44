"""Pictures of a path and of a validation curve. Matplotlib is imported only to draw one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import make_pipeline

from marginfit.runtime.arrays import Floats, Indices
from marginfit.selection.grid import STRENGTHS, strongest_first
from marginfit.selection.path import Path
from marginfit.selection.pipelines import final_model, transformers
from marginfit.selection.search.curve import ValidationCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_COLUMNS, _GREY_COLUMNS, _LONGEST_NAME = 8, 300, 28
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_path(
    path: Any, ax: Axes | None = None, *, feature_names: Sequence[str] | None = None
) -> Axes:
    """Draw each weight against C or alpha; for a kernel model, the number of support vectors.

    Eight columns are named: for a search the largest of the chosen model, and otherwise the first
    to enter. With several classes or targets, a column's line is the norm of its weights. A cross
    marks any fit that did not converge.

    Parameters
    ----------
    path : Path, or a fitted PathCV or CV estimator
        For a search, the chosen value is marked.
    ax : matplotlib Axes, optional
        By default those of a new figure.
    feature_names : sequence of str, optional
        By default the names that the model was fitted with.

    Returns
    -------
    matplotlib Axes
    """
    found, curve = path_and_curve(path)
    if found is None:
        raise TypeError(
            f"This {type(path).__name__} has no path_ to draw. "
            "Give the result of fit_path, or a search that was refitted."
        )
    return draw_path(found, curve, ax, feature_names)


def path_and_curve(source: Any) -> tuple[Path | None, ValidationCurve | None]:
    """Those that a fitted search holds; a path has no curve."""
    if isinstance(source, Path):
        return source, None
    return getattr(source, "path_", None), getattr(source, "validation_curve_", None)


def draw_path(
    path: Path, curve: ValidationCurve | None, ax: Axes | None, names: Sequence[str] | None
) -> Axes:
    ax, shown = _log_axes(ax, path.parameter, path.grid)
    if hasattr(final_model(path._estimators[0]), "coef_"):
        _draw_weights(ax, path, shown, names, None if curve is None else curve.chosen)
    else:
        counts = [len(final_model(path._estimators[index]).support_) for index in shown]
        ax.plot(path.grid[shown], counts, marker="o", markersize=3)
        ax.set_ylabel("support vectors")
        ax.set_ylim(bottom=0)
    if curve is not None:
        _mark_choice(ax, curve)
    converged = np.array([certificate.converged for certificate in path.certificates])
    if (short := path.grid[shown[~converged[shown]]]).size:
        ax.plot(short, np.zeros(len(short)), "x", color="red", label="not converged")
    _legend(ax, loc="upper left", bbox_to_anchor=(1.0, 1.0))
    return ax


def plot_validation_curve(search: Any, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score against C or alpha, in a band of one standard error.

    Parameters
    ----------
    search : a fitted PathCV or CV estimator, or its ``validation_curve_``
    ax : matplotlib Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib Axes
    """
    curve = getattr(search, "validation_curve_", search)
    if not isinstance(curve, ValidationCurve):
        raise TypeError(
            f"This {type(search).__name__} has no validation_curve_ to draw. "
            "Give a fitted PathCV or CV estimator."
        )
    ax, shown = _log_axes(ax, curve.parameter, curve.grid)
    is_loss = curve.scoring.startswith("neg_")
    mean, error = curve.mean[shown] * (-1.0 if is_loss else 1.0), curve.standard_error[shown]
    (line,) = ax.plot(curve.grid[shown], mean, marker="o", markersize=2.5, label="held-out mean")
    if error.any():
        band: dict[str, Any] = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(
            curve.grid[shown], mean - error, mean + error, label="± 1 standard error", **band
        )
    name = curve.scoring.removeprefix("neg_").replace("_", " ").replace("r2", "R²")
    ax.set_ylabel(f"{name}\n({'lower' if is_loss else 'higher'} is better)", **_AS_TEXT)
    _mark_choice(ax, curve)
    _legend(ax)
    return ax


def _log_axes(ax: Axes | None, parameter: str, grid: Floats) -> tuple[Axes, Indices]:
    """The axes, and in rising order the grid's positions that a log scale can show."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    ax.set_xscale("log")
    ax.set_xlabel(f"{parameter} ({'stronger' if parameter in STRENGTHS else 'weaker'} penalty →)")
    order = np.argsort(grid)
    return ax, order[(grid[order] > 0.0) & (grid[order] < np.inf)]


def _draw_weights(
    ax: Axes, path: Path, shown: Indices, names: Sequence[str] | None, chosen: int | None
) -> None:
    coef = path.coef
    coef = coef.reshape(len(path), -1, coef.shape[-1])
    sizes = np.linalg.norm(coef, axis=1)
    weights = coef[shown, 0] if coef.shape[1] == 1 else sizes[shown]
    labels = _column_names(path._estimators[0], weights.shape[1]) if names is None else list(names)
    if len(labels) != weights.shape[1]:
        raise ValueError(
            f"feature_names has {len(labels)} names, but the model has {weights.shape[1]} columns. "
            "Give one name per column."
        )
    ranked = _ranked(path, sizes, shown, chosen)
    named, others = ranked[:_NAMED_COLUMNS], ranked[_NAMED_COLUMNS:]
    for column in named:
        label = str(labels[column])
        label = label if len(label) <= _LONGEST_NAME else label[: _LONGEST_NAME - 1] + "…"
        # The space keeps a name that starts with an underscore in the legend.
        ax.plot(path.grid[shown], weights[:, column], label=f" {label}", zorder=3)
    if len(others):
        drawn = others[:_GREY_COLUMNS]
        grey = ax.plot(path.grid[shown], weights[:, drawn], color="0.78", linewidth=0.6)
        share = "" if len(drawn) == len(others) else f"{len(drawn):,} of "
        grey[0].set_label(f" {share}{len(others):,} more")
    ax.axhline(0.0, color="0.3", linewidth=0.6)
    ax.set_ylabel("weight" if coef.shape[1] == 1 else "norm of the column's weights")


def _ranked(path: Path, sizes: Floats, shown: Indices, chosen: int | None) -> Indices:
    """The columns that are ever drawn away from zero, from the most worth naming.

    Size alone would favour noise, whose weights are largest where the penalty is too weak.
    """
    drawn = sizes[shown[strongest_first(path.parameter, path.grid[shown])]]
    totals = drawn.sum(axis=1, keepdims=True)
    shares = (drawn / np.where(totals > 0.0, totals, 1.0)).sum(axis=0)
    entries = (drawn.cumsum(axis=0) == 0.0).sum(axis=0)
    keys = [-shares, entries] if chosen is None else [-shares, entries, -sizes[chosen]]
    order = np.lexsort(keys)  # by the last key first
    ranked: Indices = order[shares[order] > 0.0]
    return ranked


def _column_names(estimator: Any, width: int) -> list[str]:
    model = final_model(estimator)
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    if not (steps := transformers(estimator)):
        return [f"x{column}" for column in range(width)]
    with suppress(AttributeError):  # some step does not name its output
        if len(names := make_pipeline(*steps).get_feature_names_out()) == width:
            return list(names)
    return [f"transformed {column}" for column in range(width)]  # x3 would be a column of X


def _mark_choice(ax: Axes, curve: ValidationCurve) -> None:
    if 0.0 < (value := float(curve.grid[curve.chosen])) < np.inf:
        ax.axvline(value, color="0.2", linestyle="--", linewidth=1, label=f"chosen: {value:.3g}")


def _legend(ax: Axes, **placement: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend(frameon=False, fontsize="small", **placement).get_texts():
            text.set(**_AS_TEXT)

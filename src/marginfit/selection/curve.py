"""Held-out scores along a path, and the rules that choose a value from them."""

from dataclasses import dataclass

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.selection.grid import strongest_first

RULES = ("min", "1se")
# Scores that differ by less than this share are the same sum, added in another order.
_ROUNDING = 1e-14


@dataclass(frozen=True, slots=True, eq=False)
class ValidationCurve:
    """The cross-validated score at each value of C or alpha. Higher is better.

    Attributes
    ----------
    parameter : {"C", "alpha"}
    grid : ndarray of shape (n_points,)
    mean, standard_error : ndarray of shape (n_points,)
        Of the score, over the folds.
    chosen : int
        The position in ``grid`` of the value that was chosen.
    scoring : str
        The name of the score.
    """

    parameter: str
    grid: Floats
    mean: Floats
    standard_error: Floats
    chosen: int
    scoring: str


def curve_of(
    parameter: str, grid: Floats, scores: Floats, scoring: str, rule: str
) -> ValidationCurve:
    """From one row of scores per fold. Among equals, the strongest penalty is chosen."""
    mean, error = scores.mean(axis=0), np.zeros(len(grid))
    if len(scores) > 1:
        with np.errstate(invalid="ignore"):  # a score may be infinite
            error = scores.std(axis=0, ddof=1) / np.sqrt(len(scores))
    order = strongest_first(parameter, grid)
    chosen = order[first_best(mean[order])]
    if rule == "1se" and np.isfinite(error[chosen]):
        chosen = order[np.argmax(mean[order] >= mean[chosen] - error[chosen])]
    return ValidationCurve(parameter, grid, mean, error, int(chosen), scoring)


def first_best(scores: Floats) -> int:
    """The first position of the highest score. NaN is the worst."""
    best = np.fmax.reduce(scores)
    return int(np.argmax(np.isclose(scores, best, rtol=_ROUNDING, atol=0.0)))


def edge_warning(curve: ValidationCurve) -> str | None:
    """What to tell the user if a better value may lie beyond the grid."""
    order = strongest_first(curve.parameter, curve.grid)
    best = order[first_best(curve.mean[order])]
    value, name = curve.grid[best], curve.parameter
    if len(np.unique(curve.grid)) < 3 or value in (0.0, np.inf):
        return None
    if value == curve.grid[order[0]]:
        advice = "A stronger penalty may do better, or the columns may say little about y."
    elif value == curve.grid[order[-1]]:
        advice = "A weaker penalty may do better."
    else:
        return None
    side = "larger" if value == curve.grid.max() else "smaller"
    return (
        f"The best score is at {name}={value:.3g}, the edge of the grid. {advice} "
        f"Try a grid with {side} values of {name}."
    )

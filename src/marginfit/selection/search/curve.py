"""Held-out scores along a path, and the rules that choose a value from them."""

from dataclasses import dataclass

import numpy as np

from marginfit._stored import Storable
from marginfit.estimators.progress import warn_caller
from marginfit.runtime.arrays import Floats
from marginfit.selection.grid import strongest_first

RULES = ("min", "1se")
# Scores that differ by less than this share are the same sum, added in another order.
ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class ValidationCurve(Storable):
    """The cross-validated score at each value of C or alpha. Higher is better.

    Attributes
    ----------
    parameter : {"C", "alpha", "nu", "scale_factor"}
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
    """From one row of scores per fold."""
    mean, error = scores.mean(axis=0), np.zeros(len(grid))
    if len(scores) > 1:
        with np.errstate(invalid="ignore"):  # a score may be infinite
            error = scores.std(axis=0, ddof=1) / np.sqrt(len(scores))
    chosen = choose(parameter, grid, mean, error, rule)
    return ValidationCurve(parameter, grid, mean, error, chosen, scoring)


def choose(parameter: str, grid: Floats, mean: Floats, error: Floats, rule: str) -> int:
    best, order = best_position(parameter, grid, mean), strongest_first(parameter, grid)
    if rule == "1se" and np.isfinite(error[best]):
        return int(order[np.argmax(mean[order] >= mean[best] - error[best])])
    return best


def first_best(scores: Floats, rounding: float = ROUNDING) -> int:
    """The first position of the highest score. NaN is the worst."""
    best = np.fmax.reduce(scores)
    return int(np.argmax(np.isclose(scores, best, rtol=rounding, atol=0.0)))


def best_position(parameter: str, grid: Floats, scores: Floats) -> int:
    """Where the score is highest. Among equals, the strongest penalty wins."""
    order = strongest_first(parameter, grid)
    return int(order[first_best(scores[order])])


def warn_at_edge(curve: ValidationCurve) -> None:
    """Tell the user if a better value may lie beyond the grid."""
    grid, name = curve.grid, curve.parameter
    value = grid[best_position(name, grid, curve.mean)]
    # A grid of one or two values is all edge, and nothing lies beyond 0 or infinity.
    if len(np.unique(grid)) < 3 or grid.min() < value < grid.max() or value in (0.0, np.inf):
        return
    if value == grid[strongest_first(name, grid)[0]]:
        advice = "A stronger penalty may do better, or the columns may say little about y."
    else:
        advice = "A weaker penalty may do better."
    warn_caller(
        f"The best score is at {name}={value:.3g}, the edge of the grid. {advice} "
        f"Try a grid with {'larger' if value == grid.max() else 'smaller'} values of {name}."
    )

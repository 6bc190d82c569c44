"""The values of C or alpha along a path: the user's, checked, or a range derived from the data."""

from numbers import Integral
from typing import Any

import numpy as np

from marginfit.estimators.parameters import check_l1_ratio
from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.estimators.state import copy_with
from marginfit.matrix.rows import PerRow
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.selection.entry import NullModel, entry_strength

_LINEAR_POINTS, _KERNEL_POINTS = 30, 10
# An L1 path ends at this share of its first strength. Wide data is interpolated sooner.
_L1_DEPTH, _WIDE_L1_DEPTH = 1e-3, 1e-2
# An L2 penalty this many times the curvature leaves about 1% of a weight, and the reverse.
_DOMINANT = 100.0
# A column is constant if centring leaves no more than this share of its squares.
_CONSTANT = 1e-12

# These strengthen the penalty as they grow. Any other parameter of a path weakens it.
STRENGTHS = ("alpha", "nu")

Grid = Floats | int | None


def check_grid(grid: Any, name: str = "grid") -> Grid:
    """Values as an array; a number of points, or None, as it is."""
    if grid is None:
        return None
    if isinstance(grid, Integral) and not isinstance(grid, bool) and int(grid) >= 1:
        return int(grid)
    try:
        values = np.array(grid, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or values.size == 0 or not (values >= 0.0).all():
        raise ValueError(
            f"{name}={grid!r} is not a grid. Give a list of values that are not negative, "
            "or the number of values to derive from the data."
        )
    return values


def check_l1_ratios(ratios: Any, name: str) -> list[float]:
    if not (listed := np.ravel(ratios).tolist()):
        raise ValueError(f"{name}={ratios!r} is empty. Give at least one share from 0 to 1.")
    return [check_l1_ratio(ratio) for ratio in listed]


def strongest_first(parameter: str, grid: Floats) -> Indices:
    """The positions of a grid's values, from the strongest penalty to the weakest."""
    return np.argsort(-grid if parameter in STRENGTHS else grid, kind="stable")


def derive_grid(model: Any, task: Any, n_points: int | None, depth: float | None = None) -> Floats:
    """Values on a log scale, from the strongest penalty worth trying to the weakest.

    ``depth`` sets the ratio of the last strength to the first. A linear task is left to start from
    the model with no penalised weight, so that the zeros of the first point are exact.
    """
    if (own := model._default_grid(task, n_points or _KERNEL_POINTS)) is not None:
        return np.asarray(own)
    problems = problems_at(model, task, 1.0)
    if len(problems[0].penalty.free_columns) == task.design.n_columns:
        raise ValueError(
            f"This {type(model).__name__} penalises no column, so {model._path_parameter} has no "
            "effect and there is no path. Give it a penalty, and a penalty_factor above 0."
        )
    nulls = [NullModel.of(problem) for problem in problems]
    task.starts = [null.start for null in nulls]
    n_rows = max(task.design.n_rows, task.total_weight)  # a weight of k is k rows
    is_wide = task.design.n_features - len(left_out_columns(model)) >= n_rows
    ranges = [_strength_range(*pair, n_rows, is_wide) for pair in zip(problems, nulls, strict=True)]
    ranges = [ends for ends in ranges if ends[0] > 0.0]
    # Where no weight ever moves, as with a constant target, any grid is as good as another.
    strongest = max((ends[0] for ends in ranges), default=1.0)
    weakest = min((ends[1] for ends in ranges), default=_L1_DEPTH)
    weakest = weakest if depth is None else depth * strongest
    strengths = np.geomspace(strongest, weakest, n_points or _LINEAR_POINTS)
    # The strength is a power of the parameter: alpha, 1/C, or a prior's scale to the −1 or −2.
    doubled = problems_at(model, task, 2.0)[0]
    grid: Floats = strengths ** (1.0 / round(np.log2(_weight(doubled) / _weight(problems[0]))))
    return grid


def problems_at(model: Any, task: Any, value: float) -> list[LinearProblem]:
    return list(copy_with(model, **{model._path_parameter: value})._problems(task))


def _weight(problem: LinearProblem) -> float:
    """Of the penalty, beside that of the loss."""
    ones = np.ones(problem.penalty.l2.shape)
    return float(problem.penalty.value(ones) / problem.rows.each(_first_cost)[0])


def _strength_range(
    problem: LinearProblem, null: NullModel, n_rows: float, is_wide: bool
) -> tuple[float, float]:
    """The multiples of the penalty between which the model changes; zeros if it never does."""
    if not (null.loss > 0.0 and null.correlations.any()):
        return 0.0, 0.0
    penalty = problem.penalty
    if penalty.dual_norm(null.correlations) > 0.0:
        strongest = entry_strength(problem, null)
        weakest = strongest * (_WIDE_L1_DEPTH if is_wide else _L1_DEPTH)
        if penalty.l2.any():
            columns, pulls = _column_curvatures(problem, null, _row_curvatures(problem, null))
            # Most columns of wide data never enter, and rare words have next to no curvature.
            is_weighed = is_wide and pulls.any()
            typical = np.average(columns, weights=pulls) if is_weighed else np.median(columns)
            weakest = min(weakest, float(typical) / _DOMINANT)
        return strongest, weakest
    rows = _row_curvatures(problem, null)
    columns = _column_curvatures(problem, null, rows)[0]
    if is_wide:  # the rows share out the curvature of all columns
        weakest = columns.sum() / n_rows / _DOMINANT**2
    else:  # a penalty worth a hundredth of one row, which also frees the smallest column
        weakest = min(np.median(columns) / n_rows, columns.min()) / _DOMINANT
    return _DOMINANT * max(_curvature_of_first_move(problem, null, rows), weakest), float(weakest)


def _row_curvatures(problem: LinearProblem, null: NullModel) -> PerRow:
    """Those of a parabola with the null model's loss and gradient: a hinge has none of its own."""
    factor = problem.rows.sum(_squares_over_cost, null.duals) / (2.0 * null.loss)
    return problem.rows.keep(_cost_times, factor)


def _column_curvatures(
    problem: LinearProblem, null: NullModel, rows: PerRow
) -> tuple[Floats, Floats]:
    """For each penalised column that varies, the strength whose L2 part halves its weight; and its
    squared correlation, as a share of the largest."""
    design, l2 = problem.design, problem.penalty.l2.reshape(problem.design.n_columns, -1)[:, 0]
    total, sums, squares = problem.rows.sum(_moments_of_columns, rows)
    centred = squares - design.intercept * sums**2 / total
    counts = (l2 > 0.0) & (centred > _CONSTANT * squares)
    if not counts.any():
        return np.ones(1), np.ones(1)
    sizes = np.abs(null.correlations).reshape(design.n_columns, -1).max(axis=1)
    return centred[counts] / l2[counts], (sizes[counts] / sizes.max()) ** 2


def _curvature_of_first_move(problem: LinearProblem, null: NullModel, rows: PerRow) -> float:
    """Under a strong L2 penalty the weights point along the gradient; the curvature that way."""
    l2, moving = problem.penalty.l2, null.correlations != 0.0
    move = np.zeros(l2.shape)
    move[moving] = null.correlations[moving] / l2[moving]
    scores = problem.scores(move)
    total, sums, _ = problem.rows.sum(_moments, rows, scores, 0.0)
    squares = problem.rows.sum(_moments, rows, scores, problem.design.intercept * sums / total)[2]
    return float(np.sum(squares) / np.vdot(move, l2 * move))


def _first_cost(block: Block) -> float:
    return float(block.loss.cost[0])


def _cost_times(block: Block, factor: float) -> Floats:
    return factor * block.loss.cost


def _squares_over_cost(block: Block, duals: Floats) -> float:
    return float((duals.T**2 / block.loss.cost).sum())


def _moments_of_columns(block: Block, weights: Floats) -> tuple[float, Floats, Floats]:
    return float(weights.sum()), block.correlations(weights), block.design.gram_diagonal(weights)


def _moments(_: Block, weights: Floats, scores: Floats, origin: Any) -> tuple[float, Any, Any]:
    return float(weights.sum()), weights @ (scores - origin), weights @ (scores - origin) ** 2

"""A least-squares path on a tall X, which is read only at the start, to form XᵀDX and Xᵀβ.

These are the covariance updates of Friedman, Hastie and Tibshirani (2010), with the active-set
method in place of coordinate descent.
"""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from marginfit.problem.linear.moments import Moments, rounding_of_moments
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.linear.path.base import PathSolver, SolveOne
from marginfit.solvers.linear.working_sets.active_set import ActiveSet

_ROWS_PER_COLUMN = 4
# An L2 part needs a new factor at each point, which pays only with so many rows for each entry.
_ROWS_PER_ENTRY_IF_L2 = 0.25
# No gap is proved that is not this many times the rounding of the sums.
_OVER_ROUNDING = 100.0


class CovariancePath(PathSolver):
    name = "covariance updates"

    def accepts(self, problem: LinearProblem) -> bool:
        design, loss, penalty = problem.design, problem.loss, problem.penalty
        if not (problem.rows.in_memory and loss.is_quadratic and loss.has_diagonal_curvature):
            return False
        groups, width = penalty.groups, design.n_columns
        if not (groups and groups.are_singletons and groups.bounds is None and groups.l1.any()):
            return False
        fewest = max(_ROWS_PER_COLUMN, _ROWS_PER_ENTRY_IF_L2 * width * penalty.l2.any()) * width
        is_tall = design.n_rows > fewest and width <= tuning.NARROW
        return is_tall and np.array_equal(penalty.free_columns, np.arange(design.n_features, width))

    def run(
        self,
        problem: LinearProblem,
        strengths: Floats,
        tol: float,
        weights: Floats,
        solve_one: SolveOne,
    ) -> Iterator[Solution]:
        """It ends early where rounding in the sums hides the gap."""
        if tol < _OVER_ROUNDING * rounding_of_moments(problem):
            return
        with np.errstate(all="ignore"):  # what overflows is not certified
            moments = Moments(problem)
            if not len(path := _follow(problem, moments, strengths, weights)):
                return
            found = moments.certified(strengths[: len(path)], path, tol, self.name)
        yield from takewhile(lambda solution: solution.certificate.converged, found)


def _follow(problem: LinearProblem, moments: Moments, strengths: Floats, weights: Floats) -> Floats:
    assert problem.penalty.groups is not None
    hessian, l1, l2 = moments.hessian, problem.penalty.groups.l1, problem.penalty.l2
    of_empty_columns, path = 1.0 * (hessian.diagonal() == 0.0), [np.empty((0, len(weights)))]
    for run in strengths[:, None] if l2.any() else [strengths]:  # those with one factor
        descent = moments.correlations - hessian @ weights - run[0] * l2 * weights
        active_set = ActiveSet(hessian, run[0] * l2 + of_empty_columns, None)
        steps = active_set.minimise_each(descent[None].repeat(len(run), 0), weights, l1, run)
        if steps is None:
            break
        path.append(weights + steps)
        weights = path[-1][-1]
    return np.concatenate(path)

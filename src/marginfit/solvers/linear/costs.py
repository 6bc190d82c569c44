"""The work of the linear algebra that several solvers share."""

import math

from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.solvers import tuning


def hessian_work(gram_work: float, n_scores: int) -> float:
    return max(n_scores * (n_scores - 1) / 2.0, 1.0) * gram_work


def factor_by_columns(problem: LinearProblem) -> float:
    side, design = problem.penalty.l2.size, problem.design
    if side > tuning.MAX_FACTOR_SIDE:
        return math.inf
    hessian = hessian_work(design.matrix.gram_work, side // design.n_columns)
    return hessian + side**3 / tuning.FACTOR_SPEEDUP + side**2


def iterations(problem: LinearProblem, overhead: float) -> float:
    products = tuning.PRODUCTS_IF_SMOOTH if problem.loss.is_smooth else tuning.PRODUCTS_IF_KINKED
    return products * (problem.design.matrix.n_entries + overhead)


def passes(problem: LinearProblem, count: float) -> float:
    return count * (problem.design.matrix.n_entries + tuning.PRODUCT_OVERHEAD)


def affords_svd(design: Design) -> bool:
    entries = design.n_rows * design.n_columns
    return design.n_columns <= tuning.NARROW or entries <= tuning.SVD_ENTRIES


def wants_least_norm(problem: LinearProblem) -> bool:
    """Dependent columns leave least squares a choice, and users expect the answer of least norm."""
    penalty = problem.penalty
    is_plain = problem.loss.is_quadratic and penalty.is_smooth and not penalty.l2.any()
    return is_plain and problem.loss.has_diagonal_curvature and affords_svd(problem.design)

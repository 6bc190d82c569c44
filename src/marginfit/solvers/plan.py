"""Which methods suit a linear problem, from the fastest to the sturdiest, judged by its shape.

Work is counted in entries read by a product with X.
"""

from functools import partial
from typing import Any

import numpy as np

from marginfit.matrix.sparse.matrix import Sparse
from marginfit.problem.linear import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.solvers.linear.steps.cholesky import CholeskyStepper
from marginfit.solvers.linear.steps.conjugate_gradient import ConjugateGradientStepper
from marginfit.solvers.linear.steps.hessian import gains_from_float32
from marginfit.solvers.linear.steps.model import MAX_FACTOR_SIDE, Stepper
from marginfit.solvers.linear.steps.svd import SvdStepper
from marginfit.solvers.linear.steps.woodbury import WoodburyStepper
from marginfit.solvers.linear.steps.working_set import WorkingSetStepper

# Below this exponent, the curvature near a zero slack is too steep for Newton's method alone.
_SMOOTH_EXPONENT = 1.4
_PRODUCT_OVERHEAD, _EPOCH_OVERHEAD = 1e5, 1e4
_FACTOR_SPEEDUP = 60.0
# How many products with X one factorisation may cost before an iterative method is tried first.
_PRODUCTS_IF_SMOOTH = 100.0
_PRODUCTS_IF_KINKED = 400.0
_NARROW = 1000
_SVD_ENTRIES = 4e6


def is_kinked(problem: LinearProblem) -> bool:
    return isinstance(problem.loss, PowerLoss) and problem.loss.p < _SMOOTH_EXPONENT


def suits_dual_descent(problem: LinearProblem) -> bool:
    l2 = problem.penalty.l2[: problem.design.n_features]
    return (
        isinstance(problem.design.matrix, Sparse)
        and isinstance(problem.loss, PowerLoss)
        and problem.penalty.is_smooth
        and not _factorising_pays(problem, _EPOCH_OVERHEAD)
        and 0.0 < l2.min() == l2.max()
    )


def interior_stepper(problem: LinearProblem) -> Stepper | None:
    """What the interior-point method would factorise with, if it applies and a factor fits."""
    design, loss = problem.design, problem.loss
    if not (design.is_local and isinstance(loss, PowerLoss) and loss.p < 2.0):
        return None
    if design.n_rows <= MAX_FACTOR_SIDE and design.n_columns > max(3 * design.n_rows, _NARROW / 2):
        return WoodburyStepper()
    return CholeskyStepper(design) if design.n_columns <= MAX_FACTOR_SIDE else None


def newton_steppers(problem: LinearProblem) -> list[partial[Any]]:
    """Recipes, so that a workspace can tell whether it already has the same stepper."""
    design, penalty, kinked = problem.design, problem.penalty, is_kinked(problem)
    rough = not kinked and gains_from_float32(design)
    steppers: list[partial[Any]] = []
    if not penalty.is_smooth:
        if design.is_local and not kinked:
            steppers.append(partial(WorkingSetStepper, design, rough=rough))
        return [*steppers, partial(WorkingSetStepper, design, exact=True)]
    by_columns, by_rows = _column_work(problem), _row_work(problem)
    is_scalar, is_narrow = penalty.l2.ndim == 1, design.n_columns <= _NARROW
    is_small = is_narrow or design.n_rows * design.n_columns <= _SVD_ENTRIES
    if problem.is_least_squares and is_small and not penalty.l2.any():
        # Dependent columns leave a choice, and users expect the answer of least norm.
        if design.n_rows >= design.n_columns:
            steppers.append(partial(CholeskyStepper, design, full_rank=True))
        return [*steppers, partial(SvdStepper)]
    if not _factorising_pays(problem, _PRODUCT_OVERHEAD):
        steppers.append(partial(ConjugateGradientStepper, shared_gram=is_narrow and not is_scalar))
    if by_rows < by_columns:
        steppers.append(partial(WoodburyStepper))
    elif rough and by_columns < np.inf:
        steppers.append(partial(CholeskyStepper, design, rough=True))
    if by_columns < np.inf:
        steppers.append(partial(CholeskyStepper, design))
    if is_scalar and is_narrow and not kinked:
        steppers.append(partial(SvdStepper))
    return steppers


def _column_work(problem: LinearProblem) -> float:
    side = problem.penalty.l2.size
    classes = side // problem.design.n_columns
    grams = max(classes * (classes - 1) / 2.0, 1.0) * problem.design.matrix.gram_work
    return grams + side**3 / _FACTOR_SPEEDUP + side**2 if side <= MAX_FACTOR_SIDE else np.inf


def _row_work(problem: LinearProblem) -> float:
    side, l2 = problem.design.n_rows, problem.penalty.l2
    is_wide = side <= min(MAX_FACTOR_SIDE, problem.design.n_columns)
    if not (is_wide and problem.design.is_local and l2.ndim == 1 and l2.any()):
        return np.inf
    return side**3 / _FACTOR_SPEEDUP + 4.0 * side**2


def _factorising_pays(problem: LinearProblem, overhead: float) -> bool:
    products = _PRODUCTS_IF_KINKED if is_kinked(problem) else _PRODUCTS_IF_SMOOTH
    budget = products * (problem.design.matrix.n_entries + overhead)
    return min(_column_work(problem), _row_work(problem)) <= budget

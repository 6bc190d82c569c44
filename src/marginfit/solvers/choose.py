"""The one entry to the linear solvers, and the rule that chooses among them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfit.matrix.dense import Dense
from marginfit.matrix.sparse import Sparse
from marginfit.problem.linear import LinearProblem
from marginfit.problem.power_loss import PowerLoss
from marginfit.problem.referee import Referee, Solution
from marginfit.runtime.arrays import Floats
from marginfit.solvers.dual_descent import descend_dual
from marginfit.solvers.effort import Effort
from marginfit.solvers.interior_point import InteriorPoint
from marginfit.solvers.multipliers import Multipliers
from marginfit.solvers.newton import Newton
from marginfit.solvers.steps.cholesky import CholeskyStepper
from marginfit.solvers.steps.conjugate_gradient import ConjugateGradientStepper
from marginfit.solvers.steps.model import MAX_FACTOR_SIDE, Stepper
from marginfit.solvers.steps.svd import SvdStepper
from marginfit.solvers.steps.woodbury import WoodburyStepper
from marginfit.solvers.steps.working_set import WorkingSetStepper
from marginfit.solvers.workspace import Workspace

# Below this exponent, the curvature near a zero slack is too steep for Newton's method alone.
_SMOOTH_EXPONENT = float(os.environ.get("PS", 1.4))
# Work is in units of one entry of a product with X.
_PRODUCT_OVERHEAD = 1e5
_WORTH_FLOAT32 = 3e7
_FACTOR_SPEEDUP = 60.0
# How many products with X one factorisation may cost before an iterative method is tried first.
_PRODUCTS_IF_SMOOTH = 100.0
_PRODUCTS_IF_KINKED = 400.0
_SVD_ENTRIES = 4e6
_PATIENCE, _LAST_PATIENCE = 25, 80


@dataclass(frozen=True, slots=True)
class Start:
    """A model to start from, with its dual point if that is known."""

    coef: Floats
    intercept: Floats
    pull: Floats | None = None


class Method(NamedTuple):
    name: str
    run: Callable[[Referee, Effort, Floats, Floats], None]  # from some weights and a pull


def solve(
    problem: LinearProblem,
    tol: float,
    effort: Effort,
    start: Start | None = None,
    workspace: Workspace | None = None,
) -> Solution:
    """Try methods from the fastest to the sturdiest, each going on from the best point so far."""
    referee, name = Referee(problem, tol), "a constant"
    weights = problem.join(start.coef, start.intercept) if start else problem.zero_weights()
    pull = start.pull if start and start.pull is not None else referee.pull
    with np.errstate(all="ignore"):  # a trial step may overflow; it is then refused
        if _fits_a_constant(referee):
            return referee.solution(name)
        for method in _methods(problem, workspace or Workspace(problem.design)):
            name = method.name
            method.run(referee, effort, problem.penalty.clip(weights), pull)
            if referee.converged or effort.is_spent or referee.has_no_minimum:
                break
            weights, pull = referee.weights, referee.pull
        if referee.primal == np.inf:
            referee.offer_weights(problem.zero_weights())
        if _is_kinked(problem) and not problem.penalty.is_smooth:
            referee.sweep_dust()  # where many rows share a kink, weights only tend to zero
        return referee.solution(name)


def _fits_a_constant(referee: Referee) -> bool:
    """A tube may hold every target. No step reaches that optimum of exactly zero."""
    problem, loss = referee.problem, referee.problem.loss
    if not isinstance(loss, PowerLoss) or (low := loss.lower.max()) > (high := loss.upper.min()):
        return False
    weights = problem.zero_weights()
    if problem.design.intercept:
        weights[-1] = min(max(0.0, low), high)
    elif not low <= 0.0 <= high:
        return False
    referee.offer_weights(weights)
    return True


def _is_kinked(problem: LinearProblem) -> bool:
    return isinstance(problem.loss, PowerLoss) and problem.loss.p < _SMOOTH_EXPONENT


def _column_work(problem: LinearProblem) -> float:
    side = problem.penalty.l2.size
    classes = side // problem.design.n_columns
    grams = max(classes * (classes - 1) / 2.0, 1.0) * problem.design.storage.gram_work
    return grams + side**3 / _FACTOR_SPEEDUP + side**2 if side <= MAX_FACTOR_SIDE else np.inf


def _row_work(problem: LinearProblem) -> float:
    side, l2 = problem.design.n_rows, problem.penalty.l2
    if side > min(MAX_FACTOR_SIDE, problem.design.n_columns) or l2.ndim > 1 or not l2.any():
        return np.inf
    return side**3 / _FACTOR_SPEEDUP + 4.0 * side**2


def _factorising_pays(problem: LinearProblem) -> bool:
    products = _PRODUCTS_IF_KINKED if _is_kinked(problem) else _PRODUCTS_IF_SMOOTH
    budget = products * (problem.design.storage.n_entries + _PRODUCT_OVERHEAD)
    return min(_column_work(problem), _row_work(problem)) <= budget


def _suits_dual_descent(problem: LinearProblem) -> bool:
    l2 = problem.penalty.l2[: problem.design.n_features]
    return (
        isinstance(problem.design.storage, Sparse)
        and isinstance(problem.loss, PowerLoss)
        and problem.penalty.is_smooth
        and not _factorising_pays(problem)
        and 0.0 < l2.min() == l2.max()
    )


def _methods(problem: LinearProblem, workspace: Workspace) -> Iterator[Method]:
    def newton(make: partial[Stepper], smoothed: bool, patience: int) -> Method:
        stepper = workspace.stepper((make.func, *make.keywords.items()), make)

        def run(referee: Referee, effort: Effort, weights: Floats, pull: Floats) -> None:
            multipliers = None
            if smoothed and isinstance(loss, PowerLoss):
                multipliers = Multipliers(loss, loss.clip(pull))
            Newton(referee, workspace, stepper, weights, multipliers).run(effort, patience)

        return Method(f"Newton{' with multipliers' * smoothed} ({stepper.name})", run)

    loss, kinked = problem.loss, _is_kinked(problem)
    if _suits_dual_descent(problem):
        yield Method("dual coordinate descent", descend_dual)
    steppers = _steppers(problem)
    exact = _exact_stepper(problem) if isinstance(loss, PowerLoss) and loss.p < 2.0 else None
    for make in steppers:
        if exact is not None and make.func is SvdStepper:
            break
        is_last = make is steppers[-1] and exact is None
        yield newton(make, kinked, _LAST_PATIENCE if is_last else _PATIENCE)
    if exact is not None:
        yield Method(
            "interior point",
            lambda referee, effort, *_: InteriorPoint(referee, exact, effort).run(),
        )
    if isinstance(loss, PowerLoss) and not loss.is_least_squares and (exact or not kinked):
        yield newton(steppers[-1], True, _LAST_PATIENCE)


def _exact_stepper(problem: LinearProblem) -> Stepper | None:
    design = problem.design
    if design.n_rows <= MAX_FACTOR_SIDE and design.n_columns > max(3 * design.n_rows, 500):
        return WoodburyStepper()
    return CholeskyStepper(design) if design.n_columns <= MAX_FACTOR_SIDE else None


def _steppers(problem: LinearProblem) -> list[partial[Stepper]]:
    design, penalty, kinked = problem.design, problem.penalty, _is_kinked(problem)
    is_dense = isinstance(design.storage, Dense)
    rough = is_dense and not kinked and design.storage.gram_work > _WORTH_FLOAT32
    steppers: list[partial[Stepper]] = []
    if not penalty.is_smooth:
        if not kinked:
            steppers.append(partial(WorkingSetStepper, design, rough=rough))
        return [*steppers, partial(WorkingSetStepper, design, exact=True)]
    by_columns, by_rows = _column_work(problem), _row_work(problem)
    is_scalar = penalty.l2.ndim == 1
    has_svd = is_scalar and design.n_columns <= MAX_FACTOR_SIDE // 4
    if (
        isinstance(problem.loss, PowerLoss)
        and problem.loss.is_least_squares
        and not penalty.l2.any()
    ):
        # Dependent columns leave a choice, and users expect the answer of least norm.
        if has_svd or design.n_rows * design.n_columns <= _SVD_ENTRIES:
            tall = [partial(CholeskyStepper, design, full_rank=True)] * (by_columns < np.inf)
            return [*tall, partial(SvdStepper)]
    if not _factorising_pays(problem):
        shares_gram = not is_scalar and design.n_columns <= MAX_FACTOR_SIDE // 4
        steppers.append(partial(ConjugateGradientStepper, shared_gram=shares_gram))
    if by_rows < by_columns:
        steppers.append(partial(WoodburyStepper))
    elif rough and by_columns < np.inf:
        steppers.append(partial(CholeskyStepper, design, rough=True))
    if by_columns < np.inf:
        steppers.append(partial(CholeskyStepper, design))
    if has_svd:
        steppers.append(partial(SvdStepper))
    return steppers or [partial(ConjugateGradientStepper)]

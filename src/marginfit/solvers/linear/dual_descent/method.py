"""Dual coordinate descent as a solver: when it is cheapest, and when it stops."""

import math

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.dual_descent.descent import Descent
from marginfit.solvers.watchdog import Watchdog

# The epochs after which the gap should have fallen by a fifth; else Newton's method takes over.
# Under momentum it can stand still for 200 (LinearSVR at C = 10 on 20 Newsgroups).
_PATIENCE, _LAST_PATIENCE = 300, 1000
_EPOCHS_PER_STEP = 4


class DualDescent(Solver[LinearProblem]):
    name = "dual coordinate descent"
    robustness = Robustness.FIRST_ORDER

    def accepts(self, problem: LinearProblem) -> bool:
        matrix, slacks = problem.design.matrix, problem.loss.slacks
        if not (problem.rows.in_memory and slacks and slacks.is_symmetric):
            return False
        if not (matrix.is_sparse or (not slacks.is_quadratic and matrix.stored_rows())):
            return False
        groups, width = problem.penalty.groups, problem.design.n_features
        if not (groups and groups.are_singletons and groups.bounds is None and width):
            return False
        l1, l2 = groups.l1[:width], problem.penalty.l2[:width]
        is_even = 0.0 < l2.min() == l2.max() and l1.min() == l1.max()
        return is_even and (matrix.is_sparse or problem.penalty.is_smooth)

    def cost(self, problem: LinearProblem) -> float:
        design = problem.design
        if design.matrix.is_sparse:
            work = costs.iterations(problem, tuning.EPOCH_OVERHEAD)
            if not problem.penalty.is_smooth:
                return work if _suits_l1(problem, work) else math.inf
            # Beside a factor of long rows, the number of epochs decides.
            is_long = design.matrix.n_entries > tuning.VISIT_OVERHEAD * design.n_rows
            if is_long and design.n_columns <= tuning.NARROW and problem.loss.is_smooth:
                return tuning.SPARSE_EPOCH * _expected_epochs(problem) * design.matrix.n_entries
            return work
        epoch = design.matrix.n_entries + tuning.VISIT_OVERHEAD * design.n_rows
        work = _expected_epochs(problem) * (epoch + tuning.DENSE_EPOCH_OVERHEAD)
        return work * (tuning.EPOCH_IF_SMOOTH if problem.loss.is_smooth else tuning.EPOCH_IF_KINKED)

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        bounds, budget, descent = attempt.bounds, attempt.budget, Descent(attempt)
        watchdog, caution = Watchdog(_LAST_PATIENCE if attempt.is_last else _PATIENCE), 1.0
        problem, most_visits = attempt.problem, math.inf
        if not (problem.design.matrix.is_sparse or attempt.is_last):
            most_epochs = tuning.MOST_EPOCH_OVERRUN * _expected_epochs(problem)
            most_visits = most_epochs * problem.design.n_rows
        while descent.epochs % _EPOCHS_PER_STEP or budget.allows_step():
            dual, gap = descent.epoch()
            budget.show(gap)
            watchdog.note(gap=gap)
            if gap * caution <= bounds.tol or descent.is_idle:
                primal = bounds.offer_primal(weights := descent.weights)
                if bounds.primal.value - dual <= bounds.tol * bounds.primal.value:
                    bounds.offer_dual(descent.duals, weights)
                if bounds.converged:
                    return
                caution = min(2.0 * caution, 4.0)
                descent.unshrink(primal.scores)
            if watchdog.has_stalled() or descent.visits > most_visits:
                break
        bounds.offer_primal(weights := descent.weights)
        bounds.offer_dual(descent.duals, weights)


def _suits_l1(problem: LinearProblem, work: float) -> bool:
    """Whether X is large both ways, and the L2 part is strong enough to keep the dual smooth."""
    design, loss, penalty = problem.design, problem.loss.slacks, problem.penalty
    assert loss is not None
    assert penalty.groups is not None
    if design.n_rows < tuning.NARROW or costs.factor_by_columns(problem) < work:
        return False
    norm = math.sqrt(design.matrix.squares.sum() / design.n_rows)
    reach = penalty.groups.l1[0] / penalty.l2[0] * norm
    return bool(reach <= tuning.LARGEST_DUAL_THRESHOLD * loss.typical_slack)


def _expected_epochs(problem: LinearProblem) -> float:
    """Over dense rows. They grow as the root of how far one row can move its own score."""
    design, loss = problem.design, problem.loss.slacks
    assert loss is not None
    square = float(design.matrix.squares.sum()) / design.n_rows / float(problem.penalty.l2[0])
    pull = float(loss.cost.mean() * loss.p * np.float64(loss.typical_slack) ** (loss.p - 2.0))
    root = math.sqrt(min(abs(pull * square), 1e100))
    return tuning.FEWEST_EPOCHS + tuning.EPOCHS_PER_ROOT * root

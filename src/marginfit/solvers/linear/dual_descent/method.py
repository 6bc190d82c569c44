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
# On dense rows (Fashion-MNIST and USPS): the passes that it takes, what one counts for against a
# Hessian, and how many times as many it may take before Newton's method goes on.
_FEWEST_PASSES, _PASSES_PER_ROOT, _SHARE_IF_SMOOTH, _SHARE_IF_KINKED = 5.0, 8.0, 1.2, 0.3
_VISIT_OVERHEAD, _DENSE_EPOCH_OVERHEAD, _MOST_OVERRUN = 100.0, 1e6, 3.0


class DualDescent(Solver[LinearProblem]):
    problem_type = LinearProblem
    name = "dual coordinate descent"
    robustness = Robustness.FIRST_ORDER

    def accepts(self, problem: LinearProblem) -> bool:
        matrix, slacks = problem.design.matrix.local, problem.loss.slacks
        if not (matrix and slacks and slacks.is_symmetric):
            return False
        if not (matrix.is_sparse or (matrix.stored_rows() and not slacks.is_quadratic)):
            return False
        l2 = problem.penalty.l2[: problem.design.n_features]
        return problem.penalty.is_smooth and l2.size > 0 and 0.0 < l2.min() == l2.max()

    def cost(self, problem: LinearProblem) -> float:
        if problem.design.local.is_sparse:
            return costs.iterations(problem, tuning.EPOCH_OVERHEAD)
        share = _SHARE_IF_SMOOTH if problem.loss.is_smooth else _SHARE_IF_KINKED
        design = problem.design
        epoch = design.matrix.n_entries + _VISIT_OVERHEAD * design.n_rows + _DENSE_EPOCH_OVERHEAD
        return share * _expected_passes(problem) * epoch

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        bounds, budget, descent = attempt.bounds, attempt.budget, Descent(attempt)
        watchdog, caution = Watchdog(_LAST_PATIENCE if attempt.is_last else _PATIENCE), 1.0
        problem, most_visits = attempt.problem, math.inf
        if not (problem.design.local.is_sparse or attempt.is_last):
            most_visits = _MOST_OVERRUN * _expected_passes(problem) * problem.design.n_rows
        while descent.epochs % _EPOCHS_PER_STEP or budget.allows_step():
            dual, gap = descent.epoch()
            budget.show(gap)
            watchdog.note(gap=gap)
            if gap * caution <= bounds.tol or descent.is_idle:
                primal = bounds.offer_primal(descent.weights)
                if bounds.primal.value - dual <= bounds.tol * bounds.primal.value:
                    bounds.offer_dual(descent.duals, descent.weights)
                if bounds.converged:
                    return
                caution = min(2.0 * caution, 4.0)
                descent.unshrink(primal.scores)
            if watchdog.has_stalled() or descent.visits > most_visits:
                break
        bounds.offer_primal(descent.weights)
        bounds.offer_dual(descent.duals, descent.weights)


def _expected_passes(problem: LinearProblem) -> float:
    """Over dense rows. They grow as the root of how far one row can move its own score."""
    design, loss = problem.design, problem.loss.slacks
    assert loss is not None
    square = float(design.matrix.squares.sum()) / design.n_rows / float(problem.penalty.l2[0])
    pull = float(loss.cost.mean() * loss.p * np.float64(loss.typical_slack) ** (loss.p - 2.0))
    return _FEWEST_PASSES + _PASSES_PER_ROOT * math.sqrt(min(abs(pull * square), 1e100))

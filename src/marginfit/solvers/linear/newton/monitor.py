"""Follows Newton's method: when a certificate is worth its cost, and when to give up."""

import math
from dataclasses import replace

from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.runtime.vectors import dot, plus
from marginfit.solvers.base import Attempt
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.line_search import Move
from marginfit.solvers.linear.newton.objective import Objective
from marginfit.solvers.watchdog import Watchdog

# The steps without progress that a solver is allowed, and the last one, which has no successor.
_PATIENCE, _LAST_PATIENCE = 25, 80
_STEPS_BETWEEN_OFFERS = 12
_FAR = 30.0  # times tol


class Monitor:
    def __init__(self, attempt: Attempt[LinearProblem], objective: Objective, rule: StepRule):
        self._problem, self._bounds, self._budget = attempt.problem, attempt.bounds, attempt.budget
        self._objective, self._rule = objective, rule
        self._watchdog = Watchdog(_LAST_PATIENCE if attempt.is_last else _PATIENCE)
        self._steps_since_offer, self._is_over = 0, False

    def wants_more(self) -> bool:
        return not self._is_over and self._budget.allows_step()

    def has_converged(self, model: Model, step: Step, move: Move) -> bool:
        """Take note of a step, and say whether the bounds have converged."""
        value, gap = self._value_and_gap(model, step, move)
        if not 0.0 <= value < math.inf:
            self._is_over = True
            return False
        objective, rounding = self._objective, 64.0 * EPSILON * value
        is_stuck = move.decrement <= rounding or move.length == 0.0
        self._steps_since_offer += 1
        is_due = self._steps_since_offer >= _STEPS_BETWEEN_OFFERS
        if (gap := gap + step.leftover) <= self._bounds.tol * value or is_stuck or is_due:
            if self._offer(model, value, is_stuck=is_stuck):
                return True
            self._steps_since_offer, gap = 0, value - self._bounds.dual.value
            self._watchdog.note(gap=gap)
        self._budget.show(gap / value if max(gap, 0.0) < value else 1.0)
        self._watchdog.note(objective=value, decrement=max(move.decrement, rounding))
        self._is_over = self._watchdog.has_stalled(hopeless=is_stuck and objective.is_final)
        self._is_over |= self._problem.has_no_minimum(objective.weights, objective.scores)
        return False

    def offer_last_point(self) -> None:
        self._bounds.offer_dual(self._objective.duals, self._objective.weights)
        self._bounds.offer_primal(self._objective.weights)

    def _value_and_gap(self, model: Model, step: Step, move: Move) -> tuple[float, float]:
        """The objective, and an estimate of the gap that takes no product with X."""
        objective, loss, penalty = self._objective, self._problem.loss, model.penalty
        penalty_value = penalty.value(objective.weights)
        value = move.value + penalty_value
        if move.is_exact:
            return value, 0.0
        if not loss.has_conjugate and move.length > 1.0 and len(penalty.free_columns):
            return value, value  # free weights are receding, and no tangent near here is feasible
        if not loss.has_conjugate:  # the bound will be a tangent, so only the decrement tells
            return value, move.decrement * (move.decrement / value if penalty.is_smooth else 1.0)
        reach = _FAR if objective.is_smoothed else 1.0
        is_far = move.decrement > reach * self._bounds.tol * value
        if is_far and (objective.is_smoothed or move.length != 1.0):
            return value, move.decrement
        rows, scores, untaken = self._problem.rows, objective.scores, 1.0 - move.length
        if objective.is_smoothed:
            value = rows.sum(Block.value, scores) + penalty_value
        dual = rows.sum(_dual_estimate, objective.predicted_duals, scores, step.change, untaken)
        dual += penalty.value(plus(model.weights, 1.0, step.direction))
        return value, value - max(self._bounds.dual.value, dual)

    def _offer(self, model: Model, value: float, *, is_stuck: bool) -> bool:
        bounds, objective = self._bounds, self._objective
        weights, goal = objective.weights, (1.0 - bounds.tol) * value
        point = bounds.offer_dual(objective.predicted_duals, weights)
        has_conjugate = self._problem.loss.has_conjugate
        may_refine = self._rule.keeps_factor if has_conjugate else is_stuck
        if point and bounds.dual.value < goal and may_refine and not model.is_exact:
            # Clipping or rounding has upset the optimality conditions, and a step restores them.
            upset = replace(model, weights=weights, correlations=point.correlations)
            if (step := self._rule.step(upset)) is not None and not has_conjugate:
                bounds.offer_dual_point(self._problem.tangent_after(weights, step.change))
            elif step is not None:
                duals = model.rows.keep(
                    Block.duals_after, point.duals, model.curvature, step.change
                )
                point = bounds.offer_dual(duals, weights)
        if point is not None:
            objective.workspace.remember_correlations(point.duals, point.correlations)
        is_close = is_stuck or bounds.dual.value >= goal
        if is_close or self._problem.is_perfect(weights, objective.scores, value):
            objective.workspace.remember_scores(weights, bounds.offer_primal(weights).scores)
        return bounds.converged


def _dual_estimate(
    block: Block, duals: Floats, scores: Floats, change: Floats, untaken: float
) -> float:
    """Fenchel's inequality, at the scores of the model's minimiser, bounds the dual value."""
    duals = block.loss.clip(duals)
    estimate = block.loss.dual_value(duals) - dot(duals, scores)
    return estimate - untaken * dot(duals, change) if untaken else estimate

"""Proximal Newton, inside a method of multipliers where the loss is not smooth enough.

Each step minimises a quadratic model of the loss plus the exact penalty, and searches along the
result (Lee, Sun and Saunders, 2014).
"""

import math
from dataclasses import replace

import numpy as np

from marginfit.matrix.blockwise import kept
from marginfit.problem.bounds import Bounds
from marginfit.problem.losses.base import Expansion, Smooth
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.newton.line_search import Move, search_line
from marginfit.solvers.linear.newton.multipliers import Multipliers
from marginfit.solvers.linear.steps.model import Model, Step, Stepper
from marginfit.solvers.linear.workspace import Workspace
from marginfit.solvers.rereading import Foresight
from marginfit.solvers.watchdog import Watchdog

_DAMPING = 1e-15
_ACCURACY = 0.1
_STEPS_BETWEEN_OFFERS = 12
_FAR = 30.0  # times tol


class Newton:
    def __init__(
        self,
        bounds: Bounds,
        workspace: Workspace,
        stepper: Stepper,
        weights: Floats,
        multipliers: Multipliers | None,
    ) -> None:
        self._referee, self._workspace, self._stepper = bounds, workspace, stepper
        self._problem = problem = bounds.problem
        self._is_quadratic = problem.is_least_squares
        self._weights, self._multipliers = weights, multipliers
        self._scores, self._foresight = workspace.scores(weights), Foresight(bounds)
        if not workspace.knows_scores(weights):
            self._foresight.opening(self._smooth, self._scores)
        value, duals, curvature = self._smooth.expand(self._scores)
        self._here = Expansion(value, workspace.familiar(duals), curvature)

    def run(self, budget: Budget, patience: int) -> None:
        """Step until the referee is satisfied, the effort is spent or progress stops."""
        bounds, watchdog, unoffered = self._referee, Watchdog(patience), 0
        while budget.allows_step():
            model = self._model()
            if (step := self._stepper.step(model)) is None:
                break
            move, duals, objective, gap = self._take(model, step)
            if not 0.0 <= objective < math.inf:
                break
            rounding = 64.0 * EPSILON * objective
            hopeless = move.decrement <= rounding or move.length == 0.0
            unoffered += 1
            gap += step.leftover
            if gap <= bounds.tol * objective or hopeless or unoffered >= _STEPS_BETWEEN_OFFERS:
                if self._offer(model, duals, objective, hopeless=hopeless):
                    return
                unoffered, gap = 0, objective - bounds.dual
                watchdog.note(gap=gap)
            budget.show(gap / objective if max(gap, 0.0) < objective else 1.0)
            if self._problem.has_no_minimum(self._weights, self._scores):
                break
            if self._multipliers is not None:
                hopeless &= self._multipliers.is_stiffest
                if self._multipliers.learn(move, step.change, rounding):
                    self._here = self._smooth.expand(self._scores)
            watchdog.note(objective=objective, decrement=max(move.decrement, rounding))
            if watchdog.has_stalled(hopeless=hopeless):
                break
        bounds.offer_dual(self._here.duals, self._weights)
        bounds.offer_primal(self._weights)

    @property
    def _smooth(self) -> Smooth:
        return self._problem.loss if self._multipliers is None else self._multipliers.envelope

    def _model(self) -> Model:
        problem, (_, duals, curvature) = self._problem, self._here
        if self._multipliers is not None:
            curvature = self._multipliers.braked(curvature)
        # A trace of damping keeps the step finite along directions with no curvature at all.
        typical = curvature.diagonal.sum() or np.abs(duals).sum() or 1.0
        self._foresight.model(self._here._replace(curvature=curvature))
        terms = self._workspace.sums(duals), curvature, _DAMPING * typical / duals.size, _ACCURACY
        return Model(problem.design, problem.penalty, self._weights, *terms, self._is_quadratic)

    def _take(self, model: Model, step: Step) -> tuple[Move, Floats, float, float]:
        """Move along the step. Return also a pull to offer, the objective, and the least gap that
        this pull could leave.

        The pull is the one that the model predicts, since it meets the optimality conditions in
        the weights.
        """
        if self._multipliers is None:
            self._foresight.step(self._here, self._scores, model, step)
        penalty, duals = model.penalty, self._here.duals - model.curvature.apply(step.change)
        exact = self._exact_move(model, step, duals) if self._is_quadratic else None
        move = exact or search_line(self._smooth, self._scores, self._here, model, step)
        self._weights = model.weights + move.length * step.direction
        self._scores, self._here = kept(move.scores), move.expansion
        smoothed = self._here.value + penalty.value(self._weights)
        if exact:
            return move, duals, smoothed, 0.0
        is_rough = self._multipliers is not None or move.length != 1.0
        reach = _FAR if self._multipliers else 1.0
        if is_rough and move.decrement > reach * self._referee.tol * smoothed:
            return move, duals, smoothed, move.decrement  # too far off to be worth a closer look
        return move, duals, *self._objective_and_gap(model, step, move, duals)

    def _exact_move(self, model: Model, step: Step, duals: Floats) -> Move | None:
        """The full step on a quadratic loss, unless rounding makes it a rise."""
        scores, penalty = self._scores + step.change, model.penalty
        there = Expansion(self._problem.loss.value(scores), kept(duals), model.curvature)
        before = self._here.value + penalty.value(model.weights)
        fall = before - (there.value + penalty.value(model.weights + step.direction))
        return Move(1.0, scores, there, 2.0 * fall) if fall >= 0.0 else None

    def _objective_and_gap(
        self, model: Model, step: Step, move: Move, duals: Floats
    ) -> tuple[float, float]:
        """Fenchel's inequality at the model's minimiser bounds the pull's dual value."""
        loss, penalty = self._problem.loss, model.penalty
        value = loss.value(move.scores) if self._multipliers else move.expansion.value
        clipped = loss.clip(duals)
        dual = loss.dual_value(clipped) - np.vdot(clipped, move.scores)
        dual += penalty.value(model.weights + step.direction)
        if move.length != 1.0:
            dual -= (1.0 - move.length) * np.vdot(clipped, step.change)
        objective = value + penalty.value(self._weights)
        return objective, objective - max(self._referee.dual, float(dual))

    def _offer(self, model: Model, duals: Floats, objective: float, *, hopeless: bool) -> bool:
        bounds = self._referee
        goal = (1.0 - bounds.tol) * objective
        self._foresight.offer(duals, self._weights)
        point = bounds.offer_dual(duals, self._weights)
        if point and bounds.dual < goal and self._stepper.keeps_factor and not self._is_quadratic:
            # Clipping has upset the optimality conditions, and the same factor restores them.
            upset = replace(model, weights=self._weights, sums=point.sums)
            if (step := self._stepper.step(upset)) is not None:
                duals = point.duals - model.curvature.apply(step.change)
                point = bounds.offer_dual(duals, self._weights)
        if point is not None:
            self._workspace.remember_sums(point.duals, point.sums)
        if hopeless or bounds.dual >= goal or self._is_perfect(objective):
            self._workspace.remember_scores(self._weights, bounds.offer_primal(self._weights))
        return bounds.converged

    def _is_perfect(self, objective: float) -> bool:
        return self._problem.is_perfect(self._weights, self._scores, objective)

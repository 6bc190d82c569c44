"""Proximal Newton, inside a method of multipliers where the loss is not smooth enough.

Each step minimises a quadratic model of the loss plus the exact penalty, and searches along the
result (Lee, Sun and Saunders, 2014).
"""

import math
import os

import numpy as np

from marginfit.problem.loss import Smooth
from marginfit.problem.power_loss import PowerLoss
from marginfit.problem.referee import Referee
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.solvers.effort import Effort
from marginfit.solvers.line_search import Move, search_line
from marginfit.solvers.multipliers import Multipliers
from marginfit.solvers.steps.model import Model, Step, Stepper
from marginfit.solvers.watchdog import Watchdog
from marginfit.solvers.workspace import Workspace

TRACE = float(os.environ.get("TRACE", 0))
_DAMPING = 1e-15
_ACCURACY = float(os.environ.get("ACC", 0.1))
_STEPS_BETWEEN_OFFERS = 12


class Newton:
    def __init__(
        self,
        referee: Referee,
        workspace: Workspace,
        stepper: Stepper,
        weights: Floats,
        multipliers: Multipliers | None,
    ) -> None:
        self._referee, self._workspace, self._stepper = referee, workspace, stepper
        self._problem = problem = referee.problem
        self._is_quadratic = isinstance(problem.loss, PowerLoss) and problem.loss.is_least_squares
        self._weights, self._multipliers = weights, multipliers
        self._scores = workspace.scores(weights)
        self._here = self._smooth.expand(self._scores)

    def run(self, effort: Effort, patience: int) -> None:
        """Step until the referee is satisfied, the effort is spent or progress stops."""
        referee, watchdog, unoffered = self._referee, Watchdog(patience), 0
        while effort.allows_step():
            model = self._model()
            if (step := self._stepper.step(model)) is None:
                break
            move, pull, objective, gap = self._take(model, step)
            if not 0.0 <= objective < math.inf:
                break
            rounding = 64.0 * EPSILON * objective
            hopeless = move.decrement <= rounding or move.length == 0.0
            if TRACE:
                print(
                    f"t={move.length:.3g} dec={move.decrement / objective:.2e} gap={gap / objective:.2e} left={step.leftover / objective:.1e} P={objective:.10g} band={np.count_nonzero(model.curvature.diagonal)} nnz={np.count_nonzero(self._weights)} s={getattr(self._smooth, 'stiffness', 0):.3g} D={referee.dual:.10g}"
                )
            unoffered += 1
            gap += step.leftover
            if gap <= referee.tol * objective or hopeless or unoffered >= _STEPS_BETWEEN_OFFERS:
                if self._offer(pull, objective, hopeless=hopeless):
                    return
                unoffered, gap = 0, objective - referee.dual
                watchdog.note(gap=gap)
            effort.show(gap / objective if gap < objective else 1.0)
            if self._problem.has_no_minimum(self._weights, self._scores):
                break
            if self._multipliers is not None:
                hopeless &= self._multipliers.is_stiffest
                if self._multipliers.learn(move, step.change, rounding):
                    self._here = self._smooth.expand(self._scores)
            watchdog.note(objective=objective, decrement=max(move.decrement, rounding))
            if watchdog.has_stalled(hopeless=hopeless):
                break
        referee.offer_pull(self._here.pull, self._weights)
        referee.offer_weights(self._weights)

    @property
    def _smooth(self) -> Smooth:
        return self._problem.loss if self._multipliers is None else self._multipliers.envelope

    def _model(self) -> Model:
        problem, (_, pull, curvature) = self._problem, self._here
        if self._multipliers is not None:
            curvature = self._multipliers.braked(curvature)
        # A trace of damping keeps the step finite along directions with no curvature at all.
        typical = curvature.diagonal.sum() or np.abs(pull).sum() or 1.0
        terms = self._workspace.sums(pull), curvature, _DAMPING * typical / pull.size, _ACCURACY
        return Model(problem.design, problem.penalty, self._weights, *terms)

    def _take(self, model: Model, step: Step) -> tuple[Move, Floats, float, float]:
        """Move along the step. Return also a pull to offer, the objective, and the least gap that
        this pull could leave.

        The pull is the one that the model predicts, since it meets the optimality conditions in
        the weights. Fenchel's inequality at the model's minimiser bounds its dual value.
        """
        loss, penalty = self._problem.loss, self._problem.penalty
        pull = self._here.pull - model.curvature.apply(step.change)
        move = search_line(self._smooth, self._scores, self._here, model, step)
        aim = model.weights + step.direction
        self._weights = aim if move.length == 1.0 else model.weights + move.length * step.direction
        self._scores, self._here = move.scores, move.expansion
        charge = penalty.value(self._weights)
        if self._is_quadratic and move.length == 1.0:  # the model was exact
            self._here = self._here._replace(pull=pull)
            return move, pull, self._here.value + charge, 0.0
        objective = charge + (loss.value(move.scores) if self._multipliers else self._here.value)
        pull = loss.clip(pull)
        dual = loss.dual_value(pull) - np.vdot(pull, move.scores) + charge
        if move.length != 1.0:
            dual += penalty.value(aim) - charge - (1.0 - move.length) * np.vdot(pull, step.change)
        return move, pull, objective, objective - max(self._referee.dual, float(dual))

    def _offer(self, pull: Floats, objective: float, *, hopeless: bool) -> bool:
        referee = self._referee
        if (point := referee.offer_pull(pull, self._weights)) is not None:
            self._workspace.remember_sums(point.pull, point.sums)
        if (
            hopeless
            or objective - referee.dual <= referee.tol * objective
            or self._is_perfect(objective)
        ):
            self._workspace.remember_scores(self._weights, referee.offer_weights(self._weights))
        return referee.converged

    def _is_perfect(self, objective: float) -> bool:
        return objective <= self._problem.perfect_fit_level(self._weights, objective)

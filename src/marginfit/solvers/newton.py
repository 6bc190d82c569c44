"""Proximal Newton, inside a method of multipliers where the loss is not smooth enough.

Each step minimises a quadratic model of the loss plus the exact penalty, and searches along the
result. A power loss with p near 1 is replaced by its envelope around the current multipliers,
which are updated, and the envelope stiffened, whenever that smooth problem is nearly solved
(Rockafellar, 1976; Li, Sun and Toh, 2018).
"""

import math
import os

import numpy as np

from marginfit.problem.envelope import Envelope
from marginfit.problem.loss import Smooth
from marginfit.problem.power_loss import PowerLoss
from marginfit.problem.referee import Referee
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.solvers.effort import Effort
from marginfit.solvers.line_search import Move, search_line
from marginfit.solvers.steps.model import Model, Step, Stepper
from marginfit.solvers.watchdog import Watchdog
from marginfit.solvers.workspace import Workspace

T = lambda k, d: float(os.environ.get(k, d))
_STIFFENING = T("GROW", 3.0)
_FIRST_STIFFNESS = T("S0", 0.5)
_INNER_SHARE = T("KAPPA", 0.3)
_LM = T("LM", 0.1)
TRACE = T("TRACE", 0)
_MAX_STIFFNESS = 1e9
_LEAST_DAMPING = 1e-15
_STEPS_BETWEEN_OFFERS = 12


class Newton:
    def __init__(
        self, referee: Referee, workspace: Workspace, stepper: Stepper, effort: Effort
    ) -> None:
        self._referee, self._workspace, self._stepper = referee, workspace, stepper
        self._problem, self._effort = referee.problem, effort
        loss = self._problem.loss
        self._is_quadratic = isinstance(loss, PowerLoss) and loss.is_least_squares
        self._damping, self._accuracy = 0.0, 0.1

    def run(self, weights: Floats, multipliers: Floats | None, patience: int) -> None:
        """Step until the referee is satisfied, the effort is spent or progress stops.

        Given ``multipliers``, the method of multipliers starts from them.
        """
        problem, referee, watchdog = self._problem, self._referee, Watchdog(patience)
        self._weights = weights
        self._scores = problem.design.matvec(weights) if weights.any() else 0.0 * referee.scores
        self._set_smooth(problem.loss if multipliers is None else self._first_envelope(multipliers))
        unoffered = 0
        while self._effort.allows_step():
            model = self._model()
            if (step := self._stepper.step(model)) is None:
                break
            # The pull that the model predicts satisfies the optimality conditions in the weights.
            predicted = self._here.pull - model.curvature.apply(step.change)
            aim = model.weights + step.direction, self._scores + step.change
            move = self._advance(model, step, predicted)
            objective, gap = self._estimate(predicted, *aim)
            if not math.isfinite(objective):
                break
            unoffered += 1
            hopeless = move.decrement <= 64.0 * EPSILON * objective or move.length == 0.0
            if TRACE:
                print(
                    f"t={move.length:.3g} dec={move.decrement / objective:.2e} gap={gap / objective:.2e} left={step.leftover / objective:.1e} P={objective:.10g} band={np.count_nonzero(model.curvature.diagonal)} nnz={np.count_nonzero(self._weights)} s={getattr(self._smooth, 'stiffness', 0):.3g} damp={self._damping:.1e} D={referee.dual:.10g}"
                )
            is_promising = gap + step.leftover <= referee.tol * objective
            if is_promising or hopeless or unoffered >= _STEPS_BETWEEN_OFFERS:
                unoffered = 0
                if self._offer(predicted, objective, hopeless=hopeless):
                    return
                watchdog.note(gap=1.0 - referee.dual / objective if objective else 0.0)
            else:
                self._effort.show(gap / objective + min(step.leftover / objective, 1.0))
            if problem.has_no_minimum(self._weights, self._scores):
                break
            if isinstance(self._smooth, Envelope):
                hopeless &= self._smooth.stiffness >= self._max_stiffness
                self._update_multipliers(self._smooth, move, objective)
            watchdog.note(objective=objective, decrement=max(move.decrement, EPSILON * objective))
            if watchdog.has_stalled(hopeless=hopeless):
                break
        referee.offer_pull(self._here.pull, self._weights)
        referee.offer_weights(self._weights)

    def _set_smooth(self, smooth: Smooth) -> None:
        self._smooth, self._here = smooth, smooth.expand(self._scores)

    def _model(self) -> Model:
        here, problem = self._here, self._problem
        typical = here.curvature.diagonal.sum() or np.abs(here.pull).sum() or 1.0
        damping = max(self._damping, _LEAST_DAMPING * typical / here.pull.size)
        sums = self._workspace.sums(here.pull)
        terms = self._weights, sums, here.curvature, damping, self._accuracy
        return Model(problem.design, problem.penalty, *terms)

    def _advance(self, model: Model, step: Step, predicted: Floats) -> Move:
        move = search_line(self._smooth, self._scores, self._here, model, step)
        self._weights = model.weights + move.length * step.direction
        self._scores, self._here = move.scores, move.expansion
        if self._is_quadratic and move.length == 1.0:
            self._here = self._here._replace(pull=predicted)
        self._adapt_damping(model, step, move)
        return move

    def _adapt_damping(self, model: Model, step: Step, move: Move) -> None:
        """A step that had to be cut short ran along a direction in which the model is too flat."""
        if move.length >= 0.5:
            self._damping *= 0.1 if move.length < 1.0 else 0.01
        elif move.length < _LM and move.decrement > 0.0:
            reach = (step.direction.T**2 @ model.design.positive_squares).sum()
            self._damping += _LM * move.decrement / (max(move.length, 1e-12) * reach)

    def _estimate(self, pull: Floats, weights: Floats, scores: Floats) -> tuple[float, float]:
        """The objective, and a lower bound on the gap that this pull could certify.

        Fenchel's inequality at the model's minimiser stands in for the product with X.
        """
        loss, penalty = self._problem.loss, self._problem.penalty
        self._loss_value = self._here.value if self._smooth is loss else loss.value(self._scores)
        objective = self._loss_value + penalty.value(self._weights)
        pull = loss.clip(pull)
        dual = loss.dual_value(pull) - float(np.vdot(pull, scores)) + penalty.value(weights)
        return objective, objective - max(self._referee.dual, dual)

    def _offer(self, pull: Floats, objective: float, *, hopeless: bool) -> bool:
        referee = self._referee
        if (point := referee.offer_pull(pull, self._weights)) is not None:
            self._workspace.remember(point.pull, point.sums)
        if hopeless or objective - referee.dual <= referee.tol * objective:
            referee.offer_weights(self._weights)
        self._effort.show(1.0 - referee.dual / objective if objective else 0.0)
        return referee.converged

    def _first_envelope(self, multipliers: Floats) -> Envelope:
        loss = self._problem.loss
        assert isinstance(loss, PowerLoss)
        typical_slack = float(loss.slack(0.0 * self._scores).mean()) or 1.0
        unit = loss.p * typical_slack ** (loss.p - 2.0)
        self._max_stiffness = _MAX_STIFFNESS * unit
        return Envelope.around(loss, multipliers, _FIRST_STIFFNESS * unit)

    def _update_multipliers(self, envelope: Envelope, move: Move, objective: float) -> None:
        """Move on once the smooth problem's own error is small beside that of smoothing."""
        loss, pull = envelope.loss, self._here.pull
        smoothing = self._loss_value - loss.dual_value(pull) + float(pull @ self._scores)
        if move.decrement <= max(_INNER_SHARE * smoothing, 64.0 * EPSILON * objective):
            stiffness = min(_STIFFENING * envelope.stiffness, self._max_stiffness)
            self._set_smooth(Envelope.around(loss, pull, stiffness))

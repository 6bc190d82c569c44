"""The function that Newton's method minimises, and the point that it has reached."""

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.base import Expansion, Smooth
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.solvers.base import Attempt
from marginfit.solvers.linear.model import Model, Step
from marginfit.solvers.linear.newton.line_search import Move, search_line
from marginfit.solvers.linear.newton.prefetch import Prefetcher
from marginfit.solvers.linear.workspace import Workspace

# A trace of damping keeps the step finite along directions with no curvature at all.
_DAMPING = 1e-15
_ACCURACY = 0.1


class Objective:
    """The problem's own objective. ``predicted_duals`` are those of the last model's minimiser.

    They meet the optimality conditions in the weights, and so give the best dual bound.
    """

    is_smoothed = False  # whether ``smooth`` only stands in for the loss
    is_final = True  # whether it will stay as it is

    def __init__(self, attempt: Attempt[LinearProblem], smooth: Smooth | None = None) -> None:
        self.problem, self.weights = attempt.problem, attempt.weights
        self.workspace: Workspace = attempt.workspace
        self.smooth: Smooth = smooth or self.problem.loss
        self._tol = attempt.bounds.tol
        self.prefetcher = Prefetcher(self.problem, attempt.bounds.tol)
        self.scores = self.workspace.scores(self.weights)
        if not self.workspace.knows_scores(self.weights):
            self.prefetcher.initial_model(self.smooth, self.scores)
        value, duals, curvature = self.smooth.expand(self.scores)
        self.here = Expansion(value, self.workspace.known_duals_near(duals), curvature)
        self.predicted_duals = self.here.duals

    def quadratic_model(self) -> Model:
        problem, duals, curvature = self.problem, self.here.duals, self.model_curvature()
        self.prefetcher.model(duals, curvature)
        typical = curvature.diagonal.sum() or np.abs(duals).sum() or 1.0
        return Model(
            problem.design,
            problem.penalty,
            problem.penalty.l2,
            self.weights,
            self.workspace.correlations(duals),
            curvature,
            _DAMPING * typical / duals.size,
            _ACCURACY,
            problem.loss.is_quadratic,
            self.here.value,
            self._tol,
        )

    def model_curvature(self) -> Curvature:
        return self.here.curvature

    def line_search(self, model: Model, step: Step) -> Move:
        """Move along the step."""
        if not self.is_smoothed:
            self.prefetcher.full_step(self.here, self.scores, model, step)
        self.predicted_duals = self.here.duals - model.curvature.apply(step.change)
        move = self._exact_move(model, step, self.predicted_duals) if model.is_exact else None
        move = move or search_line(self.smooth, self.scores, self.here, model, step)
        self.weights = model.penalty.clip(model.weights + move.length * step.direction)
        self.scores, self.here = model.design.matrix.keep(move.scores), move.expansion
        return move

    def after_step(self, step: Step, move: Move) -> None:
        """The place to change ``smooth``."""

    def _exact_move(self, model: Model, step: Step, duals: Floats) -> Move | None:
        """The full step on a quadratic loss, unless rounding makes it a rise."""
        scores, penalty = self.scores + step.change, model.penalty
        value = self.problem.loss.value(scores)
        there = Expansion(value, model.design.matrix.keep(duals), model.curvature)
        before = self.here.value + penalty.value(model.weights)
        fall = before - (there.value + penalty.value(model.weights + step.direction))
        return Move(1.0, scores, there, 2.0 * fall, is_exact=True) if fall >= 0.0 else None

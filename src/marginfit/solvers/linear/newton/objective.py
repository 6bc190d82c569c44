"""The function that Newton's method minimises, and the point that it has reached."""

import math
from dataclasses import replace
from operator import attrgetter

import numpy as np

from marginfit.matrix.rows import PerRow, Rows
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.base import Smooth
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.vectors import dot, plus, total
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt
from marginfit.solvers.linear.model import Model, Step
from marginfit.solvers.linear.newton.line_search import Move, search_line
from marginfit.solvers.linear.newton.point import Point
from marginfit.solvers.linear.workspace import Workspace

# A trace of damping keeps the step finite along directions with no curvature at all.
_DAMPING = 1e-15
_ACCURACY = 0.1


class Objective:
    """The problem's own objective. ``predicted_duals`` are those of the last model's minimiser.

    They meet the optimality conditions in the weights, and so give the best dual bound.
    """

    is_smoothed = False  # whether a smooth function stands in for the loss
    is_final = True  # whether that function will stay as it is
    value: float  # of that function, from the first quadratic model on

    def __init__(self, attempt: Attempt[LinearProblem], smooth: Smooth | None = None) -> None:
        self.problem, self.weights = attempt.problem, attempt.weights
        self.workspace: Workspace = attempt.workspace
        self._tol, rows = attempt.bounds.tol, attempt.problem.rows
        self.here: Rows[Point] = rows.map(
            Point.of, self.workspace.scores(rows, self.weights), smooth
        )
        if (known := self.workspace.known_duals_near(rows, self.duals)) is not None:
            self.here = self.here.map(replace, duals=known)
        self.predicted_duals = self.duals

    @property
    def scores(self) -> PerRow:
        scores: PerRow = self.here.keep(attrgetter("scores"))
        return scores

    @property
    def duals(self) -> PerRow:
        duals: PerRow = self.here.keep(attrgetter("duals"))
        return duals

    def quadratic_model(self) -> Model:
        problem, duals, curvature = self.problem, self.duals, self.model_curvature()
        if problem.design.matrix.is_reread:
            problem.rows.each(_take_products_of_model, duals, curvature)
        self.value, typical = self.here.sum(_value_and_curvature, curvature)
        typical = typical or self.here.sum(_size_of_duals)
        n_scores = problem.design.n_rows * math.prod(problem.loss.score_shape)
        return Model(
            problem.rows,
            problem.penalty,
            problem.penalty.l2,
            self.weights,
            self.workspace.correlations(problem.rows, duals),
            curvature,
            _DAMPING * (typical or 1.0) / n_scores,
            _ACCURACY,
            problem.loss.is_quadratic,
            self.value,
            self._tol,
        )

    def model_curvature(self) -> Curvature:
        curvature: Curvature = self.here.keep(attrgetter("curvature"))
        return curvature

    def line_search(self, model: Model, step: Step) -> Move:
        """Move along the step."""
        self.predicted_duals = model.rows.keep(
            Block.duals_after, self.duals, model.curvature, step.change
        )
        if self.problem.design.matrix.is_reread and not self.is_smoothed:
            self._share_pass_with_what_follows(model, step)
        move = self._exact_move(model, step) if model.is_exact else None
        move = move or search_line(self.here, self.value, model, step)
        self.weights = model.penalty.clip(plus(model.weights, move.length, step.direction))
        self.here, self.value = move.there, move.value
        return move

    def after_step(self, step: Step, move: Move) -> None:
        """The place to change the smooth function."""

    def _exact_move(self, model: Model, step: Step) -> Move | None:
        """The full step on a quadratic loss, unless rounding makes it a rise."""
        there = self.here.map(Point.moved_exactly, step.change, self.predicted_duals)
        value = there.sum(attrgetter("value"))
        before = self.value + model.penalty.value(model.weights)
        fall = before - (value + model.penalty.value(model.weights + step.direction))
        return Move(1.0, there, value, 2.0 * fall, is_exact=True) if fall >= 0.0 else None

    def _share_pass_with_what_follows(self, model: Model, step: Step) -> None:
        """The step has to read X. The same pass serves the certificate, or else the next model."""
        rows, fall = self.problem.rows, dot(step.direction, model.descent())
        objective = self.value + model.penalty.value(model.weights)
        if model.is_exact or fall <= math.sqrt(self._tol) * objective:  # a step squares the error
            weights = model.penalty.clip(model.weights + step.direction)
            rows.each(_take_products_of_certificate, self.predicted_duals, weights)
        else:
            there = self.here.map(Point.moved, step.change, 1.0)
            duals, curvature = there.keep(attrgetter("duals")), there.keep(attrgetter("curvature"))
            rows.each(_take_products_of_model, duals, curvature)


def _value_and_curvature(point: Point, curvature: Curvature) -> tuple[float, float]:
    return point.value, total(curvature.diagonal)


def _size_of_duals(point: Point) -> float:
    return float(np.abs(point.duals).sum())


def _take_products_of_model(block: Block, duals: Floats, curvature: Curvature) -> None:
    """The block's matrix remembers them."""
    block.correlations(duals)
    if curvature.is_diagonal and block.design.n_columns <= tuning.NARROW_IF_REREAD:
        block.hessian(curvature)


def _take_products_of_certificate(block: Block, duals: Floats, weights: Floats) -> None:
    block.correlations(block.loss.clip(duals))
    block.scores(weights)

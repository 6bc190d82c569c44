"""A linear problem: minimise f(Xw + b) + g(w)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginfit.matrix.base import Matrix
from marginfit.matrix.design import Design
from marginfit.problem.base import NEGLIGIBLE_SHARE, DualPoint, PrimalPoint
from marginfit.problem.feasibility import balance, project, rounding_of_sums, tangent
from marginfit.problem.linear.centring import add_origin
from marginfit.problem.losses.base import Loss
from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.compensated import sum_in_two_parts


@dataclass(frozen=True)
class LinearProblem:
    """Solvers work on *weights*: w, then the intercept of the centred columns and target."""

    design: Design
    loss: Loss
    penalty: Penalty
    target_offset: Any = 0.0  # a number, or one for each score
    shares_hessian: bool = False  # with other targets, or with other points of a path

    def zero_weights(self) -> Floats:
        """Or the nearest that the penalty allows."""
        return self.penalty.clip(np.zeros(self.penalty.l2.shape))

    def zero_scores(self) -> Floats:
        return self.design.matrix.zeros(self.loss.score_shape)

    def take_columns(self, columns: Indices) -> LinearProblem:
        if len(columns) == self.design.n_columns:
            return self
        design, penalty = self.design.take_columns(columns), self.penalty.take(columns)
        return replace(self, design=design, penalty=penalty)

    def split(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients and intercept for the data as the user gave them, and how far the
        intercept's rounding moves the scores."""
        if not self.design.intercept:
            zero = np.zeros(weights.shape[1:])
            return weights, zero, zero
        high, low = add_origin(self.design, self.target_offset, weights[:-1], weights[-1])
        if self.loss.ignores_common_shift:
            mean = np.broadcast_to(high.mean(axis=-1, keepdims=True), high.shape)
            high, low = sum_in_two_parts(np.array([high, low, -mean]))
        return weights[:-1], np.asarray(high), np.asarray(-low)

    def join(self, coef: Floats, intercept: Floats | float) -> Floats:
        """The inverse of ``split``."""
        coef = np.array(coef, dtype=np.float64, order="C")
        if not self.design.intercept:
            return coef
        centred = -add_origin(self.design, self.target_offset, coef, -np.asarray(intercept))[0]
        return np.concatenate([coef, np.asarray(centred)[None]])

    def objective(self, weights: Floats, scores: Floats) -> float:
        return self.loss.value(scores) + self.penalty.value(weights)

    def primal_point(self, weights: Floats, tol: float) -> PrimalPoint:
        weights = self.penalty.clip(weights).copy()
        return self.upper_bound(weights, self.design.matvec(weights), tol)

    def dual_point(self, duals: Floats, weights: Floats) -> DualPoint | None:
        feasible, value = self.meet_equalities(duals, weights)
        if feasible is None:
            return None
        return self.lower_bound(feasible, self.design.rmatvec(feasible), weights, value)

    def upper_bound(
        self, weights: Floats, scores: Floats, tol: float, objective: float | None = None
    ) -> PrimalPoint:
        """The ``objective``, which is computed if not given, and any error bound that matters."""
        value = self.objective(weights, scores) if objective is None else objective
        if self.is_perfect(weights, scores, value):
            return PrimalPoint(value, weights, scores, is_perfect=True)
        error = self._error_bound(weights, scores, value, NEGLIGIBLE_SHARE * tol * value)
        return PrimalPoint(value + error + self.loss.cancellation(scores), weights, scores)

    def meet_equalities(self, duals: Floats, weights: Floats) -> tuple[Floats | None, float | None]:
        """Dual variables near these that are in the loss's domain and meet the constraints of the
        free columns; and −f*(−β), if only a tangent can give it."""
        free, loss = self.penalty.free_columns, self.loss
        if loss.has_conjugate and len(free) == 0:
            return loss.clip(duals), None
        if loss.has_conjugate and duals.ndim == 1 and self.design.intercept and len(free) == 1:
            return balance(loss, duals), None
        at_bounds = self.penalty.at_bounds(weights)
        at_bounds = at_bounds and (at_bounds[0][free], at_bounds[1][free])
        if loss.has_conjugate:
            return project(loss, duals, self._free_design, at_bounds), None
        return tangent(loss, self.design.matvec(weights), self._free_design, at_bounds)

    def lower_bound(
        self,
        duals: Floats,
        correlations: Floats,
        weights: Floats,
        tangent_value: float | None = None,
        strength: float = 1.0,
    ) -> DualPoint:
        """For what ``meet_equalities`` returned, under the penalty times a ``strength`` t.

        The conjugate of t·g at u is t·g*(u/t).
        """
        rounding = rounding_of_sums(duals) / strength
        per_unit = correlations if strength == 1.0 else correlations / strength
        design = self.design
        norms = design.norms_on(duals) if design.has_large_entries else design.norms
        scale, conjugate = self.penalty.conjugate(per_unit, weights, norms, rounding)
        if tangent_value is None:
            value = self.loss.dual_value(duals if scale == 1.0 else scale * duals)
        else:  # the dual is concave, and at least 0 at β = 0
            value = scale * tangent_value
        # The loss's terms cancel as the scores do, and its targets were rounded too.
        error = scale * strength * rounding * self.score_rounding(weights) / EPSILON
        return DualPoint(value - strength * conjugate - error, duals, correlations, scale)

    def score_rounding(self, weights: Floats) -> float:
        """The rounding error of a typical score."""
        reach = self.design.norms.dot(abs(weights))
        size = float(reach if weights.ndim == 1 else reach.max())
        return EPSILON * size / math.sqrt(self.design.n_rows) + self.loss.target_rounding

    def has_no_minimum(self, weights: Floats, scores: Floats) -> bool:
        """Whether unpenalised columns separate the classes, so a log-loss only tends to 0."""
        free = self.penalty.free_columns
        if len(free) <= self.design.intercept or not self.loss.separates(scores):
            return False
        moving, doubled = weights[free], weights.copy()
        doubled[free] = 1e6 * moving
        is_bounded = not np.array_equal(self.penalty.clip(doubled), doubled)
        return not is_bounded and self.loss.separates(self._free_design.matvec(moving))

    def is_perfect(self, weights: Floats, scores: Floats, objective: float) -> bool:
        """Whether the objective is zero but for rounding, so that no penalised weight acts."""
        if not objective <= self._highest_perfect_level:
            return False
        sizes = np.abs(weights)
        reach = sizes * self.design.norms / np.sqrt(self.design.n_rows)
        if np.delete(reach, self.penalty.free_columns).sum() > 64.0 * EPSILON * reach.sum():
            return False
        origin = np.abs(self.design.matrix.offsets) @ sizes[: self.design.n_features]
        return self.loss.fits_to_rounding(scores, self.target_offset, float(origin))

    def constant_fit(self) -> Floats | None:
        """The weights of a constant that leaves no slack. No step reaches that optimum of 0."""
        if self.loss.slacks is None:
            return None
        low, high = self.loss.slacks.shared_interval
        constant = min(max(0.0, low), high) if self.design.intercept else 0.0
        if not low <= constant <= high or (weights := self.zero_weights()).any():
            return None
        weights[self.design.n_features :] = constant
        return weights

    def _error_bound(
        self, weights: Floats, scores: Floats, objective: float, negligible: float
    ) -> float:
        """How much rounding in the scores may hide of the loss, or 0 if that is ``negligible``.

        It matters with a hard margin, where C times one rounding error can exceed ``tol``, and
        where large weights cancel.
        """
        rounding = self.score_rounding(weights)
        if not rounding * self.loss.lipschitz(objective) > negligible:
            return 0.0
        value, duals, _ = self.loss.expand(scores)
        moved = self.loss.value(scores + rounding) + self.loss.value(scores - rounding)
        error = max(moved - 2.0 * value, 0.0) + rounding * float(np.sqrt(np.vdot(duals, duals)))
        return error if error > negligible + 8.0 * EPSILON * value else 0.0

    @cached_property
    def _highest_perfect_level(self) -> float:
        return self.loss.highest_perfect_level(self.target_offset)

    @cached_property
    def _free_design(self) -> Design:
        return self.design.take_columns(self.penalty.free_columns)


def svm_problem(features: Matrix, loss: Loss, origin: float = 0.0) -> LinearProblem:
    """‖w‖²/2 + f(Xw + b)."""
    l2 = np.append(np.ones(features.shape[1]), 0.0)
    return LinearProblem(Design(features, True), loss, ElasticNetPenalty(0.0 * l2, l2), origin)

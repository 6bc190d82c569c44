"""A linear problem: minimise f(Xw + b) + g(w)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from marginfit.matrix.base import Matrix
from marginfit.matrix.design import Design
from marginfit.matrix.rows import InMemory, PerRow, Rows
from marginfit.problem.base import NEGLIGIBLE_SHARE, DualPoint, PrimalPoint
from marginfit.problem.block import Block
from marginfit.problem.feasibility import (
    balance,
    norms_on,
    project,
    rounding_of_sums,
    tangent,
    tangent_value,
)
from marginfit.problem.losses.base import Loss
from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.compensated import compensated_dot

_TINY_CHANGE, _THIRD_ORDER_MARGIN = 1e-4, 100.0
# A typical score's rounding is only about two standard deviations, where a few rows have most of β.
_FIRST_ORDER_MARGIN = 3.0
_KIND_OF_LOSS = (
    "score_shape",
    "is_quadratic",
    "is_smooth",
    "has_conjugate",
    "has_diagonal_curvature",
    "ignores_common_shift",
    "target_rounding",
)


@dataclass(frozen=True)
class LinearProblem:
    """Solvers work on *weights*: w, then the intercept of the centred columns, less ``origin``."""

    rows: Rows[Block]
    penalty: Penalty
    origin: Any = 0.0  # the score from which the loss measures; or one for each score
    shares_hessian: bool = False  # with other targets, or with other points of a path

    @classmethod
    def in_memory(
        cls, design: Design, loss: Loss, penalty: Penalty, origin: Any = 0.0
    ) -> LinearProblem:
        return cls(InMemory(Block(design, loss)), penalty, origin)

    @cached_property
    def design(self) -> Design:
        return self.rows.design

    @cached_property
    def loss(self) -> Loss:
        """Unless the rows are in memory, it says what kind of loss it is and nothing more."""
        if self.rows.in_memory is not None:
            return self.rows.in_memory.loss
        kinds = self.rows.each(_kind_of_loss)
        kind = kinds[0]
        kind.is_quadratic = all(each.is_quadratic for each in kinds)
        kind.target_rounding = max(each.target_rounding for each in kinds)
        return cast(Loss, kind)

    def zero_weights(self) -> Floats:
        """Or the nearest that the penalty allows."""
        return self.penalty.clip(np.zeros(self.penalty.l2.shape))

    def zero_scores(self) -> PerRow:
        return self.rows.keep(Block.zeros)

    def scores(self, weights: Floats) -> PerRow:
        return self.rows.keep(Block.scores, weights)

    def duals_at(self, scores: PerRow) -> PerRow:
        return self.rows.keep(Block.duals, scores)

    def take_columns(self, columns: Indices) -> LinearProblem:
        if len(columns) == self.design.n_columns:
            return self
        return replace(
            self, rows=self.rows.take_columns(columns), penalty=self.penalty.take(columns)
        )

    def at_strength(self, strength: float) -> LinearProblem:
        return replace(self, penalty=self.penalty.scaled(strength))

    def split(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients and intercept for the data as the user gave them, and how far the
        intercept's rounding moves the scores."""
        if not self.design.intercept:
            zero = np.zeros(weights.shape[1:])
            return weights, zero, zero
        high, low = self._uncentred(weights[:-1], weights[-1])
        if self.loss.ignores_common_shift:
            mean = np.broadcast_to(high.mean(axis=-1, keepdims=True), high.shape)
            high, low = compensated_dot(-np.ones(1), mean[None], high, low)
        return weights[:-1], np.asarray(high), np.asarray(-low)

    def join(self, coef: Floats, intercept: Floats | float) -> Floats:
        """The inverse of ``split``."""
        coef = np.array(coef, dtype=np.float64, order="C")
        if not self.design.intercept:
            return coef
        centred = -self._uncentred(coef, -np.asarray(intercept))[0]
        return np.concatenate([coef, np.asarray(centred)[None]])

    def _uncentred(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """intercept + origin − the columns' means · coef, in two parts: its terms can be huge."""
        means = self.design.matrix.offsets
        moved = (means != 0.0).nonzero()[0]
        return compensated_dot(-means[moved], coef.take(moved, axis=0), intercept, self.origin)

    def objective(self, weights: Floats, scores: PerRow) -> float:
        return self.rows.sum(Block.value, scores) + self.penalty.value(weights)

    def primal_point(self, weights: Floats, tol: float) -> PrimalPoint:
        weights = self.penalty.clip(weights).copy()
        return self.upper_bound(weights, self.scores(weights), tol)

    def dual_point(self, duals: PerRow, weights: Floats) -> DualPoint | None:
        feasible, value = self.meet_equalities(duals, weights)
        if feasible is None:
            return None
        correlations = self.rows.sum(Block.correlations, feasible)
        return self.lower_bound(feasible, correlations, weights, value)

    def tangent_after(self, weights: Floats, change: Floats) -> DualPoint | None:
        """The tangent after a change of the scores, to second order, if it is tiny.

        Adding it to the scores would round it away, though it may move Xᵀβ by more than a weak
        penalty allows. The bound allows for the third order: for a log-sum-exp, that is at
        most a few times the change's largest entry times the second.
        """
        block, size = self.rows.in_memory, float(np.abs(change).max())
        if block is None or len(self.penalty.free_columns) or not size <= _TINY_CHANGE:
            return None
        expansion = block.expand(scores := block.scores(weights))
        pull = expansion.curvature.apply(change)
        value = tangent_value(block, scores, expansion) - block.dot(pull, scores + change / 2.0)
        duals = expansion.duals - pull
        value -= _THIRD_ORDER_MARGIN * size * math.sqrt(abs(block.dot(pull, change) * value))
        return self.lower_bound(duals, block.correlations(duals), weights, value)

    def upper_bound(
        self, weights: Floats, scores: PerRow, tol: float,
        objective: float | None = None, rounding: float | None = None,
    ) -> PrimalPoint:  # fmt: skip
        """The ``objective`` and any error bound that matters. It and the ``score_rounding`` are
        computed if not given."""
        value = self.objective(weights, scores) if objective is None else objective
        if self.is_perfect(weights, scores, value):
            return PrimalPoint(value, weights, scores, is_perfect=True)
        rounding = self.score_rounding(weights) if rounding is None else rounding
        lipschitz, cancellation = self.rows.sum(_lipschitz_and_cancellation, value, scores)
        error = self._error_bound(rounding, scores, lipschitz, NEGLIGIBLE_SHARE * tol * value)
        return PrimalPoint(value + error + cancellation, weights, scores)

    def meet_equalities(self, duals: PerRow, weights: Floats) -> tuple[PerRow | None, float | None]:
        """Dual variables near these that are in the loss's domain and meet the constraints of the
        free columns; and −f*(−β), if only a tangent can give it."""
        free, loss = self.penalty.free_columns, self.loss
        if loss.has_conjugate and len(free) == 0:
            return self.rows.keep(Block.clip, duals), None
        if loss.has_conjugate and not loss.score_shape and self.design.intercept and len(free) == 1:
            return balance(self.rows, duals), None
        at_bounds = self.penalty.at_bounds(weights)
        at_bounds = at_bounds and (at_bounds[0][free], at_bounds[1][free])
        if loss.has_conjugate:
            return project(self._free_rows, duals, at_bounds), None
        return tangent(self._free_rows, self.scores(weights), at_bounds)

    def lower_bound(
        self,
        duals: PerRow,
        correlations: Floats,
        weights: Floats,
        tangent_value: float | None = None,
        strength: float = 1.0,
    ) -> DualPoint:
        """For what ``meet_equalities`` returned, under the penalty times a ``strength`` t.

        The conjugate of t·g at u is t·g*(u/t).
        """
        rounding = rounding_of_sums(self.rows, duals) / strength
        per_unit = correlations if strength == 1.0 else correlations / strength
        norms = norms_on(self.rows, duals)
        scale, conjugate = self.penalty.conjugate(per_unit, weights, norms, rounding)
        if tangent_value is None:
            value = self.rows.sum(Block.dual_value, duals, scale)
        else:  # the dual is concave, and at least 0 at β = 0
            value = scale * tangent_value
        # The loss's terms cancel as the scores do, and its targets were rounded too.
        error = scale * strength * rounding * self.score_rounding(weights) / EPSILON
        return DualPoint(value - strength * conjugate - error, duals, correlations, scale)

    def score_rounding(self, weights: Floats) -> float:
        """The rounding error of a typical score."""
        reach = self.design.norms.dot(abs(weights))
        return float(self._rounding_at(float(reach if weights.ndim == 1 else reach.max())))

    def score_roundings(self, points: Floats) -> list[float]:
        """That for each of several weights."""
        sizes = abs(points).reshape(*points.shape[:2], math.prod(points.shape[2:]))
        reaches = np.dot(self.design.norms, sizes)
        return list(self._rounding_at(reaches.max(axis=1)).tolist())

    def _rounding_at(self, reach: Any) -> Any:
        return EPSILON / math.sqrt(self.design.n_rows) * reach + self.loss.target_rounding

    def has_no_minimum(self, weights: Floats, scores: PerRow) -> bool:
        """Whether unpenalised columns separate the classes, so a log-loss only tends to 0."""
        free = self.penalty.free_columns
        if len(free) <= self.design.intercept or not all(self.rows.each(_separates, scores)):
            return False
        moving, far = weights[free], weights.copy()
        far[free] = 1e6 * moving
        if not np.array_equal(self.penalty.clip(far), far):  # a bound is in the way
            return False
        return all(self.rows.each(_separates, self._free_rows.keep(Block.scores, moving)))

    def is_perfect(self, weights: Floats, scores: PerRow, objective: float) -> bool:
        """Whether the objective is zero but for rounding, so that no penalised weight acts."""
        if not objective <= self._highest_perfect_level:
            return False
        sizes = np.abs(weights)
        reach = sizes * self.design.norms / np.sqrt(self.design.n_rows)
        if np.delete(reach, self.penalty.free_columns).sum() > 64.0 * EPSILON * reach.sum():
            return False
        centring = float(np.abs(self.design.matrix.offsets) @ sizes[: self.design.n_features])
        return all(self.rows.each(Block.fits_to_rounding, scores, self.origin, centring))

    def constant_fit(self) -> Floats | None:
        """The weights of a constant that leaves no slack. No step reaches that optimum of 0."""
        if self.loss.slacks is None:
            return None
        lows, highs = zip(*self.rows.each(attrgetter("slacks.shared_interval")), strict=True)
        low, high = max(lows), min(highs)
        constant = min(max(0.0, low), high) if self.design.intercept else 0.0
        if not low <= constant <= high or (weights := self.zero_weights()).any():
            return None
        weights[self.design.n_features :] = constant
        return weights

    def _error_bound(
        self, rounding: float, scores: PerRow, lipschitz: float, negligible: float
    ) -> float:
        """How much rounding in the scores may hide of the loss, or 0 if that is ``negligible``.

        It matters with a hard margin, where C times one rounding error can exceed ``tol``, and
        where large weights cancel.
        """
        if not rounding * lipschitz > negligible:
            return 0.0
        value, moved, squared_slope = self.rows.sum(_values_around, scores, rounding)
        first_order = _FIRST_ORDER_MARGIN * rounding * math.sqrt(squared_slope)
        error = max(moved - 2.0 * value, 0.0) + first_order
        return error if error > negligible + 8.0 * EPSILON * value else 0.0

    @cached_property
    def _highest_perfect_level(self) -> float:
        return self.rows.sum(_highest_perfect_level, self.origin)

    @cached_property
    def _free_rows(self) -> Rows[Block]:
        return self.rows.take_columns(self.penalty.free_columns)


def svm_problem(features: Matrix, loss: Loss, origin: float = 0.0) -> LinearProblem:
    """‖w‖²/2 + f(Xw + b)."""
    l2 = np.append(np.ones(features.shape[1]), 0.0)
    penalty = ElasticNetPenalty(0.0 * l2, l2)
    return LinearProblem.in_memory(Design(features, True), loss, penalty, origin)


def _kind_of_loss(block: Block) -> SimpleNamespace:
    loss = block.loss
    kind = SimpleNamespace(**{name: getattr(loss, name) for name in _KIND_OF_LOSS})
    kind.slacks = loss.slacks and SimpleNamespace(p=loss.slacks.p)
    return kind


def _separates(block: Block, scores: Floats) -> bool:
    return block.loss.separates(scores)


def _highest_perfect_level(block: Block, origin: float) -> float:
    return block.loss.highest_perfect_level(origin)


def _lipschitz_and_cancellation(block: Block, value: float, scores: Floats) -> tuple[float, float]:
    return block.loss.lipschitz(value), block.loss.cancellation(scores)


def _values_around(block: Block, scores: Floats, shift: float) -> tuple[float, float, float]:
    """The loss, the sum of its values a shift to either side, and its squared slope."""
    value, duals, _ = block.expand(scores)
    return value, block.value(scores + shift) + block.value(scores - shift), block.dot(duals, duals)

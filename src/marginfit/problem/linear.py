"""A linear problem: minimise f(Xw + b) + g(w)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.feasibility import balance, project, rounding_of_sums
from marginfit.problem.losses.base import Loss
from marginfit.problem.losses.logistic import LogisticLoss
from marginfit.problem.losses.multinomial import MultinomialLoss
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.elastic_net import Penalty
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.runtime.compensated import product_terms, sum_in_two_parts


class DualPoint(NamedTuple):
    """``scale · pull`` is feasible and has this ``value``; ``sums`` is Xᵀ·pull."""

    value: float
    duals: Floats
    sums: Floats
    scale: float


@dataclass(frozen=True)
class LinearProblem:
    """Solvers work on *weights*: w, then the intercept of the centred columns and target."""

    design: Design
    loss: Loss
    penalty: Penalty
    target_offset: float = 0.0

    @property
    def is_least_squares(self) -> bool:
        return isinstance(self.loss, PowerLoss) and self.loss.is_least_squares

    def zero_weights(self) -> Floats:
        return np.zeros(self.penalty.l1.shape)

    def canonical(self, weights: Floats) -> Floats:
        """A softmax ignores what all classes share, and only a penalty would settle that part."""
        free = self.penalty.free_columns[: len(self.penalty.free_columns) - self.design.intercept]
        if not (self.loss.score_shape and len(free)) or self.penalty.is_bounded:
            return weights
        weights = weights.copy()
        weights[free] -= weights[free].mean(axis=1, keepdims=True)
        return weights

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        """The coefficients and intercept for the data as the user gave them."""
        return self.split_exactly(weights)[:2]

    def split_exactly(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """``split``, and how far the intercept's rounding moves the scores."""
        if not self.design.intercept:
            zero = np.zeros(self.loss.score_shape)
            return weights, zero, zero
        high, low = self._with_origin(weights[:-1], weights[-1])
        if self.loss.score_shape:  # a softmax ignores a shift of all its scores
            high, low = sum_in_two_parts(np.array([high, low, np.full_like(high, -high.mean())]))
        return weights[:-1], np.asarray(high), np.asarray(-low)

    def join(self, coef: Floats, intercept: Floats | float) -> Floats:
        """The inverse of ``split``."""
        if not self.design.intercept:
            return np.array(coef, dtype=np.float64, order="C")
        centred = np.asarray(-self._with_origin(coef, -np.asarray(intercept))[0])
        return np.ascontiguousarray(np.concatenate([coef, centred[None]]))

    def objective(self, weights: Floats, scores: Floats) -> float:
        return self.loss.value(scores) + self.penalty.value(weights)

    def blur(self, weights: Floats) -> float:
        """The rounding error of a typical score."""
        reach = self.design.norms.dot(np.abs(weights))
        size = float(reach if weights.ndim == 1 else reach.max())
        return EPSILON * size / math.sqrt(self.design.n_rows)

    def may_hide(self, weights: Floats, objective: float, negligible: float) -> bool:
        """Whether rounding in the scores could at worst hide more of the loss than that."""
        p = self.loss.p if isinstance(self.loss, PowerLoss) else 1.0
        most_pull = p * self._total_cost ** (1.0 / p) * objective ** (1.0 - 1.0 / p)  # by Hölder
        return bool(negligible < self.blur(weights) * most_pull < np.inf)

    def doubt(self, weights: Floats, scores: Floats, objective: float, negligible: float) -> float:
        """How much rounding in the scores may hide of the loss, or 0 if that is ``negligible``.

        It matters with a hard margin, where C times one rounding error can exceed ``tol``, and
        where large weights cancel.
        """
        if not self.may_hide(weights, objective, negligible):
            return 0.0
        blur = self.blur(weights)
        value, duals, _ = self.loss.expand(scores)
        on_kinks = self.loss.value(scores + blur) + self.loss.value(scores - blur) - 2.0 * value
        doubt = max(on_kinks, 0.0) + blur * float(np.sqrt(np.vdot(duals, duals)))
        return doubt if doubt > negligible + 8.0 * EPSILON * value else 0.0

    def dual_point(self, duals: Floats, weights: Floats) -> DualPoint | None:
        """Make a pull feasible and evaluate it. None if no feasible point was found near it."""
        feasible = self._meet_equalities(duals, weights)
        if feasible is None:
            return None
        sums = self.design.rmatvec(feasible)
        norms, rounding = self.design.norms, rounding_of_sums(feasible)
        scale, conjugate = self.penalty.conjugate(sums, weights, norms, rounding)
        value = self.loss.dual_value(feasible if scale == 1.0 else scale * feasible) - conjugate
        return DualPoint(value, feasible, sums, scale)

    def has_no_minimum(self, weights: Floats, scores: Floats) -> bool:
        """Whether unpenalised columns separate the classes, so a log-loss only tends to 0."""
        if not isinstance(self.loss, LogisticLoss | MultinomialLoss):
            return False
        free = self.penalty.free_columns
        if len(free) <= self.design.intercept or not self.loss.separates(scores):
            return False
        return self.loss.separates(self._free_design.matvec(weights[free]))

    def is_perfect(self, weights: Floats, scores: Floats, objective: float) -> bool:
        """Whether the objective is zero but for rounding, so that no penalised weight acts."""
        if not (isinstance(self.loss, PowerLoss) and objective <= self._highest_perfect_level):
            return False
        sizes = np.abs(weights)
        reach = sizes * self.design.norms / np.sqrt(self.design.n_rows)
        if np.delete(reach, self.penalty.free_columns).sum() > 64.0 * EPSILON * reach.sum():
            return False
        origin = np.abs(self.design.matrix.offsets) @ sizes[: self.design.n_features]
        return self.loss.fits_to_rounding(scores, self.target_offset, float(origin))

    @cached_property
    def _highest_perfect_level(self) -> float:
        assert isinstance(self.loss, PowerLoss)
        return self.loss.highest_perfect_level(self.target_offset)

    @cached_property
    def _total_cost(self) -> float:
        return float(self.loss.cost.sum())

    @cached_property
    def _free_design(self) -> Design:
        return self.design.take_columns(self.penalty.free_columns)

    def _meet_equalities(self, duals: Floats, weights: Floats) -> Floats | None:
        free = self.penalty.free_columns
        if len(free) == 0:
            return self.loss.clip(duals)
        if duals.ndim == 1 and self.design.intercept and len(free) == 1:
            return balance(self.loss, duals)
        resting = self.penalty.positive[free] & (weights[free] == 0.0)
        return project(self.loss, duals, self._free_design, resting)

    def _with_origin(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Add what centring took out of an intercept, in two parts: its terms can be huge."""
        offsets = self.design.matrix.offsets
        used = coef != 0.0 if coef.ndim == 1 else coef.any(axis=1)
        moved = (used & (offsets != 0.0)).nonzero()[0]
        ends = np.empty((2, *coef.shape[1:]))
        ends[0], ends[1] = intercept, self.target_offset
        left = -offsets[moved] if coef.ndim == 1 else -offsets[moved, None]
        right = coef[moved].astype(np.float64, copy=False)
        return sum_in_two_parts(np.concatenate([ends, product_terms(left, right)]))

"""Least squares with several targets, as one loss, so that a penalty can tie their weights."""

from dataclasses import dataclass

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.losses.base import Expansion, RowLoss
from marginfit.problem.losses.curvature import Curvature, DiagonalCurvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.cached import cached_property


@dataclass(frozen=True)
class SharedCurvature(Curvature):
    """One number per row, the same for each of its scores."""

    rows: Floats
    n_scores: int

    @property
    def shared(self) -> Curvature:
        return DiagonalCurvature(self.rows)

    @cached_property
    def diagonal(self) -> Floats:
        return self.rows[:, None] * np.ones(self.n_scores)

    def apply(self, change: Floats) -> Floats:
        return self.rows[:, None] * change

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        return np.asarray(np.kron(design.gram(self.rows, rough=rough), np.eye(self.n_scores)))


@dataclass(frozen=True)
class MultiTaskLoss(RowLoss):
    """f(Z) = Σ cᵢ ‖yᵢ − zᵢ‖² / 2."""

    targets: Floats
    cost: Floats

    @property
    def score_shape(self) -> tuple[int, ...]:
        return self.targets.shape[1:]

    @property
    def is_quadratic(self) -> bool:
        return True

    def expand(self, scores: Floats) -> Expansion:
        return Expansion(*self._value_and_duals(scores), self._curvature)

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        return *self._value_and_duals(scores), self._curvature.diagonal

    def dual_value(self, duals: Floats) -> float:
        squares = np.einsum("ik,ik->i", duals, duals)
        return float(np.vdot(duals, self.targets) - 0.5 * (squares / self.cost).sum())

    def clip(self, duals: Floats) -> Floats:
        return duals

    def distance_to_bound(self, duals: Floats) -> Curvature:
        return self._curvature

    def lipschitz(self, value: float) -> float:
        """By the Cauchy-Schwarz inequality."""
        return float(np.sqrt(2.0 * self.score_shape[0] * self.total_cost * value))

    @cached_property
    def _curvature(self) -> SharedCurvature:
        return SharedCurvature(self.cost, self.score_shape[0])

    def _value_and_duals(self, scores: Floats) -> tuple[float, Floats]:
        residuals = self.targets - scores
        duals = self.cost[:, None] * residuals
        return 0.5 * float(np.vdot(duals, residuals)), duals

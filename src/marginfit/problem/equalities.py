"""The equality constraints of a kernel problem's dual. Each one's multiplier is an intercept."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from marginfit.problem.feasibility import balance
from marginfit.problem.losses.power.intercept import best_intercept
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats, Indices


class Equalities(Protocol):
    """Rows fall into one group or two, and the coefficients of each group have a fixed sum."""

    @property
    def totals(self) -> Floats: ...

    def groups(self, loss: PowerLoss) -> Indices:
        """Each row's position in ``totals``."""

    def project(self, loss: PowerLoss, duals: Floats) -> Floats:
        """A point nearby that meets them, in the loss's domain."""

    def best_intercepts(self, loss: PowerLoss, scores: Floats) -> Floats:
        """The b that minimises f(scores + b[groups]) + b·totals."""


@dataclass(frozen=True)
class ZeroSum:
    """Σβ = 0, for an SVM with one intercept."""

    @property
    def totals(self) -> Floats:
        return np.zeros(1)

    def groups(self, loss: PowerLoss) -> Indices:
        return np.zeros(len(loss.cost), np.intp)

    def project(self, loss: PowerLoss, duals: Floats) -> Floats:
        return balance(loss, duals)

    def best_intercepts(self, loss: PowerLoss, scores: Floats) -> Floats:
        return np.array([best_intercept(loss, scores)])

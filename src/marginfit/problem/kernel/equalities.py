"""The equality constraints of a kernel problem's dual. Each one's multiplier is an intercept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from marginfit.problem.block import intercept_only
from marginfit.problem.feasibility import balance
from marginfit.problem.intercept import best_intercept
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import EPSILON, Floats, Indices

_SIGNS = np.array([1.0, -1.0])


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
        return balance(intercept_only(loss), duals)

    def best_intercepts(self, loss: PowerLoss, scores: Floats) -> Floats:
        return np.array([best_intercept(loss, scores)])


@dataclass(frozen=True)
class FixedSums:
    """Σ|β| = total on each side of a hinge at p = 1, as in the ν machines (Schölkopf, Smola,
    Williamson and Bartlett, 2000). The rows with a lower end come first, and may be the only side.
    """

    total: float
    n_sides: int = 2

    @property
    def totals(self) -> Floats:
        return np.asarray(self.total * _SIGNS[: self.n_sides])

    def groups(self, loss: PowerLoss) -> Indices:
        return np.isinf(loss.lower).astype(np.intp)

    def project(self, loss: PowerLoss, duals: Floats, scores: Floats | None = None) -> Floats:
        """Free rows absorb a small excess. Otherwise the rows with most slack at these scores are
        filled first, and emptied last."""
        duals = loss.clip(np.nan_to_num(duals))
        for sign, rows in self._sides(loss, 0.0 * duals if scores is None else scores):
            size, cost = np.abs(duals[rows]), loss.cost[rows]
            missing, distance = self.total - size.sum(), np.minimum(size, cost - size)
            if scores is None and abs(missing) < distance.sum():
                size += missing / distance.sum() * distance
            elif missing > 0.0:
                size += _first_of(cost - size, missing)
            else:
                size = _first_of(size, self.total)
            duals[rows] = sign * size
        feasible: Floats = loss.clip(duals)
        return feasible

    def best_intercepts(self, loss: PowerLoss, scores: Floats) -> Floats:
        """Each leaves slack to rows whose costs make up the total: the middle of any such range."""
        intercepts, ends = [], np.where(np.isinf(loss.lower), loss.upper, loss.lower)
        rounding = 4.0 * EPSILON * math.sqrt(len(scores))
        around = self.total * (1.0 - rounding), self.total * (1.0 + rounding)
        for _, rows in self._sides(loss, scores):
            last = rows.take(np.searchsorted(np.cumsum(loss.cost[rows]), around), mode="clip")
            intercepts.append(np.mean(ends[last] - scores[last]))
        return np.array(intercepts)

    def _sides(self, loss: PowerLoss, scores: Floats) -> Iterator[tuple[float, Indices]]:
        """Each side's sign, and its rows from the most slack to the least."""
        depth, groups = np.minimum(scores - loss.lower, loss.upper - scores), self.groups(loss)
        for group in range(self.n_sides):
            rows = np.flatnonzero(groups == group)
            yield float(_SIGNS[group]), rows[np.argsort(depth[rows], kind="stable")]


def _first_of(amounts: Floats, total: float) -> Floats:
    """As much of each amount in turn as it takes to reach the total."""
    taken: Floats = np.clip(total - (np.cumsum(amounts) - amounts), 0.0, amounts)
    return taken

"""What a solver and the certificate need of a penalty.

A penalty g(w) = h(w) + Σ l2ⱼwⱼ²/2 is convex and at least 0. Newton's method takes the quadratic
part into its Hessian, and leaves h to a prox. The weights end with the intercept, if there is one.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Protocol

import numpy as np

from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import Floats, Indices, Mask


class Penalty(Protocol):
    """A subclass needs only ``l2`` and the abstract methods. The others make it faster."""

    l2: Floats  # in the shape of the weights

    @property
    @abstractmethod
    def free_columns(self) -> Indices:
        """The columns with no penalty, each of which is an equality constraint of the dual."""

    @abstractmethod
    def value(self, weights: Floats) -> float: ...

    def values(self, points: Floats) -> Floats:
        """That of each of several weights."""
        return np.array([self.value(weights) for weights in points])

    @abstractmethod
    def prox(self, weights: Floats, steps: Floats) -> Floats:
        """The v that minimises h(v) + Σ (vⱼ − wⱼ)² / (2 stepⱼ). Steps are equal within a group."""

    @abstractmethod
    def conjugate(
        self, correlations: Floats, weights: Floats, norms: Floats, rounding: float
    ) -> tuple[float, float]:
        """The largest s ≤ 1 that puts s·u in the domain of g*, and g*(s·u), for u = Xᵀβ.

        The free columns already meet their constraints, but for rounding: add s|uⱼwⱼ| for each.
        Any uⱼ is known only to within ``rounding`` times its column's norm, which may be ignored.
        """

    @abstractmethod
    def dual_norm(self, correlations: Floats) -> float:
        """The least multiple of h that keeps every weight that it can at zero; 0 if none."""

    @abstractmethod
    def scaled(self, factor: float) -> Penalty: ...

    @property
    def is_smooth(self) -> bool:
        """Whether h is zero everywhere."""
        return False

    @property
    def groups(self) -> Groups | None:
        """h, if it is a sum of norms within bounds."""
        return None

    @property
    def without_l2(self) -> Penalty | None:
        """h as a penalty of its own, if it can be stated."""
        return None if self.l2.any() else self

    @property
    def column_labels(self) -> Indices:
        """For each column, a label that it shares with those to which h ties it."""
        return np.zeros(len(self.l2), np.intp)

    def whole_groups(self, columns: Indices) -> Indices:
        """These columns, which rise, with the others of their groups."""
        is_chosen = np.zeros(len(self.l2), bool)
        is_chosen[self.column_labels[columns]] = True
        return np.flatnonzero(is_chosen[self.column_labels])

    def violations(self, weights: Floats, correlations: Floats) -> Floats:
        """The KKT violation of each column's group, which is infinite if the group is in use.

        Where there is none it is negative: the distance to entering, as a share of the threshold.
        """
        return np.full(len(weights), np.inf)

    def take(self, columns: Indices) -> Penalty:
        """The penalty on some whole groups, with the other weights at zero."""
        if len(columns) < len(self.l2):
            raise NotImplementedError("A penalty that has `violations` must have `take`.")
        return self

    def clip(self, weights: Floats) -> Floats:
        """The nearest weights at which the penalty is finite."""
        return weights

    def at_bounds(self, weights: Floats) -> tuple[Mask, Mask] | None:
        """The weights that can fall no further, and those that can rise no further."""
        return None

    def along(self, weights: Floats, direction: Floats) -> tuple[float, float]:
        """g's slope and curvature along a step, with h replaced by its chord."""
        curvature = float(np.vdot(direction, self.l2 * direction))
        return self.value(weights + direction) - self.value(weights) - curvature / 2.0, curvature

"""What a solver and the certificate need of a penalty.

A penalty g(w) = h(w) + Σ l2ⱼwⱼ²/2 is convex and at least 0. Newton's method takes the quadratic
part into its Hessian, and leaves h to a prox. The weights end with the intercept, if there is one.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import compiled, helper


class Separable(NamedTuple):
    """h(w) = Σ l1ⱼ|wⱼ| for bounds[0, j] ≤ wⱼ ≤ bounds[1, j], over ``weights.ravel()``.

    Compiled loops take these arrays. Numba drops their tests of the bounds where there are none.
    """

    l1: Floats
    bounds: Floats | None


class BlockNorms(NamedTuple):
    """h(w) = Σ l1[g]·‖w_g‖₂, where w_g is every weight of the columns labelled g."""

    labels: Indices
    l1: Floats

    def of(self, values: Floats) -> Floats:
        """The Euclidean norm of each block."""
        return np.sqrt(self.dots(values, values))

    def dots(self, first: Floats, second: Floats) -> Floats:
        found = np.zeros(len(self.l1))
        _add_products(self.labels, first.ravel(), second.ravel(), found)
        return found

    def growth(self, weights: Floats, step: Floats) -> Floats:
        """Of each block's norm, without the cancellation that would hide a short step."""
        moved = weights + step
        both = self.of(weights) + self.of(moved)
        return self.dots(step, weights + moved) / np.where(both > 0.0, both, 1.0)


class Penalty(Protocol):
    """A subclass needs only ``l2`` and the abstract methods. The others make it faster."""

    l2: Floats  # in the shape of the weights

    @property
    @abstractmethod
    def free_columns(self) -> Indices:
        """The columns with no penalty, each of which is an equality constraint of the dual."""

    @abstractmethod
    def value(self, weights: Floats) -> float: ...

    @abstractmethod
    def prox(self, weights: Floats, steps: Floats) -> Floats:
        """The v that minimises h(v) + Σ (vⱼ − wⱼ)² / (2 stepⱼ). Steps are equal within a block."""

    @abstractmethod
    def conjugate(
        self, correlations: Floats, weights: Floats, norms: Floats, rounding: float
    ) -> tuple[float, float]:
        """The largest s ≤ 1 that puts s·u in the domain of g*, and g*(s·u), for u = Xᵀβ.

        The free columns already meet their constraints, but for rounding: charge them s|uⱼwⱼ|.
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
    def separable(self) -> Separable | None:
        """h, if it is an L1 norm within bounds."""
        return None

    @property
    def block_norms(self) -> BlockNorms | None:
        """h, if it is a sum of Euclidean norms."""
        return None

    @property
    def without_l2(self) -> Penalty | None:
        """h as a penalty of its own, if it can be stated."""
        return None if self.l2.any() else self

    @property
    def blocks(self) -> Indices:
        """For each column, a label that it shares with those to which h ties it."""
        return np.zeros(len(self.l2), np.intp)

    def violations(self, weights: Floats, correlations: Floats) -> Floats:
        """The KKT violation of each column's block, which is infinite if the block is in use.

        Where there is none it is negative: the distance to entering, as a share of the threshold.
        """
        return np.full(len(weights), np.inf)

    def take(self, columns: Indices) -> Penalty:
        """The penalty on some whole blocks, with the other weights at zero."""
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


@compiled
def _add_products(labels: Indices, first: Floats, second: Floats, sums: Floats) -> None:
    width = first.size // max(labels.size, 1)
    for j in range(labels.size):
        total = first[j] * second[j] if width == 1 else 0.0
        for k in range(j * width, (j + 1) * width if width > 1 else 0):
            total += first[np.uint64(k)] * second[np.uint64(k)]
        sums[np.uint64(labels[j])] += total


@helper
def interval(bounds: Floats | None, j: int) -> tuple[float, float]:
    if bounds is None:
        return -np.inf, np.inf
    return bounds[0, j], bounds[1, j]


@helper
def free_correlation(correlation: float, bounds: Floats | None, j: int) -> float:
    """The size of a zero weight's correlation, in the directions that it may go."""
    if bounds is None:
        return abs(correlation)
    up = correlation if bounds[1, j] > 0.0 else -np.inf
    return max(up, -correlation if bounds[0, j] < 0.0 else -np.inf)

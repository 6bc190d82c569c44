"""The second derivative D of a loss with respect to the scores, and the Hessian XᵀDX."""

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Protocol

import numpy as np

from marginfit.matrix.base import Matrix
from marginfit.matrix.blockwise import by_rows
from marginfit.matrix.columns import matrix_of_columns
from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.jit import compiled


class Curvature(Protocol):
    if TYPE_CHECKING:  # a subclass may make it a field

        @property
        def diagonal(self) -> Floats: ...

    @property
    def is_diagonal(self) -> bool:
        return False

    @property
    def shared(self) -> "Curvature | None":
        """That of one score, if each of a row's scores has the same and none is tied to another."""
        return None

    def apply(self, change: Floats) -> Floats:
        """D times a change of the scores."""

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        """Rows and columns are in the order of ``weights.ravel()``."""

    def hessian_of(self, design: Design, entries: Indices, *, rough: bool = False) -> Floats:
        """The rows and columns of the Hessian for some entries of ``weights.ravel()``, in order."""
        n_scores = self.diagonal[0].size
        if n_scores == 1:
            return self.hessian(design.take_columns(entries), rough=rough)
        columns, places = np.unique(entries // n_scores, return_inverse=True)
        chosen = places * n_scores + entries % n_scores
        hessian = self.hessian(design.take_columns(columns), rough=rough)
        return hessian.take(chosen, axis=0).take(chosen, axis=1)

    def along(self, duals: Floats, change: Floats) -> tuple[float, float]:
        """The loss's first two derivatives along a change of the scores."""
        return -float(np.vdot(duals, change)), float(np.vdot(change, self.apply(change)))


@dataclass(frozen=True, slots=True)
class DiagonalCurvature(Curvature):
    """One number per row."""

    diagonal: Floats

    @property
    def is_diagonal(self) -> bool:
        return True

    def apply(self, change: Floats) -> Floats:
        return self.diagonal * change

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        return design.gram(self.diagonal, rough=rough)

    def along(self, duals: Floats, change: Floats) -> tuple[float, float]:
        return _along(duals, self.diagonal, change)


@dataclass(frozen=True, slots=True)
class SoftmaxCurvature(Curvature):
    """c (diag q − qqᵀ) for each row, where q holds its class probabilities."""

    cost: Floats
    probabilities: Floats

    @property
    def diagonal(self) -> Floats:
        return self.cost[:, None] * self.probabilities * (1.0 - self.probabilities)

    @by_rows("rows")
    def apply(self, change: Floats) -> Floats:
        mean = np.einsum("ik,ik->i", self.probabilities, change)
        result: Floats = change - mean[:, None]
        result *= self.probabilities
        result *= self.cost[:, None]
        return result

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        return design.matrix.total(_softmax_hessian, design.intercept, rough, self)

    def hessian_of(self, design: Design, entries: Indices, *, rough: bool = False) -> Floats:
        """One Gram matrix for each class, less one of all the columns times their probabilities."""
        columns, classes = np.divmod(entries, self.probabilities.shape[1])
        hessian, roots, parts = np.zeros((len(entries),) * 2), np.sqrt(self.cost), []
        places = [np.flatnonzero(classes == k) for k in range(self.probabilities.shape[1])]
        for own, shares in zip(places, self.probabilities.T.copy(), strict=True):
            part = design.take_columns(columns[own])
            hessian[np.ix_(own, own)] = part.gram(self.cost * shares, rough=rough)
            parts.append(part.scaled_columns(np.arange(len(own)), roots * shares))
        order, ones = np.concatenate(places), np.ones(design.n_rows)
        hessian[np.ix_(order, order)] -= matrix_of_columns(parts, design.n_rows).gram(
            ones, ones=False, rough=rough
        )
        return hessian


def _softmax_hessian(
    matrix: Matrix, ones: bool, rough: bool, curvature: SoftmaxCurvature
) -> Floats:
    """Built from pairs of classes, so that no q(1 − q) cancels when q is near 1."""
    shares = curvature.probabilities
    width, n_classes = matrix.shape[1] + ones, shares.shape[1]
    blocks = np.zeros((width, n_classes, width, n_classes))
    for first, second in combinations(range(n_classes), 2):
        shared = curvature.cost * shares[:, first] * shares[:, second]
        gram = matrix.gram(shared, ones=ones, rough=rough)
        blocks[:, first, :, second] = blocks[:, second, :, first] = -gram
        blocks[:, first, :, first] += gram
        blocks[:, second, :, second] += gram
    return blocks.reshape(width * n_classes, width * n_classes)


@by_rows("sum", "sum")
@compiled
def _along(duals: Floats, curvature: Floats, change: Floats) -> tuple[float, float]:
    slope, second = 0.0, 0.0
    for i in range(change.size):
        slope -= duals[i] * change[i]
        second += curvature[i] * change[i] * change[i]
    return slope, second

"""The Gaussian posterior around a fitted model, whose precision is A = XᵀDX + diag(l2).

It is exact for least squares, and the Laplace approximation otherwise. A weight with no penalty
has a flat prior of density 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from marginfit._stored import Storable
from marginfit.matrix.design import Design
from marginfit.matrix.rows import PerRow
from marginfit.matrix.woodbury import Woodbury
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.losses.multinomial.curvature import SoftmaxCurvature
from marginfit.runtime.arrays import Floats, to_dense

MOST_ENTRIES = 25_000_000
_BATCH_ENTRIES = 2**21
# A pivot this far under its diagonal entry is rounding, and stands for a zero.
_LEAST_PIVOT = 1e-7


@dataclass(frozen=True)
class Posterior(Storable):
    """A⁻¹ = diag(variances) + PPᵀ − MMᵀ, which takes no more room than the data when X is wide.

    Each array is indexed by the design's column, then by score. The design's columns are the
    features less their ``offsets``, then the intercept's if there is one.
    """

    variances: Floats
    plus: Floats
    minus: Floats
    offsets: Floats
    log_evidence: float

    def coef_covariance(self) -> Floats:
        """In the order of ``coef_.ravel()``: by score, then by feature."""
        width = len(self.offsets)
        variances = self.variances[:width].T.ravel()
        plus, minus = (
            np.concatenate(list(factor[:width].swapaxes(0, 1)))
            for factor in (self.plus, self.minus)
        )
        covariance: Floats = plus @ plus.T
        covariance -= minus @ minus.T
        covariance[np.diag_indices_from(covariance)] += variances
        return covariance

    def score_variances(self, X: Any) -> Floats:
        """The variance of each row's scores, the intercept's uncertainty included.

        Several scores are measured from their mean, since a softmax ignores that.
        """
        step = 1 + _BATCH_ENTRIES // self.variances.size
        batches = (X[start : start + step] for start in range(0, X.shape[0], step))
        return np.concatenate([self._batch_variances(batch) for batch in batches])

    def _batch_variances(self, X: Any) -> Floats:
        rows = np.ones((X.shape[0], len(self.variances)))
        rows[:, : len(self.offsets)] = to_dense(X) - self.offsets
        own, n_scores = rows**2 @ self.variances, self.variances.shape[1]
        spreads = [np.tensordot(rows, factor, 1) for factor in (self.plus, self.minus)]
        if n_scores > 1:
            own *= 1.0 - 1.0 / n_scores
            spreads = [spread - spread.mean(axis=1, keepdims=True) for spread in spreads]
        plus, minus = (np.square(spread).sum(axis=2) for spread in spreads)
        variances: Floats = np.maximum(own + plus - minus, 0.0)
        return variances


class Precision:
    """A, factorised on the smaller side of X. ``LinAlgError`` says that it is singular."""

    def __init__(self, problem: LinearProblem, scores: PerRow) -> None:
        self._design, self._l2 = problem.design, problem.penalty.l2.ravel()
        self._shifts, self._flat = _common_shifts(problem), self._l2 == 0.0
        curvature = problem.rows.keep(Block.curvature, scores)
        if not _is_wide_in_memory(problem):
            matrix = problem.rows.sum(Block.hessian, curvature) + self._shifts.T @ self._shifts
            self._flat_block = matrix[np.ix_(self._flat, self._flat)]
            self._rows, self._factors = None, [_factorise(matrix, self._l2)]
            return
        rows = self._rows = np.vstack([_root(curvature, problem.design), self._shifts])
        self._flat_block = rows[:, self._flat].T @ rows[:, self._flat]
        gram = (rows * self._variances()) @ rows.T
        self._woodbury = Woodbury(gram, rows[:, self._flat], self._l2[self._flat], _factorise)
        self._factors = [self._woodbury.factor, self._woodbury.schur_factor]

    @staticmethod
    def fits(problem: LinearProblem) -> bool:
        side, design = problem.penalty.l2.size, problem.design
        share = design.n_rows / design.n_columns if _is_wide_in_memory(problem) else 1.0
        return side * side * share <= MOST_ENTRIES

    @property
    def n_flat(self) -> int:
        """How many weights the data alone must settle."""
        return int(np.count_nonzero(self._flat)) - len(self._shifts)

    def log_volume(self, *, profile_flat: bool) -> float:
        """log ∫ exp(−objective) less its peak, with the prior's normalising constant.

        With ``profile_flat``, the flat weights are not integrated over but set to their best.
        """
        log_root = sum(float(np.log(factor.diagonal()).sum()) for factor in self._factors)
        if self._rows is None:
            log_root -= 0.5 * float(np.log(self._l2[~self._flat]).sum())
        if profile_flat:
            return 0.5 * float(np.linalg.slogdet(self._flat_block)[1]) - log_root
        return 0.5 * self.n_flat * math.log(2.0 * math.pi) - log_root

    def posterior(self, log_evidence: float) -> Posterior:
        side = len(self._l2)
        if self._rows is None:
            variances, minus = np.zeros(side), np.empty((side, 0))
            plus = solve_triangular(self._factors[0], np.eye(side))
        else:
            whitened = self._woodbury.whiten(self._rows)
            variances = self._variances()
            minus = (whitened * variances).T
            moves = -minus @ whitened[:, self._flat]
            moves[self._flat] = np.eye(moves.shape[1])
            plus = solve_triangular(self._factors[1], moves.T, trans="T").T
        plus -= self._shifts.T @ (self._shifts @ plus)
        shape = self._design.n_columns, side // self._design.n_columns
        added, taken = (each.reshape(*shape, each.shape[1]) for each in (plus, minus))
        offsets = self._design.matrix.offsets
        return Posterior(variances.reshape(shape), added, taken, offsets, log_evidence)

    def _variances(self) -> Floats:
        variances: Floats = np.divide(1.0, self._l2, out=np.zeros_like(self._l2), where=~self._flat)
        return variances


def _is_wide_in_memory(problem: LinearProblem) -> bool:
    return problem.design.n_rows < problem.design.n_columns and problem.rows.in_memory is not None


def _factorise(matrix: Floats, ridge: Floats | float) -> Floats:
    matrix[np.diag_indices_from(matrix)] += ridge
    factor: Floats = cholesky(matrix)
    if (factor.diagonal() < _LEAST_PIVOT * np.sqrt(matrix.diagonal())).any():
        raise LinAlgError("The posterior precision is singular to within rounding.")
    return factor


def _common_shifts(problem: LinearProblem) -> Floats:
    """Orthonormal rows for what a softmax ignores: a flat column's weights all moving together."""
    shape = problem.penalty.l2.shape
    if len(shape) == 1:
        return np.empty((0, shape[0]))
    free = problem.penalty.free_columns
    rows = np.zeros((len(free), *shape))
    rows[np.arange(len(free)), free] = shape[1] ** -0.5
    return rows.reshape(len(free), math.prod(shape))


def _root(curvature: Curvature, design: Design) -> Floats:
    """R with RᵀR = XᵀDX."""
    rows = design.dense_rows(0, design.n_rows)
    if not isinstance(curvature, SoftmaxCurvature):
        root: Floats = rows * np.sqrt(curvature.diagonal)[:, None]
        return root
    shares = curvature.probabilities
    sizes = np.sqrt(curvature.cost[:, None] * shares)
    mixing = sizes[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None, :])
    return np.asarray(np.einsum("ij,ilk->iljk", rows, mixing).reshape(shares.size, -1))

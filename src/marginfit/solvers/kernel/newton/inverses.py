"""Inverses of I + sKs, for a diagonal s: an exact one, and one from a low-rank factor of K."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import dtrsm, dtrsv
from sklearn.utils import gen_batches

from marginfit.matrix.gram.base import Gram
from marginfit.matrix.gram.cholesky import PivotedCholesky
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint, in_stripes, side_by_side

Operator = Callable[[Floats], Floats]

_ROWS_AT_ONCE, _BAND = 1024, 192
# A preconditioner's curvature may be off by this factor.
_MOST_DRIFT = 2.0


def exact_inverse(gram: Gram, rows: Indices, root: Floats) -> Operator:
    def entries(down: slice, across: slice) -> Floats:
        return gram.block(rows[down], rows[across]) * root[across] * root[down, None]

    return _inverse_of_identity_plus(entries, len(rows))


class LowRankInverse:
    """By Woodbury's identity, with LLᵀ for K. It keeps LᵀDL, and updates it where D has moved."""

    def __init__(self, factor: PivotedCholesky) -> None:
        self._factor, self._hessian, self._curvature = factor, np.empty((0, 0)), np.empty(0)

    def at(self, curved: Indices, root: Floats) -> Operator:
        columns = self._factor.transposed
        spread = np.zeros(columns.shape[1])
        spread[curved] = root**2
        self._update(spread)
        hessian, kept = self._hessian, self._curvature[curved]
        inner = _inverse_of_identity_plus(lambda down, across: hessian[down, across], len(hessian))

        def inverse(x: Floats) -> Floats:
            spread[curved] = kept * x / root
            return (spread[curved] - kept * (inner(columns @ spread) @ columns)[curved]) / root

        return inverse

    def _update(self, curvature: Floats) -> None:
        columns, old = self._factor.transposed, np.zeros(len(curvature))
        if len(self._hessian) == len(columns) and (both := curvature * self._curvature > 0.0).any():
            scale = np.median(curvature[both] / self._curvature[both])
            old = scale * self._curvature
            self._hessian *= scale
        stale = np.flatnonzero((curvature > _MOST_DRIFT * old) | (old > _MOST_DRIFT * curvature))
        if len(stale) >= np.count_nonzero(curvature):
            stale, old = np.flatnonzero(curvature), np.zeros(len(curvature))
            self._hessian = np.zeros((len(columns), len(columns)))
        for first in range(0, len(stale), _ROWS_AT_ONCE):
            rows = stale[first : first + _ROWS_AT_ONCE]
            _add_to_upper(self._hessian, columns.take(rows, axis=1), curvature[rows] - old[rows])
        old[stale] = curvature[stale]
        self._curvature = old


def _add_to_upper(total: Floats, lines: Floats, weights: Floats) -> None:
    """Add lines · diag(weights) · linesᵀ to the upper triangle."""

    def add(band: slice) -> None:
        checkpoint()
        total[band, band.start :] += (lines[band] * weights) @ lines[band.start :].T

    side_by_side(add, list(gen_batches(len(lines), _BAND)))


def _inverse_of_identity_plus(entries: Callable[[slice, slice], Floats], size: int) -> Operator:
    """x ↦ (I + A)⁻¹x, from blocks of the upper triangle of A.

    Cholesky's factor is found a band of rows at a time, which threads share and Ctrl-C can stop.
    """
    factor = np.empty((size, size))

    def remainder(band: slice, across: slice) -> Floats:
        above = factor[: band.start]
        return entries(band, across) - above[:, band].T @ above[:, across]

    def fill(band: slice, corner: Floats, start: int, stop: int) -> None:
        across = slice(band.stop + start, band.stop + stop)
        factor[band, across] = dtrsm(1.0, corner, remainder(band, across).T, side=1).T

    for band in gen_batches(size, _BAND):
        checkpoint()
        square = remainder(band, band)
        square.flat[:: len(square) + 1] += 1.0
        factor[band, band] = corner = cholesky(square, check_finite=False)
        if rest := size - band.stop:
            in_stripes(partial(fill, band, corner), rest, len(square) * band.stop * rest / 10.0)

    return lambda x: dtrsv(factor.T, dtrsv(factor.T, x, lower=1), lower=1, trans=1)

"""Finds the columns of X that are nearly, but not exactly, combinations of others."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpstrf

from marginfit.matrix.design import Design
from marginfit.matrix.rows import PerRow, Rows
from marginfit.runtime.arrays import EPSILON, Floats, Indices, Mask

# A column is suspect if the others leave less than this share of its norm.
_SUSPECT = 1e-5
# A residual that rounding the stored values would leave counts as none, up to this share.
_STORAGE_ROUNDING, _MOST_ROUNDING = 0.3 * EPSILON, 1e-12
_MOST_SPARSE_COLUMNS, _SAMPLED_ROWS_PER_COLUMN, _REFINEMENTS, _AT_ONCE = 1500, 20, 3, 32


@dataclass(frozen=True)
class _Columns:
    """A block of rows with nothing but X, and 1 or 0 for whether each row counts."""

    design: Design
    counts: Floats

    def take_rows(self, design: Design, take: Any) -> "_Columns":
        return _Columns(design, take(self.counts))

    def gram(self) -> Floats:
        return self.design.gram(self.counts)

    def gram_diagonal(self) -> Floats:
        return self.design.gram_diagonal(self.counts)

    def sums(self) -> Floats:
        return self.design.rmatvec(np.ones(self.design.n_rows))

    def gram_times(self, weights: Floats) -> Floats:
        return self.design.rmatvec(self.counts[:, None] * self.design.matvec(weights))

    def squared_norms(self, weights: Floats) -> Floats:
        return self.counts @ np.square(self.design.matvec(weights))


def small_residuals(
    rows: Rows[Any], columns: Indices, counts: PerRow | None = None
) -> tuple[Indices, Floats] | None:
    """Those of these columns that nearly depend on the others, and the weights of their residuals.

    Exact dependence needs no cure. Centred columns are compared with a constant too, whose weights
    come last even if the design has no intercept.
    """
    design, rows = rows.design, rows.map(_only_columns, counts)
    most = max(_MOST_SPARSE_COLUMNS, min(design.matrix.n_entries // design.n_rows, design.n_rows))
    columns = columns[(design.norms[columns] > 0.0) & (columns < design.n_features)]
    if len(columns) > most:  # a Gram matrix of them all would cost far more than the fit
        order = np.lexsort([-design.norms[columns], _are_indicators(rows)[columns]])
        columns = np.sort(columns[order[:most]])
    if not design.intercept and design.matrix.offsets.any():
        rows = rows.map_design(_with_intercept)
        design = rows.design
    columns = np.append(columns, design.n_features) if design.intercept else columns
    part, norms = rows.take_columns(columns), design.norms[columns]
    if len(columns) < 2 or _sample_has_full_rank(part, norms):
        return None
    if counts is not None:
        squares = part.sum(_Columns.gram_diagonal)
        norms = np.sqrt(np.where(squares > 0.0, squares, norms**2))
    factor, kept, others = _pivoted_factor(part, norms)
    origins = np.abs(np.append(part.design.matrix.offsets, [0.0] * design.intercept))
    stored = np.hypot(1.0, origins * math.sqrt(design.n_rows) / norms)
    places, found = [], []
    for first in range(0, len(others), _AT_ONCE):
        own = others[first : first + _AT_ONCE]
        shares, sizes = _residuals(part, norms, factor, kept, own)
        rounding = _STORAGE_ROUNDING * np.linalg.norm(stored[:, None] * shares, axis=0)
        arithmetic = EPSILON * np.abs(shares).sum(axis=0)  # exact dependence leaves up to half
        rounding = np.minimum(rounding, _MOST_ROUNDING) + arithmetic
        shares[np.abs(shares) < 4.0 * sizes] = 0.0  # such terms take no part in the cancellation
        is_near = (sizes > rounding) & (sizes < 100.0 * _SUSPECT)
        places += columns[own[is_near]].tolist()
        found += list((shares / norms[:, None] * norms[own]).T[is_near])
    if not places:
        return None
    residuals = np.zeros((design.n_columns, len(places)))
    residuals[columns] = np.transpose(found)
    residuals[places] = np.eye(len(places))
    return np.array(places), residuals


def _are_indicators(rows: Rows[_Columns]) -> Mask:
    """For each column of X, whether Σx(x − 1) = 0, as it is for 0s and 1s."""
    origins, width = rows.design.matrix.offsets, rows.design.n_features
    squares, sums = rows.design.norms[:width] ** 2, rows.sum(_Columns.sums)[:width]
    excess = squares + (2.0 * origins - 1.0) * sums + rows.design.n_rows * origins * (origins - 1.0)
    return np.asarray(np.abs(excess) < 1e-6 * squares)


def _with_intercept(design: Design) -> Design:
    return replace(design, intercept=True)


def _only_columns(block: Any, counts: Floats | None) -> _Columns:
    return _Columns(block.design, np.ones(block.design.n_rows) if counts is None else counts)


def _sample_has_full_rank(rows: Rows[_Columns], norms: Floats) -> bool:
    """More rows only add to a residual."""
    design = rows.design
    one_in = design.n_rows // (_SAMPLED_ROWS_PER_COLUMN * design.n_columns)
    if one_in < 2 or (sample := rows.sample(min(one_in, 20), design.n_rows)) is None:
        return False
    return len(_pivoted_factor(sample, norms)[2]) == 0


def _pivoted_factor(rows: Rows[_Columns], norms: Floats) -> tuple[Floats, Indices, Indices]:
    """The Cholesky factor for some clearly independent columns of unit norm; those; the others."""
    gram = rows.sum(_Columns.gram) / norms / norms[:, None]
    boost = np.ones(len(norms))
    boost[rows.design.n_features :] = 2.0  # so that the intercept is kept
    factor, order, rank, _ = dpstrf(gram * boost * boost[:, None], tol=_SUSPECT**2)
    kept, others = np.split(order.astype(np.intp) - 1, [rank])
    return factor[:rank, :rank] / boost[kept], kept, others


def _residuals(
    rows: Rows[_Columns], norms: Floats, factor: Floats, kept: Indices, own: Indices
) -> tuple[Floats, Floats]:
    """By least squares with iterative refinement: the weights and the norms, for unit columns."""
    shares = np.zeros((len(norms), len(own)))
    shares[own, np.arange(len(own))] = 1.0
    for _ in range(1 + _REFINEMENTS):
        left = rows.sum(_Columns.gram_times, shares / norms[:, None]) / norms[:, None]
        shares[kept] -= cho_solve((factor, False), left[kept])
    return shares, np.sqrt(rows.sum(_Columns.squared_norms, shares / norms[:, None]))

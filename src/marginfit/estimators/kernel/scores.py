"""Decision values of new rows: Σ βᵢ K(xᵢ, x) in float64, on the tiles that fitting uses."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, gen_batches

from marginfit.estimators.kernel.inputs import count_rows
from marginfit.matrix.gram.base import KernelValues
from marginfit.matrix.gram.stored import Stored
from marginfit.problem.kernel.functions import Kernel
from marginfit.runtime.arrays import Array, Floats, to_dense
from marginfit.runtime.threads import side_by_side

# New rows are copied in batches of this many entries, and scored in tiles of this many rows.
_BATCH_ENTRIES = 2**22
_TILE_ROWS, _FEW_ROWS = 256, 4
_TILE_SCORES = 2**19  # with many pairs of classes a tile has fewer rows

Finish = Callable[[Floats], Floats]


def batches(X: Any, width: int) -> Iterable[Any]:
    """Runs of rows that are short enough to hold ``width`` numbers for each."""
    n_rows, length = count_rows(X), 1 + _TILE_SCORES // width
    if n_rows <= length:
        return [X]
    X = X.tocsr() if sp.issparse(X) else X
    return (_safe_indexing(X, run) for run in gen_batches(n_rows, length))


def grams_for(kernel: Kernel, vectors: Any, X: Any) -> Iterable[tuple[KernelValues, int]]:
    """As ``tiles_for``, but a few rows do not wait for the vectors to be laid out for tiles."""
    # Sparse vectors meet a dense copy of the rows, which must not be far larger than they are.
    needs_tiles = sp.issparse(vectors) and (
        kernel.name == "laplacian"
        or X.shape[0] * X.shape[1] > _BATCH_ENTRIES
        or kernel.needs_dense_rows(vectors)
    )
    if X.shape[0] > _FEW_ROWS or needs_tiles:
        return tiles_for(kernel, vectors, X)
    values = kernel.values(vectors, to_dense(X).astype(np.float64, copy=False))
    return [(Stored(np.ascontiguousarray(values)), X.shape[0])]


def tiles_for(kernel: Kernel, vectors: Any, X: Any) -> Iterator[tuple[KernelValues, int]]:
    """K[vectors, batch] and the batch's length, for each batch of X, dense or sparse."""
    layout = kernel.layout(vectors)
    sources = layout.place(vectors)
    is_sparse = sources.columns is not None
    stays_sparse = is_sparse and sp.issparse(X)
    length = X.shape[0] if stays_sparse else _TILE_ROWS + _BATCH_ENTRIES // X.shape[1]
    for start in range(0, X.shape[0], length):
        batch = X if length >= X.shape[0] else X[start : start + length]
        if is_sparse != sp.issparse(batch):
            batch = batch.toarray() if sp.issparse(batch) else sp.csr_array(batch)
        yield kernel.tiles(layout, sources, layout.place(batch)), batch.shape[0]


def expansion(
    gram: KernelValues, n_rows: int, dual_coef: Floats, n_support: Array, finish: Finish
) -> Floats:
    """``finish`` of a column for each problem, from ``dual_coef`` in scikit-learn's layout."""
    vectors, rows = np.arange(dual_coef.shape[1]), np.arange(n_rows)
    if len(dual_coef) == 1:
        return finish(gram.apply(vectors, dual_coef[0], rows)[:, None])
    classes = [slice(*ends) for ends in pairwise([0, *np.cumsum(n_support)])]
    first, second = np.nonzero(~np.tri(len(classes), dtype=bool))
    length = min(_TILE_ROWS, 1 + _TILE_SCORES // len(first))

    def tile(start: int) -> Floats:
        # A class's kernel values serve all the pairs that it is in.
        part = rows[start : start + length]
        if n_rows <= _FEW_ROWS:
            whole = gram.block(vectors, part)
            sums = np.array([dual_coef[:, own] @ whole[own] for own in classes])
        else:
            sums = np.array([dual_coef[:, own] @ gram.block(vectors[own], part) for own in classes])
        return finish((sums[first, second - 1] + sums[second, first]).T)

    return np.concatenate(side_by_side(tile, range(0, n_rows, length)))


def shared_expansion(gram: KernelValues, n_rows: int, dual_coef: Floats, finish: Finish) -> Floats:
    """The same where every problem is a sum over all the vectors, with a row of ``dual_coef``."""
    vectors, length = np.arange(dual_coef.shape[1]), 1 + _TILE_SCORES // max(dual_coef.shape)

    def tile(start: int) -> Floats:
        rows = np.arange(start, min(start + length, n_rows))
        return finish((dual_coef @ gram.block(vectors, rows)).T)

    return np.concatenate(side_by_side(tile, range(0, n_rows, length)))

"""Work on X's stored values, before centring has rounded them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix
from marginfit.matrix.dask.matrix import RowBlocks
from marginfit.matrix.dask.row_array import RowArray, apply
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Floats, Indices, to_dense
from marginfit.runtime.compensated import product_terms, sum_in_two_parts
from marginfit.runtime.threads import checkpoint

_RUN_ENTRIES = 2**18


def stored_values(matrix: Matrix) -> tuple[Any, Floats]:
    """An array, a CSR matrix or a row array of either; and the offsets still to be taken off."""
    if isinstance(matrix, RowBlocks):
        return matrix.blocks, matrix.offsets
    if isinstance(matrix, Dense):
        return matrix.uncentred, matrix.offsets
    nothing = np.zeros(matrix.shape[1])
    if isinstance(matrix, Sparse):  # its columns are centred only where that is exact
        return matrix.rows.matrix, nothing
    return Design(matrix, False).dense_rows(0, matrix.shape[0]), nothing


def runs_of_rows(values: Any) -> Iterator[Any]:
    height = 1 + _RUN_ENTRIES * values.shape[0] // max(values.size, 1)
    for first in range(0, values.shape[0], height):
        checkpoint()
        yield values[first : first + height]


def compensated_matvec(design: Design, weights: Floats) -> Floats:
    """Xw to the last digit of the result, however much its terms cancel. It is slow."""
    values, offsets = stored_values(design.matrix)
    if not isinstance(values, RowArray):
        return _compensated(offsets, weights, values)
    product: Any = apply(_compensated, offsets, weights, values, trailing=weights.shape[1:])
    return design.matrix.keep(product)


def with_columns(matrix: Matrix, places: Indices, columns: Floats) -> Matrix:
    """A copy in which these ``columns`` replace those at some places."""
    values, offsets = stored_values(matrix)[0], matrix.offsets.copy()
    offsets[places] = 0.0
    if isinstance(values, RowArray):
        blocks = apply(_replaced, places, columns, values)
        return RowBlocks(blocks, offsets, matrix.n_entries, matrix.gram_work)
    if isinstance(matrix, Dense):
        return Dense(_replaced(places, columns, values), offsets)
    copy = Sparse.of(_replaced(places, columns, sp.csr_array(values)), centre=False)
    copy.offsets = offsets
    return copy


def _compensated(offsets: Floats, weights: Floats, values: Any) -> Floats:
    """A last weight beyond the columns is the intercept."""
    products = []
    for own in weights.reshape(len(weights), -1).T:
        used = np.flatnonzero(own[: len(offsets)])
        constant = np.append(product_terms(-offsets[used], own[used]), own[len(offsets) :])
        constant, parts = np.array(sum_in_two_parts(constant))[:, None], []
        for run in runs_of_rows(values[:, used]):
            terms = product_terms(to_dense(run).T.astype(np.float64), own[used, None])
            parts.append(sum_in_two_parts(np.vstack([terms, constant.repeat(run.shape[0], 1)]))[0])
        products.append(np.concatenate(parts))
    return np.column_stack(products).reshape(-1, *weights.shape[1:])


def _replaced(places: Indices, columns: Floats, values: Any) -> Any:
    if not sp.issparse(values):
        copy = np.array(values, np.float64)
        copy[:, places] = columns
        return copy
    order = np.arange(values.shape[1])
    order[places] = len(order) + np.arange(len(places))
    return sp.hstack([values, sp.csr_array(columns)], format="csr")[:, order].sorted_indices()

"""Work on X's stored values, before centring has rounded them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import is_matrix
from marginfit.matrix.dask.matrix import BlockMatrix
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Floats, Indices, to_dense
from marginfit.runtime.compensated import compensated_dot
from marginfit.runtime.threads import checkpoint

_RUN_ENTRIES = 2**18


def runs_of_rows(values: Any) -> Iterator[Any]:
    height = 1 + _RUN_ENTRIES * values.shape[0] // max(values.size, 1)
    for first in range(0, values.shape[0], height):
        checkpoint()
        yield values[first : first + height]


def compensated_matvec(design: Design, weights: Floats) -> Floats:
    """Xw to the last digit of the result, however much its terms cancel. It is slow."""
    values, offsets = design.matrix.stored_values()
    products = []
    for own in weights.reshape(len(weights), -1).T:  # a last one beyond X is the intercept
        used = np.flatnonzero(own[: len(offsets)])
        intercept = float(own[len(offsets) :].sum())
        constant = compensated_dot(-offsets[used], own[used], intercept, 0.0)
        runs = runs_of_rows(values[:, used])
        parts = [compensated_dot(own[used], to_dense(run).T, *constant)[0] for run in runs]
        products.append(np.concatenate(parts))
    return np.column_stack(products).reshape(-1, *weights.shape[1:])


def with_columns(design: Design, places: Indices, columns: Floats) -> Design:
    """A copy in which these ``columns`` replace those at some places."""
    matrix, offsets = design.matrix, design.matrix.offsets.copy()
    offsets[places] = 0.0
    if isinstance(matrix, BlockMatrix):
        matrix = matrix.edited(partial(_replaced, places, columns), offsets)
    elif isinstance(matrix, Dense):
        matrix = Dense(_replaced(places, columns, matrix.stored_values()[0]), offsets)
    else:
        values = sp.csr_array(matrix.stored_values()[0])
        matrix = Sparse.of(_replaced(places, columns, values), centre=False)
        matrix.offsets = offsets
    return Design(matrix, design.intercept)


def _replaced(places: Indices, columns: Floats, values: Any) -> Any:
    values = values.stored_values()[0] if is_matrix(values) else values
    if not sp.issparse(values):
        copy = np.array(values, np.float64)
        copy[:, places] = columns
        return copy
    order = np.arange(values.shape[1])
    order[places] = len(order) + np.arange(len(places))
    return sp.hstack([values, sp.csr_array(columns)], format="csr")[:, order].sorted_indices()

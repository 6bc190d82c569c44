"""A matrix made of columns that were copied from others."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix, Segments
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Floats, Indices


def matrix_of_columns(parts: Sequence[Segments], n_rows: int) -> Matrix:
    """All parts are dense, or all are sparse."""
    values = np.concatenate([part.values[: part.starts[-1]] for part in parts])
    lengths = np.concatenate([np.diff(part.starts) for part in parts])
    offsets = np.zeros(len(lengths))
    rows = [part.positions[: part.starts[-1]] for part in parts if part.positions is not None]
    if not rows:
        return Dense(values.reshape(-1, n_rows).T, offsets)
    layout = np.concatenate(rows).astype(np.int32), np.r_[0, lengths.cumsum()].astype(np.int32)
    return Sparse(Compressed(sp.csc_array((values, *layout), (n_rows, len(lengths)))), offsets)


def gram_of_scaled(
    design: Design, columns: Sequence[Indices], row_scales: Floats, *, rough: bool
) -> Floats:
    """The Gram matrix of several lists of columns, each with its own scale for the rows."""
    if isinstance(design.matrix, Dense):
        scale_of = np.arange(len(columns)).repeat([len(own) for own in columns])
        return design.matrix.gram_of_scaled(np.hstack(columns), row_scales, scale_of, rough=rough)
    parts = [design.scaled_columns(*each) for each in zip(columns, row_scales, strict=True)]
    together = matrix_of_columns(parts, design.n_rows)
    return together.gram(np.ones(design.n_rows), ones=False, rough=rough)

"""A matrix made of columns that were copied from others."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix, Segments
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.matrix.sparse.matrix import Sparse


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

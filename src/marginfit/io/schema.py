"""From cells to a matrix of numbers and category codes. Nothing here depends on the target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.io.messages import warn
from marginfit.io.rows import Rows, rows_of_frame, rows_of_matrix
from marginfit.io.spelling import Spelling
from marginfit.runtime.arrays import Floats, Indices

_FEW_ROWS = 10


@dataclass(frozen=True)
class TableSchema:
    """The columns of a table that a model uses."""

    columns: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]  # of each column; none for a numeric one
    spelling: Spelling
    # Where training had no header: the names given to all columns, and to all but the answers.
    layouts: tuple[tuple[str, ...], ...] = ()

    def rows_of(self, data: Any) -> Rows:
        return self.align(rows_of_frame(data))

    def align(self, rows: Rows) -> Rows:
        """Check that ``rows`` are of this kind, and name their columns if only order counts."""
        if rows.matrix is not None:
            raise ValueError(
                f"{rows.owner} is in LIBSVM format, but the model was fitted on a table. "
                "Give it a table with the same columns."
            )
        if not self.layouts:
            if not rows.has_header:
                raise ValueError(
                    f"{rows.owner} has no header that names the model's columns, such as "
                    f"{self.columns[0]!r}. Add one."
                )
            return rows
        width = rows.cells.num_columns
        # In a few rows, an empty last column may be a feature with gaps and no stray separator.
        readings = [rows.without_trailing_separator(), rows]
        for reading in readings if len(rows) > _FEW_ROWS else reversed(readings):
            for names in self.layouts:
                if len(names) == reading.cells.num_columns:
                    return replace(rows, cells=reading.cells.rename_columns(names))
        widths = " or ".join(f"{len(names):,}" for names in self.layouts)
        raise ValueError(
            f"{rows.owner} has {width:,} columns. The model knows its columns by their order, "
            f"and needs {widths}, with the target or without."
        )

    def read(self, rows: Rows) -> Floats:
        """Numbers and category codes, with NaN for a missing number and an unseen category."""
        matrix = np.empty((len(rows), len(self.columns)))
        for index, (name, known) in enumerate(zip(self.columns, self._codes, strict=True)):
            if not known:
                matrix[:, index] = self.spelling.strict_numbers(rows, name)
                continue
            categories = self.spelling.categories(rows, name)
            matrix[:, index] = categories.codes_among(known)
            unseen = np.isnan(matrix[:, index]) & categories.filled
            if unseen.any():
                warn(
                    f"Categories not seen in training count as none of the known ones; the first "
                    f"is {rows.point_at(name, unseen)}.",
                    topic=name,
                )
        return matrix

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        return [self.spelling.code_by_key(levels) for levels in self.levels]


@dataclass(frozen=True)
class LibsvmSchema:
    """The indices of a LIBSVM file that a model uses."""

    indices: Indices  # rising, as written in the file
    first_index: int  # the one that column 0 of a matrix stands for
    dense: bool

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"feature {index}" for index in self.indices)

    @property
    def levels(self) -> tuple[tuple[str, ...], ...]:
        return ((),) * len(self.indices)

    def rows_of(self, data: Any) -> Rows:
        check_sparse(data)
        X = sp.csr_matrix(data, dtype=np.float64)
        shape = (X.shape[0], X.shape[1] + self.first_index)
        return rows_of_matrix(
            sp.csr_matrix((X.data, X.indices + self.first_index, X.indptr), shape)
        )

    def align(self, rows: Rows) -> Rows:
        if rows.matrix is None:
            raise ValueError(
                f"{rows.owner} is a table, but the model was fitted on a LIBSVM file. "
                "Give it a LIBSVM file; if this is one, pass --format libsvm."
            )
        if self.first_index and (rows.matrix.indices == 0).any():
            raise ValueError(
                f"{rows.owner} uses index 0, but the model's indices count from 1. "
                "Write both files with the same first index."
            )
        return rows

    def read(self, rows: Rows) -> Any:
        """The model's columns. Other indices never occurred in training, and have no weight."""
        X = rows.matrix
        columns = np.minimum(np.searchsorted(self.indices, X.indices), len(self.indices) - 1)
        known = self.indices[columns] == X.indices
        starts = np.concatenate([[0], np.cumsum(known)])[X.indptr]
        X = sp.csr_matrix((X.data[known], columns[known], starts), (len(rows), len(self.indices)))
        return X.toarray() if self.dense else X

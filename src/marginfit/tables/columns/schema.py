"""From cells to a matrix of numbers and category codes. Nothing here depends on the target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit._stored import Storable
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.runtime.arrays import Indices, Mask
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.cells.lists import element_names, with_elements
from marginfit.tables.cells.numbers import NumberFormat
from marginfit.tables.cells.rows import RawRows, rows_of_matrix
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.dates import DateColumn
from marginfit.tables.columns.text import TextColumn, WithWords
from marginfit.tables.messages import warn

# Set on a matrix whose columns were counted from index 1 only because index 0 did not occur.
GUESSED_FIRST_INDEX = "_marginfit_guessed_first_index"
_FEW_ROWS = 10


@dataclass(frozen=True)
class TableSchema(Storable):
    """The columns of a table that a model uses."""

    columns: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]  # of each column; none for a numeric one
    spelling: Spelling
    # Where training had no header: the names given to all columns, and to all but the answers.
    layouts: tuple[tuple[str, ...], ...] = ()
    # Of the numeric columns, the target and the weights. Format version 1 did not record them.
    formats: dict[str, NumberFormat] | None = None
    dates: dict[str, DateColumn] | None = None
    texts: dict[str, TextColumn] | None = None
    lists: dict[str, int] | None = None  # of numbers, by length. Their elements are the ``columns``

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        vars(self).pop("_codes", None)  # cached under the keys of the release that pickled it

    @cached_property
    def elements(self) -> dict[str, tuple[str, int]]:
        """For each of the columns that comes from a list, that list and its position there."""
        return {
            element: (name, position)
            for name, length in (self.lists or {}).items()
            for position, element in enumerate(element_names(name, length))
        }

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        names = (self.elements[name][0] if name in self.elements else name for name in self.columns)
        return tuple(dict.fromkeys(names))

    def rows_of(self, data: Any) -> RawRows:
        return self.align(rows_of_frame(data, self.columns))

    def align(self, rows: RawRows) -> RawRows:
        """Check that ``rows`` are of this kind, and say how training wrote their numbers."""
        rows = with_elements(self._named(rows), self.lists or {})
        if self.formats is None:
            names = (*self.columns, *rows.cells.column_names)
            return rows.with_formats(dict.fromkeys(names, NumberFormat()))
        return rows.with_formats(self.formats)

    def _named(self, rows: RawRows) -> RawRows:
        """With the model's names for the columns, if only their order counts."""
        if rows.matrix is not None:
            raise ValueError(
                f"{rows.owner} is in LIBSVM format, but the model was fitted on a table. "
                "Give it a table with the same columns."
            )
        if not self.layouts:
            if not rows.has_header:
                raise ValueError(
                    f"{rows.owner} has no header that names the model's columns, such as "
                    f"{self.sources[0]!r}. Add one."
                )
            return rows
        if rows.index:
            rows = replace(rows, cells=rows.cells.drop_columns(list(rows.index)), index=())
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

    def read(self, rows: RawRows) -> Any:
        """Numbers, days and category codes, with NaN for a gap and an unseen category.

        If there is text, that matrix comes inside a `WithWords`.
        """
        for name in self.lists or ():
            rows.names.position(name)  # so that an error names the list, and not an element
        matrix, counts = np.empty((len(rows), len(self.columns))), []
        for index, (name, known) in enumerate(zip(self.columns, self._codes, strict=True)):
            if self.dates and name in self.dates:
                matrix[:, index] = self.dates[name].read(rows, name, self.spelling)
            elif self.texts and name in self.texts:
                matrix[:, index], words = self.texts[name].read(rows, name, self.spelling)
                counts.append(words)
            elif known:
                categories = self.spelling.categories(rows, name)
                matrix[:, index] = categories.codes_among(known)
                _warn_of_unknown(rows, name, np.isnan(matrix[:, index]), categories.filled)
            else:
                matrix[:, index] = self.spelling.strict_numbers(rows, name)
        return WithWords(matrix, tuple(counts)) if counts else matrix

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        return [self.spelling.code_by_key(levels) for levels in self.levels]


def _warn_of_unknown(rows: RawRows, name: str, is_unknown: Mask, is_filled: Mask) -> None:
    if (unseen := is_unknown & is_filled).any():
        note = "Categories not seen in training count as none of the known ones"
        warn(f"{note}; the first is {rows.point_at(name, unseen)}.", topic=name)
    if (gaps := is_unknown & ~is_filled).any():
        warn(
            "Training had no missing cell in this column, so one gets the mean effect of its "
            f"levels, with rare ones counted in full; the first is {rows.point_at(name, gaps)}.\n"
            "Fill it, or fit on rows that have such cells.",
            topic=f"{name} is missing",
        )


@dataclass(frozen=True)
class LibsvmSchema(Storable):
    """The indices of a LIBSVM file that a model uses."""

    indices: Indices  # rising, as written in the file
    first_index: int  # the one that column 0 of a matrix stands for
    dense: bool

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"feature {index}" for index in self.indices)

    @property
    def sources(self) -> tuple[str, ...]:
        return self.columns

    @property
    def levels(self) -> tuple[tuple[str, ...], ...]:
        return ((),) * len(self.indices)

    def rows_of(self, data: Any) -> RawRows:
        check_sparse(data)
        X = sp.csr_matrix(data, dtype=np.float64)
        first = 1 if hasattr(data, GUESSED_FIRST_INDEX) else self.first_index
        if not first and X.shape[1] <= self.indices[-1]:
            warn(
                "X has fewer columns than the training file, whose indices count from 0. If it "
                "comes from read_libsvm, pass zero_based=True there."
            )
        shape = (X.shape[0], X.shape[1] + first)
        return rows_of_matrix(sp.csr_matrix((X.data, X.indices + first, X.indptr), shape))

    def counting_from(self, first: int) -> "LibsvmSchema":
        return replace(self, indices=self.indices - self.first_index + first, first_index=first)

    def align(self, rows: RawRows) -> RawRows:
        if rows.matrix is None:
            raise ValueError(
                f"{rows.owner} is a table, but the model was fitted on a LIBSVM file. "
                "Give it a LIBSVM file; if this is one, pass --format libsvm."
            )
        if self.first_index and (rows.matrix.indices == 0).any():
            raise ValueError(
                f"{rows.owner} uses index 0, but the model's indices count from 1. "
                "If this file's count from 0, pass --first-index 0."
            )
        used = rows.matrix.indices
        if not self.first_index and (used == self.indices[-1] + 1).any() and used.min() > 0:
            warn(
                f"{rows.owner} seems to count its indices from 1, and was read as counting from "
                "0, like the model. If it does, pass --first-index 1."
            )
        return rows

    def read(self, rows: RawRows) -> Any:
        """The model's columns. Other indices never occurred in training, and have no weight."""
        X = rows.matrix
        columns = np.minimum(np.searchsorted(self.indices, X.indices), len(self.indices) - 1)
        known = self.indices[columns] == X.indices
        starts = np.concatenate([[0], np.cumsum(known)])[X.indptr]
        X = sp.csr_matrix((X.data[known], columns[known], starts), (len(rows), len(self.indices)))
        return X.toarray() if self.dense else X

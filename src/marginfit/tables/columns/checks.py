"""Faults that show only in a whole table, such as a last row of totals or an empty column."""

from typing import Any

import numpy as np

from marginfit.tables.cells.rows import RawRows
from marginfit.tables.columns.dates import holds_moments, shown_order
from marginfit.tables.columns.schema import TableSchema
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import quote, warn

_FEWEST_ROWS = 9
_FEWEST_TERMS = 3


class ColumnCounts:
    """Running sums over the batches of a table, as its schema reads them."""

    def __init__(self, schema: TableSchema) -> None:
        self._names = np.array(schema.columns, dtype=object)
        others = {*(schema.dates or ()), *(schema.texts or ())}
        pairs = zip(schema.columns, schema.levels, strict=True)
        self._is_numeric = np.array([not (levels or name in others) for name, levels in pairs])
        self._sums, self._nonzero, self._present = np.zeros((3, len(self._names)))
        self._n_rows = 0
        dates = (schema.dates or {}).items()
        # What the batches have shown, where training left the order of day and month open.
        self._orders: dict[str, set[bool | None]] = {
            name: set() for name, date in dates if date.leaves_order_open
        }

    def add(self, rows: RawRows, X: Any) -> None:
        X = values_of(X)
        present = ~np.isnan(X)
        self._sums += X.sum(axis=0, where=present)
        self._present += present.sum(axis=0)
        self._nonzero += (present & (X != 0.0)).sum(axis=0)
        self._n_rows += len(X)
        self._last, self._rows = np.nan_to_num(X[-1]), rows
        for name, orders in self._orders.items():
            if not holds_moments(rows.column(name)):
                orders.add(shown_order(rows.column(name)))
            if orders >= {True, False}:
                raise ValueError(
                    f"{rows.owner} has dates in column {quote(name)} that start with the day, and "
                    "others that start with the month. Write them all with the year first."
                )

    def _totals_row(self) -> str | None:
        """Where the last row is, if it holds sums, which would pass for one extreme sample."""
        telling = self._is_numeric & (self._last != 0.0) & (self._nonzero > _FEWEST_TERMS)
        adds_up = np.isclose(self._last, self._sums - self._last, rtol=1e-3)[telling]
        if self._n_rows < _FEWEST_ROWS or 2 * adds_up.sum() <= len(adds_up):
            return None
        return f"{self._rows.owner}, {self._rows.locate(int(self._rows.positions[-1]))}"

    def refuse_totals(self) -> None:
        if place := self._totals_row():
            raise ValueError(f"{place}, holds the totals of the rows above it. Delete it.")

    def warn_of_faults(self) -> None:
        """For new rows, each of which gets its prediction in any case."""
        if place := self._totals_row():
            warn(f"{place}, holds the totals of the rows above it, and was taken for a sample.")
        for name in self._names[(self._present == 0) & (self._n_rows >= _FEWEST_ROWS)]:
            warn(f"{self._rows.owner} has no value that the model can use in column {quote(name)}.")

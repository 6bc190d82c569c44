"""Telling a table's rows from other lines, by what the cells of its first rows look like."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.tables.cells.syntax import numbers_and_words
from marginfit.tables.messages import count, quote, warn

Record = list[str]

_FEWEST_WHOLE_ROWS = 10


def _shape(cell: str) -> str:
    return re.sub(r"[-+]?[\d.,]*\d", "0", cell[:100])


class Shapes:
    """A cell's shape is its text with 0 for each number. Those of names and prose tell nothing."""

    def __init__(self, rows: Sequence[Record], width: int) -> None:
        self._rows, self._width = rows, width
        self._widths = {width, *map(len, rows)} - {0, 1}

    @cached_property
    def _usual(self) -> dict[int, set[str]]:
        """The shapes that recur, for each column in which nine cells of ten have one."""
        usual, whole = {}, [row for row in self._rows if len(row) == self._width]
        rows = whole if len(whole) >= _FEWEST_WHOLE_ROWS else self._rows
        for column, cells in enumerate(zip_longest(*rows, fillvalue="")):
            counts = Counter(map(_shape, filter(str.strip, cells)))
            shapes = {shape for shape, times in counts.items() if times > 1}
            if shapes and len(counts) - len(shapes) <= counts.total() / 10:
                usual[column] = shapes
        return usual

    def _fits(self, record: Record) -> dict[int, bool]:
        cells = ((k, cell) for k, cell in enumerate(record) if cell.strip() and k in self._usual)
        return {k: _shape(cell) in self._usual[k] for k, cell in cells}

    def is_below_table(self, record: Record) -> bool:
        """Whether a last record is empty or a footnote: words that fit none of the columns."""
        filled, is_whole = list(filter(str.strip, record)), len(record) == self._width
        # A spreadsheet, or commas in its prose, may give a footnote the table's width.
        is_prose = self._width > 1 and all(cell.startswith(" ") for cell in filled[1:])
        if not filled or (is_whole and not is_prose):
            return not filled
        fits = self._fits(record)
        is_odd = not is_whole or any(shape[0] == "0" for k in fits for shape in self._usual[k])
        return is_odd and not any(fits.values()) and bool(numbers_and_words(filled[:1])[1][0])

    def differs_only_at_end(self, record: Record) -> bool:
        """Whether the fields that a record lacks, or has too many, can be empty last ones."""
        lacking = self._width - len(record)
        if lacking > len(record) or "".join(record[self._width :]).strip():
            return False
        misfits = (k for k, fits in self._fits(record).items() if not fits)
        return not any(_shape(record[k]) in self._usual.get(k + lacking, ()) for k in misfits)

    def joins_rows(self, record: Record, delimiter: str) -> bool:
        """Whether a quotation mark opened a cell by accident, so that the lines in it are rows."""
        lines = _hidden_lines(record, delimiter)
        rows = [line for line in lines if len(line) in self._widths]
        if len(rows) < max(2, 0.75 * len(lines)):
            return False
        if any(
            cell and cell == own for row in rows for cell, own in zip(row, record, strict=False)
        ):
            return True  # the first rows may lack this category
        if votes := [fits.values() for fits in map(self._fits, rows) if fits]:
            return any(2 * sum(fits) >= len(fits) for fits in votes)
        # No column tells. A few such lines are a cell's own only if other cells have lines too.
        return len(rows) > 3 or sum("\n" in "".join(row) for row in self._rows) < 3


def _hidden_lines(record: Record, delimiter: str) -> list[Record]:
    """The lines of a record as if nothing were quoted, with only the fields that quotes hid."""
    lines: list[Record] = [[]]
    for cell in record:
        lines[-1].append("")
        parts = re.split(r"[\r\n]+", cell)
        if parts[1:]:
            first, *middle, last = (part.split(delimiter.strip(" ") or None) for part in parts)
            lines[-1] += first[1:]
            lines += [*middle, [*last[:-1], ""]]
    return lines


def warn_of_ending(owner: str, records: Sequence[Record]) -> None:
    if notes := list(filter(None, (" ".join(record).strip() for record in records))):
        warn(f"{owner} ends in {count(len(notes), 'footnote')}, left out, from {quote(notes[0])}.")
    elif records:
        warn(f"{owner} ends in {count(len(records), 'row')} of empty cells, left out.")


def text_table(records: Iterable[Record], names: list[str]) -> pa.Table:
    """The records are not kept, since so many lists would keep the garbage collector busy."""
    cells = pa.array(list(chain.from_iterable(records)), pa.string())
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    places = np.arange(len(cells)).reshape(-1, len(names)).T
    return pa.table(list(map(cells.take, places)), names=names)

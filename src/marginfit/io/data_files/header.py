"""Where a table starts among the first records of a file, and what its columns are called."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from marginfit.io.data_files.shapes import Record, Shapes
from marginfit.io.data_files.source import Source, holds_no_rows
from marginfit.tables import limits
from marginfit.tables.cells.names import distinct_names, name_key
from marginfit.tables.cells.syntax import numbers_and_words

SAMPLE_RECORDS = 100
_SAMPLE_CELLS = 50_000
_COLUMNS_EXAMINED = 300


@dataclass(frozen=True, slots=True)
class Header:
    names: list[str]
    first_row: int  # among the records
    written: Sequence[str]  # the header, if there is one, before its names were made distinct
    shapes: Shapes


def sample_records(source: Source, records: Iterable[Record]) -> list[Record]:
    """The first records: fewer if they are long, and more if some are blank."""
    sample: list[Record] = []
    filled = cells = 0
    for record in records:
        sample.append(record)
        if len(sample) > (source.options.skip or 0) and _filled(record):
            filled, cells = filled + 1, cells + len(record)
        if filled == SAMPLE_RECORDS or (filled > SAMPLE_RECORDS // 10 and cells > _SAMPLE_CELLS):
            break
    if not filled:
        raise holds_no_rows(source.name)
    if (width := max(map(len, sample))) > limits.ENCODED_COLUMNS + 1:
        raise ValueError(
            f"{source.name} has {width:,} columns, and the limit is {limits.ENCODED_COLUMNS:,}. "
            "Wider data can be given in LIBSVM format."
        )
    return sample


def find_header(
    source: Source, records: Sequence[Record], expected: Collection[str], is_from_r: bool = False
) -> Header:
    """Find the table, given names that its header is ``expected`` to hold, if it has one."""
    header, skip = source.options.header, source.options.skip
    widths = Counter(len(record) for record in records[skip:] if _filled(record))
    width = max(widths, key=lambda size: (widths[size], size))
    keys = {name_key(name) for name in expected}
    start = _first_of_table(records, width, keys) if skip is None else skip
    start = next(index for index in range(start, len(records)) if _filled(records[index]))
    first = records[start]
    body = [record for record in records[start + 1 :] if len(record) == width]
    if header is None:
        header = _matches(first, keys) > 0 or _looks_like_header(first, body)
    if not header:
        # With no header to go under, a thinly filled record of full width is a row, not a title.
        while skip is None and start and len(above := records[start - 1]) == width:
            if not (_filled(above[1:]) or _is_row(above)):
                break
            start -= 1
        return Header(distinct_names([""] * width), start, (), Shapes(records[start:], width))
    if any(_filled(record[len(first) :]) for record in body) or _is_split(first, body):
        has_row_names = source.options.transpose or (is_from_r and _are_row_names(first, body))
        if len(first) != width - 1 or not has_row_names:
            raise ValueError(
                f"The header of {source.name} has {len(first):,} names, and its rows have "
                f"{width:,} fields.\nGive each column one name (if the rows have names, as in R, "
                "add one at the start), or pass --skip or --delimiter."
            )
        first = ["", *first]
    # A separator may end only the header, or only the rows.
    first = first if _filled(first[width:]) else (first + [""] * width)[:width]
    return Header(distinct_names(first), start + 1, first, Shapes(records[start + 1 :], len(first)))


def _is_split(header: Record, body: Sequence[Record]) -> bool:
    """Whether it is longer than the rows through a comma in a name, as in "Weight, kg"."""
    spaced = [any(cell.startswith(" ") for cell in record) for record in (header, *body[:1])]
    return spaced == [True, False] and _filled(header[len(body[0]) :]) > 0


def _are_row_names(header: Record, body: Sequence[Record]) -> bool:
    is_named = name_key(header[0]).endswith(("id", "name"))
    return not is_named and len({record[0] for record in body}) == len(body)


def _first_of_table(records: Sequence[Record], width: int, keys: set[str]) -> int:
    """Titles and notes fill few cells. Of the other records, prefer one with expected names."""
    fullest = max(_filled(record) for record in records if len(record) == width)
    full = [
        index
        for index, record in enumerate(records)
        if len(record) >= min(width - 1, fullest) and 2 * _filled(record) > fullest
    ]
    return max(full, key=lambda index: (_matches(records[index], keys), -index))


def _looks_like_header(first: Record, body: Sequence[Record]) -> bool:
    if not body or len(first) != len(body[0]):
        return not _is_row(first)
    if len(first) > 2 and first[:-1] == [str(number) for number in range(len(first) - 1)]:
        return True  # pandas' names for the columns of an array
    grid = np.array([record[:_COLUMNS_EXAMINED] for record in (first, *body)], dtype=object)
    kinds = numbers_and_words(grid.ravel().tolist())
    is_number, is_word = (mask.reshape(grid.shape) for mask in kinds)
    numeric = is_number[1:].sum(axis=0) > is_word[1:].sum(axis=0)
    words, numbers = is_word[0, numeric].sum(), is_number[0, numeric].sum()
    if words or numbers:
        return bool(words >= numbers)
    # All is text. A name does not come again in its own column, as a category does.
    return bool((grid[0] == grid[1:]).any(axis=0).mean() < 0.5)


def _is_row(record: Record) -> bool:
    is_number, is_word = numbers_and_words(record)
    return bool(is_number.any() and is_number.sum() >= is_word.sum())


def _matches(record: Record, keys: set[str]) -> int:
    return len(keys.intersection(map(name_key, record))) if keys else 0


def _filled(record: Record) -> int:
    return sum(map(bool, map(str.strip, record)))

"""Where a table starts among the first records of a file, and what its columns are called."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from marginfit.tables import limits
from marginfit.tables.cells.names import distinct_names, name_key
from marginfit.tables.cells.syntax import numbers_and_words

Record = list[str]

SAMPLE_RECORDS = 100
_SAMPLE_CELLS = 50_000
_COLUMNS_EXAMINED = 300


@dataclass(frozen=True, slots=True)
class Header:
    names: list[str]
    has_header: bool
    skipped: int  # records above the table
    written: Sequence[str] = ()  # the header, before its names were made distinct

    @property
    def first_row(self) -> int:
        return self.skipped + self.has_header


def sample_records(records: Iterable[Record], skip: int, owner: str) -> list[Record]:
    """The first records: fewer if they are long, and more if some are blank."""
    sample: list[Record] = []
    filled = cells = 0
    for record in records:
        sample.append(record)
        if len(sample) > skip and any(record):
            filled, cells = filled + 1, cells + len(record)
        if filled == SAMPLE_RECORDS or (filled > SAMPLE_RECORDS // 10 and cells > _SAMPLE_CELLS):
            break
    if not any(map(_filled, sample[skip:])):
        raise ValueError(f"{owner} holds no rows. Check that it is the file you meant.")
    if (width := max(map(len, sample))) > limits.ENCODED_COLUMNS + 1:
        raise ValueError(
            f"{owner} has {width:,} columns, and the limit is {limits.ENCODED_COLUMNS:,}. "
            "Wider data can be given in LIBSVM format."
        )
    return sample


def find_header(
    records: Sequence[Record], expected: Collection[str], header: bool | None, skip: int | None
) -> Header:
    """Find the table, given names that its header is ``expected`` to hold, if it has one.

    ``header`` and ``skip`` overrule the guess, where not None.
    """
    widths = Counter(len(record) for record in records[skip:] if _filled(record))
    width = max(widths, key=lambda size: (widths[size], size))
    keys = {name_key(name) for name in expected}
    start = _first_of_table(records, width, keys) if skip is None else skip
    start = next(index for index in range(start, len(records)) if _filled(records[index]))
    first = records[start]
    body = [record for record in records[start + 1 :] if len(record) == width]
    if len(first) == width - 1 and body:
        # Either the rows end in a separator, or the header leaves out the row names, as R's does.
        first = ["", *first] if any(record[-1].strip() for record in body) else [*first, ""]
    if header is None:
        header = _matches(first, keys) > 0 or _looks_like_header(first, body)
    if header:
        return Header(distinct_names(first), True, start, first)
    # With no header to go under, a thinly filled record of full width is a row, not a title.
    while skip is None and start and len(above := records[start - 1]) == width:
        if not (_filled(above[1:]) or _is_row(above)):
            break
        start -= 1
    return Header(distinct_names([""] * width), False, start)


def _first_of_table(records: Sequence[Record], width: int, keys: set[str]) -> int:
    """Titles and notes fill few cells. Of the other records, prefer one with expected names."""
    fullest = max(_filled(record) for record in records if len(record) == width)
    full = [
        index
        for index, record in enumerate(records)
        if len(record) >= width - 1 and 2 * _filled(record) > fullest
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

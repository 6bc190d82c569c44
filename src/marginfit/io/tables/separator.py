"""Which character separates the fields of a text table."""

import itertools
import re
from collections.abc import Collection

import clevercsv

from marginfit.io.tables.header import SAMPLE_RECORDS
from marginfit.io.tables.source import Source

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SNIFFED_CHARACTERS = 20_000
_SNIFFED_PER_LINE = 2_000


def _first_lines(source: Source, skip: int = 0) -> list[str]:
    with source.text() as file:
        return list(itertools.islice(file, skip, skip + SAMPLE_RECORDS))


def find_separator(source: Source, skip: int, expected: Collection[str]) -> str:
    lines = [line[:_SNIFFED_PER_LINE].rstrip("\n") for line in _first_lines(source, skip)]
    if lines and list(expected) == [lines[0].strip('" ')] and lines[0] not in "".join(lines[1:]):
        return "\t"  # the one column that is needed, so any comma or space lies within a cell
    sample = "\n".join(lines).replace("\0", "")[:_SNIFFED_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    if not (dialect and dialect.delimiter in (",", ";", "|")) and _is_aligned(lines):
        return " "
    if dialect is None:
        raise ValueError(
            f"The separator of {source.name} is not clear. Name it, as in --delimiter ';'."
        )
    return str(dialect.delimiter or ",")


def _is_aligned(lines: list[str]) -> bool:
    """Whether runs of tabs and spaces separate the fields, where single tabs do not."""
    lines = [line for line in lines if line.strip()]
    if not lines or max(map(len, lines)) == _SNIFFED_PER_LINE:
        return False
    widths = [len(re.findall(r'"[^"]*"|\S+', line)) for line in lines]
    first = widths.index(widths[-1])  # of the table, below any title
    rows = lines[first + 1 :]
    if len(set(widths[first:])) > 1 or len(rows) < first or not any("\t" in row for row in lines):
        return False
    uneven_tabs = len({row.count("\t") for row in rows}) > 1
    # One space may stand between thousands, or between a date and its time.
    return uneven_tabs or any(re.search(r"[\d.] ( +[-+.\d]|-?\d+\.\d+ -?\d)", row) for row in rows)


def is_padded(source: Source, delimiter: str) -> bool:
    """Whether spaces align the fields or stand before quotes, which Arrow cannot read."""
    return delimiter == " " or any(f'{delimiter} "' in line for line in _first_lines(source))

"""Which character separates the fields of a text table."""

import re
from collections.abc import Collection

from marginfit.tables.cells.syntax import numbers_and_words

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SNIFFED_CHARACTERS, _SNIFFED_PER_LINE = 20_000, 2_000
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])("[^"]*")+')


def find_separator(name: str, first_lines: str, expected: Collection[str]) -> str:
    title, _, rest = first_lines.partition("\n")
    if list(expected) == [title.strip('" ')] and title not in rest:
        return "\t"  # the one column that is needed, so any comma or space lies within a cell
    for separator in SEPARATORS if len(expected) > 1 else ():
        if set(expected) <= {name.strip('"') for name in title.strip().split(separator)}:
            return separator
    import clevercsv  # slow to import

    # The sniffers of DuckDB and of the csv module split 2,5;3,5 at its commas. Arrow has none.
    dialect = clevercsv.Detector().detect(_sample(first_lines), delimiters=list(SEPARATORS))
    if dialect is None:
        raise ValueError(f"The separator of {name} is not clear. Name it, as in --delimiter ';'.")
    return str(dialect.delimiter or ",")


def _sample(text: str) -> str:
    """Without what is quoted, and with one space for each run, since CleverCSV knows no runs."""
    lines = _QUOTED_CELL.sub("x", text.replace("\0", "")).split("\n")
    blank = None if _tabs_align([line.rstrip() for line in lines if "\t" in line]) else " "
    lines = [" ".join(filter(None, line[:_SNIFFED_PER_LINE].split(blank))) for line in lines]
    return "\n".join(filter(None, lines))[:_SNIFFED_CHARACTERS]


def _tabs_align(lines: list[str]) -> bool:
    """Whether runs of blanks give an even table, where tabs give an uneven one or fewer numbers."""
    if len({len(line.split()) for line in lines}) != 1:
        return False
    by_runs, by_tabs = (numbers_and_words(lines[-1].split(at))[1].sum() for at in (None, "\t"))
    return by_runs < by_tabs or len({line.count("\t") for line in lines}) > 1

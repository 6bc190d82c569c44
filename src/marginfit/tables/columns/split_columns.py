"""The columns that say which rows may be held out from which: a group, and a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marginfit.runtime.arrays import Floats, Indices
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.dates import DateColumn
from marginfit.tables.columns.roles import time_kind


@dataclass(frozen=True, slots=True)
class SplitColumns:
    group: str | None = None
    time: str | None = None
    identifiers: tuple[str, ...] = ()  # that were found to repeat, and are held out as groups
    duplicates: int = 0  # the rows that are held out with an earlier one that they equal

    @classmethod
    def choose(cls, rows: RawRows, group: str | None, time: str | None) -> Self:
        return cls(group and rows.names.choose(group), time and rows.names.choose(time))

    def read_groups(self, rows: RawRows, spelling: Spelling) -> Indices | None:
        """A code for each row. One with no group is a group of its own."""
        if not self.group:
            return None
        found = spelling.categories(rows, self.group)
        return np.where(found.filled, found.codes, len(found.keys) + np.arange(len(rows)))

    def read_times(self, rows: RawRows, spelling: Spelling, dates: DateColumn) -> Floats | None:
        if not self.time:
            return None
        if time_kind(rows, self.time, spelling, dates) == "date":
            times = dates.fit(rows, self.time, spelling).read(rows, self.time, spelling)
        else:
            times = spelling.strict_numbers(rows, self.time)
        cure = "--time needs a date or a number in every row."
        rows.refuse(self.time, np.isnan(times), f"is not a time. {cure}")
        return times

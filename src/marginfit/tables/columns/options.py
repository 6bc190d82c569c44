"""What the user says about a table's columns and cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from marginfit.estimators.families.base import Family
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.dates import DateColumn
from marginfit.tables.columns.target import Task
from marginfit.tables.families import family_of_model


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """As typed, and named as the flags of ``marginfit fit``."""

    target: str = "last"
    task: Task | None = None
    weight: str | None = None
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    date: Sequence[str] = ()
    text: Sequence[str] = ()
    ignore: Sequence[str] = ()
    date_order: str | None = None
    date_format: str | None = None
    group: str | None = None
    time: str | None = None
    independent_rows: bool = False
    trials: str | None = None
    exposure: str | None = None
    offset: str | None = None
    event: str | None = None
    start: str | None = None
    strata: str | None = None
    missing: Sequence[str] = ()
    exact_text: bool = False

    @property
    def spelling(self) -> Spelling:
        return Spelling(tuple(self.missing), self.exact_text)

    @property
    def dates(self) -> DateColumn:
        return DateColumn.given(self.date_order, self.date_format)

    @property
    def named_model(self) -> Any:
        """The one that takes the given columns, if there is one."""
        if self.trials:
            return "binomial"
        return "cox" if self.event else "poisson" if self.exposure else None

    @property
    def family(self) -> Family | None:
        return family_of_model(self.named_model)

    @property
    def implied_task(self) -> Task | None:
        return "regression" if self.trials or self.event or self.exposure else None

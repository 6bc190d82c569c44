"""A user's rows made ready for fitting, with a record of what was decided about each column."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.tables.columns.auxiliary import AuxiliaryColumns
from marginfit.tables.columns.encoder import Encoder, SparseEncoder
from marginfit.tables.columns.expansion import ExpandingEncoder
from marginfit.tables.columns.roles import Role
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.columns.split_columns import SplitColumns
from marginfit.tables.columns.target import Target
from marginfit.tables.columns.text import values_of

_BY_ROW = ("X", "y", "weights", "positions", "offset", "groups", "times")
_OF_SURVIVAL = ("events", "starts", "cox_strata")


@dataclass(frozen=True, slots=True)
class Dataset:
    schema: TableSchema | LibsvmSchema
    target: Target
    weight: str | None
    roles: tuple[Role, ...]
    X: Any  # as the schema reads it: not yet filled, scaled or expanded
    y: Array
    weights: Floats | None
    positions: Indices  # of each row among those of the file
    auxiliary: AuxiliaryColumns = field(default_factory=AuxiliaryColumns)
    offset: Floats | None = None
    events: Floats | None = None
    flagged: Indices | None = None  # see `Encoder`
    split_by: SplitColumns = field(default_factory=SplitColumns)
    groups: Indices | None = None
    times: Floats | None = None
    starts: Floats | None = None
    cox_strata: Array | None = None  # each has its own baseline hazard
    horizon: float | None = None  # at which held-out chances of an event are scored

    def __len__(self) -> int:
        return len(self.y)

    @property
    def answers(self) -> Array:
        """y as an estimator takes it: in survival, between any starts and the events."""
        columns = [each for each in (self.starts, self.y, self.events) if each is not None]
        return self.y if self.events is None else np.column_stack(columns)

    @property
    def strata(self) -> Indices:
        """What every fold should have its share of: each class, or the events."""
        if self.events is not None:
            return self.events.astype(np.intp)
        return self.y if self.target.labels else np.zeros(len(self), np.intp)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def fit_options(self) -> dict[str, Any]:
        """What ``fit`` takes beside X and the answers."""
        return {"sample_weight": self.weights} | offset_option(self.offset) | self.strata_option

    @property
    def strata_option(self) -> dict[str, Any]:
        return {} if self.cox_strata is None else {"strata": self.cox_strata}

    @property
    def quantities(self) -> Mask:
        """The schema's columns that are numbers, but for those that tell the time."""
        if not self.roles:
            return np.ones(len(self.schema.columns), bool)
        used = (role for role in self.roles if role.kind != "ignored")
        found = np.array([r.kind == "numeric" and not r.counts_periods for r in used])
        if self.times is not None:  # such as the time itself, or the date as a decimal year
            found &= (np.diff(values_of(self.X)[np.argsort(self.times)], axis=0) < 0.0).any(axis=0)
        return found

    @property
    def width(self) -> int:
        """About how many columns the encoder makes."""
        words = (len(role.text.words) for role in self.roles if role.text)
        return int(self.X.shape[1] + sum(len(role.levels) for role in self.roles) + sum(words))

    def take(self, rows: Indices) -> Self:
        by_row = {name: getattr(self, name) for name in (*_BY_ROW, *_OF_SURVIVAL)}
        return replace(self, **{k: each[rows] for k, each in by_row.items() if each is not None})

    def encoder(self, scale: bool) -> Any:
        """An unfitted `Encoder`, `ExpandingEncoder` or `SparseEncoder`."""
        schema = self.schema
        if isinstance(schema, LibsvmSchema) and not schema.dense:
            return SparseEncoder(scale)
        counts = np.array([len(levels) for levels in schema.levels])
        if isinstance(schema, LibsvmSchema) or not (schema.dates or schema.texts):
            return Encoder(counts, scale, self.flagged)
        place, dates = schema.columns.index, (schema.dates or {}).items()
        calendar = tuple((place(name), part) for name, date in dates for part in date.parts)
        texts = tuple(map(place, schema.texts or ()))
        return ExpandingEncoder(counts, scale, self.flagged, calendar, texts)


def offset_option(offset: Any) -> dict[str, Any]:
    """Kernel models take no offset, not even None."""
    return {} if offset is None else {"offset": offset}

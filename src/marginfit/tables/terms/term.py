"""A term is a table over one or two axes. Between knots it is linear along each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginfit._stored import Storable
from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.columns.calendar_parts import CALENDAR, calendar_codes


@dataclass(frozen=True, eq=False)
class Axis(Storable):
    """Its nodes are a number's knots or a category's levels, and then one for any other cell.

    That last node is for a missing number, or for a level that training did not have.
    """

    column: int  # its position in the schema
    knots: Floats | None = None  # rising, in the user's units; for a date, in days since 1970
    n_levels: int = 0
    part: str = ""  # of `CALENDAR`, if the levels are those of a date
    is_trend: bool = False  # a line through two knots, which goes on beyond them

    @property
    def n_nodes(self) -> int:
        return 1 + (self.n_levels if self.knots is None else len(self.knots))

    @property
    def key(self) -> tuple[Any, ...]:
        """The same for equal axes."""
        return self.column, self.part, self.is_trend, self.knots is None or self.knots.tobytes()

    def name(self, names: Sequence[str]) -> str:
        suffix = "trend" if self.is_trend else self.part
        return f"{names[self.column]}: {suffix}" if suffix else names[self.column]

    def levels(self, levels: Sequence[Sequence[str]]) -> Sequence[str]:
        """Its own, given those of the schema's columns."""
        return CALENDAR[self.part] if self.part else levels[self.column]

    def locate(self, values: Floats) -> tuple[Array, Floats]:
        """For each row of the schema's values: a node, and the share of the way to the next."""
        cells = np.ascontiguousarray(values[:, self.column])
        cells = calendar_codes(cells, self.part) if self.part else cells
        is_missing, knots = np.isnan(cells), self.knots
        if knots is None:
            nodes = np.fmin(cells, self.n_levels)
            return nodes.astype(np.uint32), np.zeros(len(cells))
        cells = cells if self.is_trend else cells.clip(knots[0], knots[-1])
        nodes = knots[1:-1].searchsorted(cells, "right")
        shares = (cells - knots[nodes]) / np.diff(knots)[nodes]
        nodes[is_missing], shares[is_missing] = len(knots), 0.0
        return nodes.astype(np.uint32), shares


@dataclass(frozen=True, eq=False)
class Term(Storable):
    """One column's curve or levels, or a pair."""

    axes: tuple[Axis, ...]
    # Sparse: the value of each of its features at each node, with the last axis varying fastest.
    # A feature's size is its prior standard deviation, so every weight has the same penalty.
    basis: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.n_nodes for axis in self.axes)

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])

    @property
    def is_curve(self) -> bool:
        knots = self.axes[0].knots
        return len(self.axes) == 1 and knots is not None and len(knots) > 2

    def name(self, names: Sequence[str]) -> str:
        return " × ".join(axis.name(names) for axis in self.axes)

    def table(self, weights: Floats) -> Floats:
        """What it adds to the score at each node, given the weights of its features.

        If those have a column for each class, the table has a last axis for the classes.
        """
        return np.asarray(self.basis @ weights).reshape(*self.shape, *weights.shape[1:])

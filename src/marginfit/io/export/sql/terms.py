"""What each term adds to a score, looked up in its table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marginfit.io.export.sql.cells import Cells
from marginfit.io.export.sql.syntax import Step, case, number
from marginfit.runtime.arrays import Floats
from marginfit.tables.terms.term import Axis


@dataclass
class Lookup:
    cells: Cells
    _located: dict[Any, tuple[str, str]] = field(default_factory=dict)

    def value(self, axes: tuple[Axis, ...], table: Floats) -> str:
        """``table`` has a value for each node of the axes."""
        if not (axes and table.any()):
            return number(table.flat[0])
        axis, others = axes[0], axes[1:]
        cell, last = self.cells.value(axis.column, axis.part), self.value(others, table[-1])
        if axis.knots is None:
            levels = [k for k in range(axis.n_levels) if (table[k] != table[-1]).any()]
            return case([(k, self.value(others, table[k])) for k in levels], last, of=cell)
        rises = np.diff(table[:-1], axis=0)
        if axis.is_trend:
            first, second = axis.knots
            run = f"({cell} - {number(first)})" if first else cell
            line = self._line(others, table[0], run, rises[0] / (second - first))
            return f"COALESCE({line}, {last})"
        node, share = self._locate(axis, axis.knots)
        pieces = [(k, self._line(others, table[k], share, rise)) for k, rise in enumerate(rises)]
        return case(pieces, last, of=node)

    def _line(self, axes: tuple[Axis, ...], start: Floats, run: str, slope: Floats) -> str:
        rise = f"{run} * {self.value(axes, np.asarray(slope))}"
        return f"{self.value(axes, np.asarray(start))} + {rise}" if start.any() else rise

    def _locate(self, axis: Axis, knots: Floats) -> tuple[str, str]:
        """As `Axis.locate` does, but with NULL for a gap."""
        if axis.key not in self._located:
            cell, define = self.cells.value(axis.column), self.cells.query.define
            ends = [f"{cell} < {number(knot)}" for knot in knots[1:]]
            nodes = [*zip(ends[:-1], range(len(ends)), strict=False)]
            nodes.append((f"{cell} IS NOT NULL", len(ends) - 1))
            starts = zip(knots, np.diff(knots), strict=False)
            shares = [f"({cell} - {number(start)}) / {number(width)}" for start, width in starts]
            below = f"{cell} < {number(knots[0])}", 0
            self._located[axis.key] = (
                define(Step.NODES, "interval", case(nodes)),
                define(Step.NODES, "share", case([below, *zip(ends, shares, strict=True)], 1)),
            )
        return self._located[axis.key]

"""What each term adds to the scores, looked up in its table.

The time to plan a query grows as the square of its constants: minutes, for the cells of 40 pairs.
So a large table's rows are written as texts of fixed-width numbers, which SUBSTR cuts up.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from marginfit.io.export.sql.cells import Cells
from marginfit.io.export.sql.syntax import Step, as_number, case, literal, number
from marginfit.runtime.arrays import Floats
from marginfit.tables.terms.term import Axis

_WIDTH = 24  # of the longest float64
_SMALL_TABLE = 500


class _Place(NamedTuple):
    """As `Axis.locate` gives it. A category has no share."""

    node: str
    share: str | None = None


@dataclass
class Lookup:
    cells: Cells
    _places: dict[Any, _Place] = field(default_factory=dict)

    def values(self, axes: tuple[Axis, ...], table: Floats) -> list[str]:
        """One for each score. ``table`` is by each axis's node, and then by score."""
        axis, *others = axes
        cell = self.cells.value(axis.column, axis.part)
        if not others and axis.is_trend and axis.knots is not None:
            return [_line(cell, axis.knots, *by_node) for by_node in table.T]
        if not others and axis.knots is None and table.size <= _SMALL_TABLE:
            numbers = [list(map(number, by_node)) for by_node in table.T]
            return [case(enumerate(each[:-1]), each[-1], of=cell) for each in numbers]
        if others and others[0].n_nodes > axis.n_nodes:  # so that the texts are short
            return self._from_texts(axes[::-1], table.swapaxes(0, 1))
        return self._from_texts(axes, table)

    def _from_texts(self, axes: tuple[Axis, ...], table: Floats) -> list[str]:
        """Each node of the first axis has a text, with a block for each node of any second.

        A block holds the value for each score and then, on a curve, each rise to the next node.
        """
        first, *others = map(self._locate, axes)
        n_scores = table.shape[-1]
        table = table.reshape(len(table), -1, n_scores)
        if first.share:
            table = np.dstack([table, np.diff(table, axis=0, append=table[-1:])])
        block, second_share = table.shape[-1], others[0].share if others else None
        if second_share:  # the last node needs a next one too
            table = np.pad(table, ((0, 0), (0, 1), (0, 0)))
        rows = [(node, _as_text(row)) for node, row in enumerate(table) if row.any()]
        text = case(rows, _as_text(np.zeros_like(table[0])), of=first.node)
        if others:
            length = block * _WIDTH * (2 if second_share else 1)
            text = f"SUBSTR({text}, 1 + {block * _WIDTH} * {others[0].node}, {length})"
        text = self.cells.query.define(Step.TABLES, "entries", text)

        def entry(position: int) -> str:
            return as_number(f"SUBSTR({text}, {1 + position * _WIDTH}, {_WIDTH})")

        def along_first(position: int) -> str:
            if first.share is None:
                return entry(position)
            return f"({entry(position)} + {first.share} * {entry(position + n_scores)})"

        if second_share is None:
            return [along_first(k) for k in range(n_scores)]
        return [
            f"(1 - {second_share}) * {along_first(k)} + {second_share} * {along_first(block + k)}"
            for k in range(n_scores)
        ]

    def _locate(self, axis: Axis) -> _Place:
        cell, last = self.cells.value(axis.column, axis.part), axis.n_nodes - 1
        if (knots := axis.knots) is None:
            return _Place(f"CAST(COALESCE({cell}, {last}) AS INTEGER)")
        if axis.key not in self._places:
            is_missing, below = f"{cell} IS NULL", [f"{cell} < {number(knot)}" for knot in knots]
            node = case(
                [(is_missing, last), *zip(below[1:-1], range(last), strict=False)], last - 2
            )
            pieces = zip(knots, np.diff(knots), strict=False)
            shares = [f"({cell} - {number(start)}) / {number(width)}" for start, width in pieces]
            if axis.is_trend:
                share = case([(is_missing, 0)], shares[0])
            else:
                share = case([(is_missing, 0), *zip(below, ["0", *shares], strict=True)], 1)
            self._places[axis.key] = _Place(
                self.cells.query.define(Step.NODES, "node", node),
                self.cells.query.define(Step.NODES, "share", share),
            )
        return self._places[axis.key]


def _line(cell: str, knots: Floats, first: float, second: float, if_missing: float) -> str:
    run = f"({cell} - {number(knots[0])})" if knots[0] else cell
    rise = f"{run} * {number((second - first) / (knots[1] - knots[0]))}"
    line = f"{number(first)} + {rise}" if first else rise
    return f"COALESCE({line}, {number(if_missing)})"


def _as_text(numbers: Floats) -> str:
    return literal("".join(repr(value).rjust(_WIDTH) for value in numbers.ravel().tolist()))

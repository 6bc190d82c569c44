"""What a linear estimator adds to its scores, as a table for each term, in the user's units."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.tables.columns.expansion import ExpandingEncoder
from marginfit.tables.terms.encoder import TermEncoder
from marginfit.tables.terms.term import Axis


class TermTable(NamedTuple):
    axes: tuple[Axis, ...]
    values: Floats  # by each axis's node, and then by score; NaN where a gap is not filled


def term_tables(encoder: Any, weights: Floats) -> list[TermTable]:
    """For all but the words of texts. ``weights`` has a line for each encoded column."""
    if isinstance(encoder, TermEncoder):
        spans = zip(encoder.terms, encoder.spans, strict=True)
        return [TermTable(term.axes, term.table(weights[span])) for term, span in spans]
    tables = _of_columns(encoder, weights)
    return sorted(tables, key=lambda each: (bool(each.axes[0].part), each.axes[0].column))


def line_table(column: int, centre: float, scale: float, fill: float, weights: Floats) -> TermTable:
    knots = np.array([centre, centre + max(scale, abs(centre))])
    cells = (np.append(knots, fill) - centre) / scale
    return TermTable((Axis(column, knots, is_trend=True),), np.outer(cells, weights))


def _of_columns(encoder: Any, coef: Floats) -> Iterator[TermTable]:
    """In the order of `Encoder.transform`'s columns."""
    sources = [(column, "") for column in range(len(encoder.level_counts))]
    if isinstance(encoder, ExpandingEncoder):
        sources = [*(sources[column] for column in encoder._others), *encoder.calendar]
        encoder = encoder.encoder_
    start = len(encoder._plain) + len(encoder.flagged_)
    flags = dict(zip(encoder.flagged_, coef[len(encoder._plain) : start], strict=True))
    plain = zip(encoder._plain, encoder.centre_, encoder.scale_, encoder.fill_, coef, strict=False)
    for k, centre, scale, fill, weights in plain:
        (column, part), n_levels = sources[k], int(encoder.level_counts[k])
        if n_levels:
            cells = (np.append(np.arange(n_levels), fill) - centre) / scale
            table = TermTable((Axis(column, None, n_levels, part),), np.outer(cells, weights))
        else:
            table = line_table(column, centre, scale, fill, weights)
        table.values[-1] += flags.get(k, 0.0)
        yield table
    for k in encoder._expanded:
        (column, part), n_levels = sources[k], int(encoder.level_counts[k])
        values = np.pad(coef[start : start + n_levels], ((0, 1), (0, 0)))
        yield TermTable((Axis(column, None, n_levels, part),), values)
        start += n_levels

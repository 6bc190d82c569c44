"""A linear model's raw scores as an intercept plus a table for each term, in the user's units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from marginfit.io.export.predictor import Predictor
from marginfit.runtime.arrays import Floats
from marginfit.tables.columns.encoder import Encoder
from marginfit.tables.columns.expansion import ExpandingEncoder
from marginfit.tables.terms.encoder import TermEncoder
from marginfit.tables.terms.term import Axis


class TermTable(NamedTuple):
    axes: tuple[Axis, ...]
    values: Floats  # by each axis's node, and then by score; NaN where a gap is not filled


def term_tables(model: Predictor) -> list[TermTable]:
    """Those that add anything. The model has no column of text."""
    coef, encoder = model.linear_weights()[0].T, model.table and model.table._encoder
    if isinstance(encoder, TermEncoder):
        spans = zip(encoder.terms, encoder.spans, strict=True)
        tables = [TermTable(term.axes, term.table(coef[span])) for term, span in spans]
    elif isinstance(encoder, Encoder | ExpandingEncoder):
        tables = list(_of_encoder(encoder, coef))
    else:
        scaling = model.scaling
        columns = zip(scaling.centre, scaling.scale, scaling.fill, coef, strict=True)
        tables = [_line(k, *column) for k, column in enumerate(columns) if coef[k].any()]
    return [table for table in tables if table.values.any()]


def _of_encoder(encoder: Encoder | ExpandingEncoder, coef: Floats) -> Iterator[TermTable]:
    """In the order of `Encoder.transform`'s columns."""
    sources = [(column, "") for column in range(len(encoder.level_counts))]
    if isinstance(encoder, ExpandingEncoder):
        sources, encoder = [*sources, *encoder.calendar], encoder.encoder_
    start = len(encoder._plain) + len(encoder.flagged_)
    flags = dict(zip(encoder.flagged_, coef[len(encoder._plain) : start], strict=True))
    plain = zip(encoder._plain, encoder.centre_, encoder.scale_, encoder.fill_, coef, strict=False)
    for k, centre, scale, fill, weights in plain:
        (column, part), n_levels = sources[k], int(encoder.level_counts[k])
        if n_levels:
            cells = (np.append(np.arange(n_levels), fill) - centre) / scale
            table = TermTable((Axis(column, None, n_levels, part),), np.outer(cells, weights))
        else:
            table = _line(column, centre, scale, fill, weights)
        table.values[-1] += flags.get(k, 0.0)
        yield table
    for k in encoder._expanded:
        (column, part), n_levels = sources[k], int(encoder.level_counts[k])
        values = np.pad(coef[start : start + n_levels], ((0, 1), (0, 0)))
        yield TermTable((Axis(column, None, n_levels, part),), values)
        start += n_levels


def _line(column: int, centre: float, scale: float, fill: float, weights: Floats) -> TermTable:
    knots = np.array([centre, centre + scale])
    cells = (np.append(knots, fill) - centre) / scale
    return TermTable((Axis(column, knots, is_trend=True),), np.outer(cells, weights))

"""The nodes for the raw scores of a model with curves and pairs."""

from itertools import product

import numpy as np
from onnx import TensorProto

from marginfit.io.export.onnx.calendar_parts import calendar_codes
from marginfit.io.export.onnx.graph import Value
from marginfit.io.export.predictor import Predictor
from marginfit.tables.terms.term import Axis

# The nodes of an axis that a row lies between, each with its share of the row.
_Neighbours = list[tuple[Value, Value | float]]


def term_scores(X: Value, model: Predictor) -> Value:
    """``X`` has the schema's values, with NaN for a gap."""
    tables = model.term_tables()
    distinct = {axis.key: axis for table in tables for axis in table.axes}
    located = {key: _locate(X, axis) for key, axis in distinct.items()}
    scores = X.take([0]).is_nan().cast() * 0.0 + model.linear_weights()[1]
    for axes, values in tables:
        table = X.graph.constant(values.reshape(-1, values.shape[-1]))
        for corner in product(*(located[axis.key] for axis in axes)):
            place = corner[0][0]
            for axis, (node, _) in zip(axes[1:], corner[1:], strict=True):
                place = place * axis.n_nodes + node
            part = table.apply("Gather", place.reshape())
            for _, share in corner:
                part = part * share
            scores = scores + part
    return scores


def _locate(X: Value, axis: Axis) -> _Neighbours:
    """As `Axis.locate` does."""
    cells = X.take([axis.column])
    cells = calendar_codes(cells, axis.part) if axis.part else cells
    is_missing, knots = cells.is_nan(), axis.knots
    if knots is None:
        return [
            (is_missing.apply("Where", float(axis.n_levels), cells).cast(TensorProto.INT64), 1.0)
        ]
    cells = is_missing.apply("Where", knots[0], cells)
    if not axis.is_trend:
        cells = cells.apply("Max", knots[0]).apply("Min", knots[-1])
    inner = np.append(knots[1:-1], np.inf)  # so that there is one
    node = cells.apply("Greater", inner).cast(TensorProto.INT64).sum()
    start, width = (X.graph.apply("Gather", each, node) for each in (knots, np.diff(knots)))
    share = (cells - start) / width
    return [(is_missing.apply("Where", len(knots), node), -share + 1.0), (node + 1, share)]

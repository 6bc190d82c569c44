"""The graph's inputs, and the nodes that make the estimator's matrix from them."""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from marginfit.io.export.onnx.calendar_parts import calendar_codes
from marginfit.io.export.onnx.graph import DOUBLE, Graph, Value
from marginfit.io.export.predictor import Predictor
from marginfit.io.export.scaling import Scaling
from marginfit.io.export.spellings import UNSEEN, known_spellings, missing_numbers
from marginfit.runtime.arrays import Floats
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.expansion import ExpandingEncoder
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.model import TableModel

ROWS = "rows"


class Inputs(NamedTuple):
    matrix: Value
    offset: Value | None = None
    unseen: Value | None = None  # whether each row has a category that the graph does not know


def input_names(model: Predictor) -> list[str]:
    if model.table is None or isinstance(model.table._schema, LibsvmSchema):
        return ["X", "offset"] if model.takes_offset else ["X"]
    auxiliary = model.table._auxiliary
    return [*model.table._schema.sources, *filter(None, (auxiliary.exposure, auxiliary.offset))]


def read_inputs(graph: Graph, model: Predictor) -> Inputs:
    inputs = _read_and_scale(graph, model)
    if model.takes_offset:
        has_several = len(model.linear_weights()[0]) > 1
        offset = graph.input("offset", DOUBLE, [ROWS, "offsets" if has_several else 1])
        inputs = inputs._replace(offset=offset.checked("An offset is NaN or infinite"))
    return inputs


def _read_and_scale(graph: Graph, model: Predictor) -> Inputs:
    if model.table is None:
        return Inputs(scaled(graph.input("X", DOUBLE, [ROWS, model.width]), model.scaling))
    if isinstance(schema := model.table._schema, LibsvmSchema):
        columns = schema.indices - schema.first_index
        X = graph.input("X", DOUBLE, [ROWS, int(columns[-1]) + 1])
        return Inputs(scaled(_clipped(X.take(columns), model.table._limits), model.scaling))
    return _read_table(graph, model, model.table, schema)


def scaled(X: Value, scaling: Scaling) -> Value:
    if not np.isnan(scaling.fill).all():
        X = X.is_nan().apply("Where", scaling.fill, X)
    if scaling.changes_values:
        X = (X - scaling.centre) / scaling.scale
    return X.checked("An input is infinite, or is NaN where the model fills no gaps")


def _read_table(graph: Graph, model: Predictor, table: TableModel, schema: TableSchema) -> Inputs:
    """As `TableSchema.read` does, and then the encoder of a model without curves or pairs."""
    spelling, values, is_unseen = schema.spelling, [], []
    lists = {name: _numbers(graph, name, spelling, n) for name, n in (schema.lists or {}).items()}
    for name, levels in zip(schema.columns, schema.levels, strict=True):
        if levels:
            codes = _codes(graph.input(name, TensorProto.STRING, [ROWS, 1]), levels, spelling)
            values.append(codes.apply("Less", 0.0).apply("Where", np.nan, codes))
            is_unseen.append(codes.apply("Equal", float(UNSEEN)).cast())
        elif name in schema.elements:
            source, position = schema.elements[name]
            values.append(lists[source].take([position]))
        elif name in (schema.dates or ()):
            values.append(graph.input(name, DOUBLE, [ROWS, 1]))
        else:
            values.append(_numbers(graph, name, spelling))
    matrix = _clipped(graph.side_by_side(values), table._limits)
    if not model.has_terms:
        matrix = scaled(_encoded(matrix, table._encoder), model.scaling)
    unseen = graph.side_by_side(is_unseen).sum(keepdims=False) if is_unseen else None
    return Inputs(matrix, _offset(graph, table, spelling), unseen and unseen.apply("Greater", 0.0))


def _clipped(X: Value, limits: Floats | None) -> Value:
    """NaN stays, and infinity is an error."""
    is_missing = X.is_nan()
    X = is_missing.apply("Where", 0.0, X).checked("An input is infinite")
    if limits is not None:
        X = X.apply("Max", limits[0]).apply("Min", limits[1])
    return is_missing.apply("Where", np.nan, X)


def _encoded(X: Value, encoder: Any) -> Value:
    """The columns of `Encoder.transform`, before they are filled and scaled."""
    if isinstance(encoder, ExpandingEncoder):
        parts = [calendar_codes(X.take([column]), part) for column, part in encoder.calendar]
        X, encoder = X.graph.side_by_side([X, *parts]), encoder.encoder_
    columns = [X.take(encoder._plain), X.take(encoder.flagged_).is_nan().cast()]
    for column in encoder._expanded:
        levels = np.arange(float(encoder.level_counts[column]))
        columns.append(X.take([column]).apply("Equal", levels).cast())
    return X.graph.side_by_side(columns)


def _numbers(graph: Graph, name: str, spelling: Spelling, width: int = 1) -> Value:
    value = graph.input(name, DOUBLE, [ROWS, width])
    for code in missing_numbers(spelling):
        value = value.apply("Equal", code).apply("Where", np.nan, value)
    return value


def _offset(graph: Graph, table: TableModel, spelling: Spelling) -> Value | None:
    exposure, offset = table._auxiliary.exposure, table._auxiliary.offset
    parts = [_numbers(graph, exposure, spelling).apply("Log")] if exposure else []
    parts += [_numbers(graph, offset, spelling)] if offset else []
    if not parts:
        return None
    total = graph.side_by_side(parts).sum()
    return total.checked("An offset is missing, or an exposure not above 0")


def _codes(cells: Value, levels: tuple[str, ...], spelling: Spelling) -> Value:
    known = known_spellings(levels, spelling)
    return cells.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=UNSEEN,
    ).cast()

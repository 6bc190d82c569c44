"""The graph's inputs, and the nodes that make the estimator's matrix from them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from onnx import TensorProto

from marginfit.io.export.onnx.graph import DOUBLE, Graph, Value
from marginfit.io.export.predictor import Predictor
from marginfit.io.export.scaling import Scaling
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.cells.numbers import read_numbers
from marginfit.tables.cells.spelling import MISSING, Spelling
from marginfit.tables.columns.encoder import Encoder
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.messages import quote
from marginfit.tables.model import TableModel

ROWS = "rows"
_ABSENT, _UNSEEN = -1, -2
_GAPS = (MISSING, "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "?")


class Inputs(NamedTuple):
    matrix: Value
    offset: Value | None = None
    unseen: Value | None = None  # whether each row has a category that the graph does not know


def input_names(model: Predictor) -> list[str]:
    if model.table is None or isinstance(model.table._schema, LibsvmSchema):
        return ["X", "offset"] if model.takes_offset else ["X"]
    auxiliary = model.table._auxiliary
    return [*model.table._schema.columns, *filter(None, (auxiliary.exposure, auxiliary.offset))]


def read_inputs(graph: Graph, model: Predictor) -> Inputs:
    inputs = _read_and_scale(graph, model)
    if model.takes_offset:
        has_several = len(model.linear_weights()[0]) > 1
        offset = graph.input("offset", DOUBLE, [ROWS, "offsets" if has_several else 1])
        inputs = inputs._replace(offset=offset.checked("An offset is NaN or infinite"))
    if (limits := model.limits) is None:
        return inputs
    lowest, highest = (limits - model.scaling.centre) / model.scaling.scale
    return inputs._replace(matrix=inputs.matrix.apply("Max", lowest).apply("Min", highest))


def _read_and_scale(graph: Graph, model: Predictor) -> Inputs:
    if model.table is None:
        return Inputs(scaled(graph.input("X", DOUBLE, [ROWS, model.width]), model.scaling))
    if isinstance(schema := model.table._schema, LibsvmSchema):
        columns = schema.indices - schema.first_index
        X = graph.input("X", DOUBLE, [ROWS, int(columns[-1]) + 1])
        return Inputs(scaled(X.take(columns), model.scaling))
    _refuse_dates_and_text(schema)
    return _read_table(graph, model.table, schema, model.scaling)


def scaled(X: Value, scaling: Scaling) -> Value:
    if not np.isnan(scaling.fill).all():
        X = X.is_nan().apply("Where", scaling.fill, X)
    if scaling.changes_values:
        X = (X - scaling.centre) / scaling.scale
    return X.checked("An input is infinite, or is NaN where the model fills no gaps")


def _refuse_dates_and_text(schema: TableSchema) -> None:
    for kind, columns in (("dates", schema.dates), ("free text", schema.texts)):
        for name in columns or ():
            raise ValueError(
                f"The column {quote(name)} holds {kind}, which ONNX cannot read as marginfit does."
                "\nIgnore it when you fit or, in Python, export model.estimator and give it the "
                "rows of model.transform."
            )


def _read_table(graph: Graph, table: TableModel, schema: TableSchema, scaling: Scaling) -> Inputs:
    """As `TableSchema.read` and `Encoder.transform` do."""
    encoder, spelling = table._encoder, schema.spelling
    assert isinstance(encoder, Encoder)
    values, is_unseen = [], []
    for name, levels in zip(schema.columns, schema.levels, strict=True):
        if levels:
            codes = _codes(graph.input(name, TensorProto.STRING, [ROWS, 1]), levels, spelling)
            values.append(codes.apply("Less", 0.0).apply("Where", np.nan, codes))
            is_unseen.append(codes.apply("Equal", float(_UNSEEN)).cast())
        else:
            values.append(_number(graph, name, spelling))
    parts = [
        *(values[column] for column in encoder._plain),
        *(values[column].is_nan().cast() for column in encoder.flagged_),
        *(
            values[column].apply("Equal", np.arange(float(encoder.level_counts[column]))).cast()
            for column in encoder._expanded
        ),
    ]
    unseen = graph.side_by_side(is_unseen).sum(keepdims=False) if is_unseen else None
    return Inputs(
        scaled(graph.side_by_side(parts), scaling),
        _offset(graph, table, spelling),
        unseen and unseen.apply("Greater", 0.0),
    )


def _number(graph: Graph, name: str, spelling: Spelling) -> Value:
    """With NaN for the codes that were declared missing, such as −999."""
    value = graph.input(name, DOUBLE, [ROWS, 1])
    codes = read_numbers(pa.chunked_array([list(spelling.missing)], pa.string())).values
    for code in codes[~np.isnan(codes)]:
        value = value.apply("Equal", code).apply("Where", np.nan, value)
    return value


def _offset(graph: Graph, table: TableModel, spelling: Spelling) -> Value | None:
    exposure, offset = table._auxiliary.exposure, table._auxiliary.offset
    parts = [_number(graph, exposure, spelling).apply("Log")] if exposure else []
    parts += [_number(graph, offset, spelling)] if offset else []
    if not parts:
        return None
    total = graph.side_by_side(parts).sum()
    return total.checked("An offset is missing, or an exposure not above 0")


def _codes(cells: Value, levels: tuple[str, ...], spelling: Spelling) -> Value:
    """ONNX matches whole strings, so the usual spellings are listed, and read as a file's are."""
    words = [*levels, *map(spelling.key, levels), *_GAPS, *spelling.missing]
    words += [f"{word}.0" for word in words if word.lstrip("-").isdigit()]
    cases = (str, str.lower, str.upper, str.capitalize, str.title)
    known = sorted({case(word) for word in words for case in cases})
    rows = rows_of_frame(pd.DataFrame({"cell": known}))
    categories = spelling.categories(rows, "cell")
    codes = categories.codes_among(spelling.code_by_key(levels))
    codes = np.where(np.isnan(codes), np.where(categories.filled, _UNSEEN, _ABSENT), codes)
    return cells.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=known,
        values_int64s=codes.astype(np.int64).tolist(),
        default_int64=_UNSEEN,
    ).cast()

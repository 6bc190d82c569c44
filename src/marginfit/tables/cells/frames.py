"""Data frames and Arrow tables as rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.utils.validation import column_or_1d

from marginfit.estimators.inputs import has_several_columns
from marginfit.runtime.arrays import Floats
from marginfit.tables.cells.lists import as_lists
from marginfit.tables.cells.names import distinct_names
from marginfit.tables.cells.rows import RawRows, count_from_one

_WITHOUT_VIEW = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def rows_of_frame(data: Any, plain: Collection[str] = ()) -> RawRows:
    """A pandas or polars frame, an Arrow table, or anything that pandas can make a frame of.

    In the ``plain`` columns a list is text, as it is to a model of format 1 or 2.
    """
    if sp.issparse(data):
        raise TypeError("A table model takes no sparse matrix. Give it a data frame.")
    if not hasattr(data, "columns") and hasattr(data, "to_frame"):  # one column, such as of texts
        data = data.to_frame()
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame):
        table = pa.table(data)
        rows = _rows(with_categories(without_views(table), table.schema))
        return replace(rows, index=index_columns(table.schema))
    frame = pd.DataFrame(data)
    known = set(plain)
    lists = [None if name in known else as_lists(column) for name, column in frame.items()]
    pairs = zip(lists, frame.items(), strict=True)
    columns = [_arrow_column(column) if found is None else found for found, (_, column) in pairs]
    rows = _rows(pa.table(columns, names=[str(name) for name in frame.columns]))
    has_header = not pd.api.types.is_integer_dtype(frame.columns)
    return replace(rows, has_header=has_header, typed=_numbers_among_text(frame, lists))


def _rows(cells: pa.Table) -> RawRows:
    cells = cells.rename_columns(distinct_names(cells.column_names))
    return RawRows(cells, "The data frame", np.arange(len(cells)), count_from_one)


def with_answers(
    rows: RawRows, y: Any, sample_weight: Any, name: str | None = None
) -> tuple[RawRows, str, str | None]:
    """The rows with y and any weights as their last columns, and the names of those."""
    if y is None:
        raise ValueError("A table model requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(f"y holds the answers, not a column's name. Give X.pop({y!r}).")
    if has_several_columns(y):
        raise ValueError(
            f"y should be a 1d array, but it has the shape {np.shape(y)}. A table model has one "
            "target. Put any column of events, starts or trials into X, and give its name as "
            "event, start or trials."
        )
    cells, own = rows.cells, getattr(y, "name", None)
    if name is None and own and isinstance(own, str) and own in rows.names:
        raise ValueError(f"X holds the target, {own!r}. Drop that column from X.")
    wanted = name or (own if isinstance(own, str) and own.strip() else "target")
    for title, values in ((wanted, y), ("sample_weight", sample_weight)):
        if values is not None:
            column = pd.Series(column_or_1d(np.asarray(values), warn=True)).infer_objects()
            if len(column) != len(rows):
                raise ValueError(f"X has {len(rows):,} rows, but {title} has {len(column):,}.")
            while title in cells.column_names:
                title += "'"
            cells = cells.append_column(title, _arrow_column(column))
    target, *weight = cells.column_names[rows.cells.num_columns :]
    typed = rows.typed
    if typed is not None:
        typed = np.pad(typed, ((0, 0), (0, 1 + len(weight))), constant_values=np.nan)
    return replace(rows, cells=cells, typed=typed), target, weight[0] if weight else None


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """With plain strings for string views, which most of Arrow's functions do not take."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type), kind.ordered)
        return _WITHOUT_VIEW.get(kind, kind)

    return pa.schema([each.with_type(plain(each.type)) for each in schema], schema.metadata)


def without_views(table: pa.Table) -> pa.Table:
    schema = plain_schema(table.schema)
    return table if schema == table.schema else table.cast(schema)


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return tuple(" ".join(name.split()) for name in stored if isinstance(name, str))


def with_categories(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Categories that are not text come out of Parquet as bare numbers, but for pandas' notes."""
    notes = (schema.pandas_metadata or {}).get("columns", ())
    named = {note.get("field_name") for note in notes if note["pandas_type"] == "categorical"}
    pairs = zip(table.column_names, table.columns, strict=True)
    columns = [cells.dictionary_encode() if name in named else cells for name, cells in pairs]
    return pa.table(columns, names=table.column_names)


def number_or_nan(cell: object) -> float:
    is_number = isinstance(cell, float | int | np.floating) and not isinstance(cell, bool)
    return float(cell) if is_number else np.nan  # type: ignore[arg-type]


def _numbers_among_text(frame: pd.DataFrame, lists: list[pa.Array | None]) -> Floats | None:
    """A column of objects is read as text, but the numbers in it need no decimal mark."""
    typed = None
    for position, (_, column) in enumerate(frame.items()):
        is_text = column.dtype == object and lists[position] is None
        if is_text and pd.api.types.infer_dtype(column) != "string":
            typed = np.full(frame.shape, np.nan) if typed is None else typed
            typed[:, position] = list(map(number_or_nan, column))
    return typed


def _arrow_column(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype == "category" and isinstance(column.cat.categories, pd.PeriodIndex):
        column = column.astype(column.cat.categories.dtype)  # Arrow 21 takes no such categories
    mixes_types = column.dtype == object
    return pa.array(column.astype("string") if mixes_types else column, from_pandas=True)

"""A data file opened for a saved model, which says what its columns and indices are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from marginfit.io.atomic import PathLike
from marginfit.io.data_files.libsvm import find_first_index
from marginfit.io.data_files.reader import open_data
from marginfit.io.data_files.source import ReadOptions
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.columns.schema import TableSchema
from marginfit.tables.model import TableModel


@contextmanager
def open_new_rows(
    saved: Any,
    path: PathLike,
    options: ReadOptions,
    missing: Sequence[str] = (),
    first_index: int | None = None,
) -> Iterator[tuple[TableModel, Iterator[RawRows]]]:
    """The model, and the file's rows in batches, with columns named as the model has them."""
    if isinstance(saved, TableModel):
        by_name = isinstance(saved._schema, TableSchema) and not saved._schema.layouts
        expected = saved._schema.columns if by_name else ()
    else:
        expected = tuple(getattr(saved, "feature_names_in_", ()))
    with open_data(path, options, expected) as file:
        model = saved if isinstance(saved, TableModel) else _wrapped(saved, file.is_libsvm)
        if first_index is None and file.is_libsvm and model is not saved:
            first_index = find_first_index(file.batches(), saved.n_features_in_)
        model = _overruled(model, missing, options.decimal, first_index)
        yield model, map(model._schema.align, file.batches())


def _wrapped(estimator: Any, is_libsvm: bool) -> TableModel:
    from marginfit.tables.wrapping import wrap_estimator  # which imports much of scikit-learn

    return wrap_estimator(estimator, is_libsvm)


def _overruled(
    model: TableModel, words: Sequence[str], decimal: str | None, first_index: int | None
) -> TableModel:
    """What the user says of this file overrules what the model stores."""
    target = replace(model._target, spelling=model._target.spelling.with_missing(words))
    if isinstance(schema := model._schema, TableSchema):
        schema = replace(schema, spelling=schema.spelling.with_missing(words))
        if decimal and schema.formats:
            formats = {name: replace(each, decimal=None) for name, each in schema.formats.items()}
            schema = replace(schema, formats=formats)
    elif first_index is not None:
        schema = schema.counting_from(first_index)
    return replace(model, _schema=schema, _target=target)

"""The files that a command names."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from marginfit.cli import console
from marginfit.io.data_file import DataFile, ReadOptions, open_data
from marginfit.io.libsvm import find_first_index
from marginfit.io.model_file import load
from marginfit.io.rows import Rows
from marginfit.io.schema import TableSchema
from marginfit.io.source import STANDARD_INPUT
from marginfit.io.table_model import TableModel, around


def read_options(options: Namespace) -> ReadOptions:
    return ReadOptions(
        format=options.format,
        encoding=options.encoding,
        delimiter=options.delimiter,
        decimal={"point": ".", "comma": ",", None: None}[options.decimal],
        header=options.header,
        skip=options.skip,
        sheet=options.sheet,
        quotes=options.quotes,
        transpose=options.transpose,
    )


def check_outputs(outputs: list[str | None], inputs: list[str]) -> None:
    """Refuse at the start what would otherwise fail, or do harm, after the work is done."""
    taken = [Path(path).resolve() for path in inputs if path != STANDARD_INPUT]
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if name == "-":
            raise ValueError("Only predictions can go to standard output. Name a file to write.")
        if path.is_dir():
            raise ValueError(f"{name} is a folder. Name a file to write.")
        if os.path.exists(name) and not os.path.isfile(name):
            continue
        if path in taken:
            raise ValueError(f"{name} is named twice, and would be overwritten. Use another name.")
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise ValueError(f"Cannot write {name}: its folder is missing or read-only.")
        taken.append(path)


@contextmanager
def model_and_rows(options: Namespace) -> Iterator[tuple[TableModel, Iterator[Rows]]]:
    """The saved model, and the file's rows in batches, with columns named as the model has them."""
    saved = load(options.model)
    if isinstance(saved, TableModel):
        by_name = isinstance(saved._schema, TableSchema) and not saved._schema.layouts
        expected = saved._schema.columns if by_name else ()
    else:
        expected = tuple(getattr(saved, "feature_names_in_", ()))
    with open_data(options.file, read_options(options), expected) as data:
        model = saved if isinstance(saved, TableModel) else around(saved, data.is_libsvm)
        first = options.first_index
        if first is None and data.is_libsvm and model is not saved:
            first = find_first_index(data.batches(), saved.n_features_in_)
        model = _as_told(model, options, first)
        yield model, map(model._schema.align, counted(data))


def _as_told(model: TableModel, options: Namespace, first_index: int | None) -> TableModel:
    """Flags that describe the file overrule what the model stores."""
    words = options.missing
    target = replace(model._target, spelling=model._target.spelling.with_missing(words))
    if isinstance(schema := model._schema, TableSchema):
        schema = replace(schema, spelling=schema.spelling.with_missing(words))
        if options.decimal and schema.formats:
            formats = {name: replace(each, decimal=None) for name, each in schema.formats.items()}
            schema = replace(schema, formats=formats)
    elif first_index is not None:
        schema = schema.counting_from(first_index)
    return replace(model, _schema=schema, _target=target)


def counted(data: DataFile) -> Iterator[Rows]:
    with console.progress(f"Reading {Path(data.name).name!a}", "rows") as bar:
        for rows in data.batches():
            yield rows
            bar.update(len(rows))

"""From flags to the values that the library takes, and checks of the files that they name."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar

from marginfit.io.data_files.new_rows import open_new_rows
from marginfit.io.data_files.source import STANDARD_INPUT, ReadOptions
from marginfit.io.model.file import load
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.model import TableModel, table_model_in

_Value = TypeVar("_Value")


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


def read_options(options: Namespace) -> ReadOptions:
    decimal = {"point": ".", "comma": ","}.get(options.decimal)
    return from_flags(ReadOptions, options, decimal=decimal)


def model_and_rows(
    options: Namespace,
) -> AbstractContextManager[tuple[TableModel, Iterator[RawRows]]]:
    layout, saved = read_options(options), table_model_in(load(options.model))
    return open_new_rows(saved, options.file, layout, options.missing, options.first_index)


def from_flags(kind: type[_Value], options: Namespace, **others: Any) -> _Value:
    """A dataclass whose fields are named as flags are."""
    given = {name: value for name, value in vars(options).items() if value != []} | others
    return kind(**{name: given[name] for name in signature(kind).parameters if name in given})

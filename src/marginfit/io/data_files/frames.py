"""Formats that pandas reads, whole: Stata's, SAS's and JSON lines."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import pandas as pd

from marginfit.io.data_files.source import Source, naming_damage
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.cells.rows import RawRows


def read_stata(source: Source) -> Iterator[RawRows]:
    with naming_damage(source.name, "Stata"):
        frame = pd.read_stata(source.path, compression=None)
    for name, column in frame.select_dtypes("category").items():
        if column.cat.categories.inferred_type != "string":  # as when only 99 has a label
            frame[name] = column.astype(object)
    return _rows(source, frame)


def read_sas(source: Source) -> Iterator[RawRows]:
    encoding = source.options.encoding or "infer"
    with naming_damage(source.name, "SAS"):
        frame = pd.read_sas(source.path, format="sas7bdat", encoding=encoding, compression=None)
    return _rows(source, frame)


def read_sas_transport(source: Source) -> Iterator[RawRows]:
    options = {"format": "xport", "encoding": source.options.encoding or "latin-1"}
    content = source.path.read_bytes()
    with naming_damage(source.name, "SAS"):
        file = pd.read_sas(BytesIO(content), iterator=True, **options)
        # pandas takes blank cells in the last rows for padding, and reads a zero as 16⁻⁶⁵.
        file.nobs = math.ceil((len(content.rstrip(b" ")) - file.record_start) / file.record_length)
        return _rows(source, file.read().replace(16.0**-65, 0.0))


def read_json_lines(source: Source) -> Iterator[RawRows]:
    with source.text() as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        records = [_object(source, number, line) for number, line in lines]
    return _rows(source, pd.json_normalize(records))


def _object(source: Source, number: int, line: str) -> object:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise ValueError(
        f"{source.name}, line {number}, is not one whole JSON object. Write one for each row, "
        "each on a line of its own."
    )


def _rows(source: Source, frame: pd.DataFrame) -> Iterator[RawRows]:
    if len(frame):
        yield replace(rows_of_frame(frame), owner=source.name, decimal=source.options.decimal)

"""Formats that pandas reads, whole: Stata's, SAS's and JSON lines."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import Any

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
    content, encoding = source.path.read_bytes(), source.options.encoding
    if content.startswith(b"HEADER RECORD*******LIBV8"):
        raise ValueError(f"{source.name} is version 8 of xpt. Save it as version 5, Stata or CSV.")
    with naming_damage(source.name, "SAS"):
        with suppress(UnicodeDecodeError):  # the file does not name its encoding
            return _rows(source, _transport(content, encoding or "utf-8"))
        return _rows(source, _transport(content, encoding or "latin-1"))


def _transport(content: bytes, encoding: str) -> pd.DataFrame:
    file = pd.read_sas(BytesIO(content), format="xport", encoding=encoding, iterator=True)
    # pandas takes blank cells in the last rows for padding, and reads a zero as 16⁻⁶⁵.
    file.nobs = math.ceil((len(content.rstrip(b" ")) - file.record_start) / file.record_length)
    return file.read().replace(16.0**-65, 0.0)


def read_json_lines(source: Source) -> Iterator[RawRows]:
    with source.text() as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        records = [_object(source, number, line) for number, line in lines]
    return _rows(source, pd.DataFrame(records, columns=_keys_in_order(records)))


def _object(source: Source, number: int, line: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line, object_pairs_hook=_flattened), dict):
            return record
    raise ValueError(
        f"{source.name}, line {number}, is not one whole JSON object. Write one for each row, "
        "each on a line of its own."
    )


def _flattened(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in pairs:
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": cell for name, cell in value.items()}
        else:
            flat[key] = value
    return flat


def _keys_in_order(records: list[dict[str, Any]]) -> list[str]:
    """A key that some lines lack keeps its place, since the last is the default target."""
    fullest = max(records, key=len)
    order, known = list(fullest), set(fullest)
    for record in records:
        before = None
        for key in record:
            if key not in known:
                order.insert(0 if before is None else order.index(before) + 1, key)
                known.add(key)
            before = key
    return order


def _rows(source: Source, frame: pd.DataFrame) -> Iterator[RawRows]:
    if len(frame):
        yield replace(rows_of_frame(frame), owner=source.name, decimal=source.options.decimal)

"""Weka's ARFF, dense or sparse, read by liac-arff. SciPy reads no sparse rows or strings."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import arff
import pyarrow as pa

from marginfit.io.data_files.source import Source
from marginfit.tables.cells.names import distinct_names
from marginfit.tables.cells.rows import RawRows

_CELLS_PER_BATCH = 2**20
_DECLARATION = re.compile(r"""\s*(@relation|@attribute)\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)


def read_arff(source: Source) -> Iterator[RawRows]:
    line_number = 0

    def lines() -> Iterator[str]:
        nonlocal line_number
        with source.text() as file:
            for line in file:
                line_number += 1
                yield _as_the_library_needs(line)

    try:
        document = arff.load(lines(), return_type=arff.DENSE_GEN)
        declared, kinds = zip(*document["attributes"], strict=True)
        names, size = distinct_names(declared), 1 + _CELLS_PER_BATCH // len(kinds)
        batches = iter(lambda: list(zip(*islice(document["data"], size), strict=True)), [])
        yield from source.rows(pa.table(list(map(_column, each, kinds)), names) for each in batches)
    except arff.ArffException as error:
        fault = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
        raise ValueError(
            f"{source.name}, line {line_number}, is not valid ARFF: {fault}. Each row needs one "
            "value of the declared type for each @attribute."
        ) from None


def _as_the_library_needs(line: str) -> str:
    """It takes only single spaces in a declaration, knows no dates, and cuts 2.5 to an integer."""
    if not (declared := _DECLARATION.match(line)):
        return line.strip()
    keyword, name, kind = declared.groups()
    if keyword.lower() == "@relation":
        return "@relation data"
    kind = re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", kind.strip())
    return f"{keyword} {name} {re.sub(r'(?i)^date.*', 'string', kind)}"


def _column(values: tuple[Any, ...], kind: str | list[str]) -> pa.Array:
    if isinstance(kind, list):
        return pa.array(values, pa.string()).dictionary_encode()
    return pa.array(values, pa.string() if kind == "STRING" else pa.float64())

"""A folder of Parquet files as one table, in pieces that can be read anywhere and in any order."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from marginfit.io.messages import count, quote
from marginfit.io.names import distinct_names
from marginfit.io.rows import Rows

_SUFFIXES = (".parquet", ".parq", ".pq")
_CELLS_PER_PIECE = 2**23
# What pandas and Dask call an index with no name, which they store as a column.
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


@dataclass(frozen=True)
class Piece:
    """Consecutive row groups of one file."""

    name: str
    fragment: Any
    schema: pa.Schema
    start: int  # of its first row, among the rows of the file
    n_rows: int

    def read(self, columns: Sequence[str] | None = None) -> Rows:
        """All of the columns, or some. Rows are counted within the file."""
        stored = dict(zip(distinct_names(self.schema.names), self.schema.names, strict=True))
        names = list(stored if columns is None else columns)
        with _naming_damage(self.name):
            cells = self.fragment.to_table(self.schema, columns=[stored[name] for name in names])
        positions = np.arange(self.start, self.start + self.n_rows)
        return Rows(cells.rename_columns(names), self.name, positions, self.locate)

    def locate(self, position: int) -> str:
        return f"row {position + 1} of {Path(self.name).name}"


class Folder:
    """Subfolders count too, and one named ``key=value`` gives its rows that column."""

    def __init__(self, name: str) -> None:
        self.name, root = name, Path(name).resolve()
        paths = sorted(str(path) for path in root.rglob("*") if _is_data(path, root))
        if not paths:
            raise ValueError(
                f"{name} holds no file that ends in .parquet. Name a file, or another."
            )
        self.n_files = len(paths)
        with _naming_damage(paths[0]):
            found = ds.dataset(paths, partitioning="hive", partition_base_dir=str(root))
        files = list(found.get_fragments())
        self.schema = _common_schema(found.schema, files)
        self.pieces = [piece for file in files for piece in _pieces(file, self.schema)]
        self.starts = np.cumsum([0, *(piece.n_rows for piece in self.pieces)]).tolist()
        self.n_rows: int = self.starts[-1]
        if not self.n_rows:
            raise ValueError(f"{name} holds no rows. Check that it is the folder you meant.")

    @property
    def layout(self) -> str:
        return count(self.n_files, "Parquet file")

    def locate(self, position: int) -> str:
        """From a position among the rows of all files."""
        index = bisect_right(self.starts, position) - 1
        piece = self.pieces[index]
        return piece.locate(piece.start + position - self.starts[index])


def _is_data(path: Path, root: Path) -> bool:
    """Writers hide their notes and unfinished files behind a dot or an underscore."""
    is_hidden = any(part.startswith((".", "_")) for part in path.relative_to(root).parts)
    return path.suffix.lower() in _SUFFIXES and path.is_file() and not is_hidden


def _common_schema(first: pa.Schema, files: list[Any]) -> pa.Schema:
    """Arrow alone would pass over a column that only some of the files have."""
    schemas, expected = [_without_index(first)], None
    for file in files:
        with _naming_damage(file.path):
            schemas.append(_without_index(file.physical_schema))
        names = set(schemas[-1].names)
        if odd := sorted(names ^ (expected := expected or names)):
            raise ValueError(
                f"Only one of {files[0].path} and {file.path} has the column {quote(odd[0])}. "
                "Give every file the same columns."
            )
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(
            f"The files differ in a column's type. Make them agree.\n{error}"
        ) from None


def _without_index(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name))


def _pieces(file: Any, schema: pa.Schema) -> Iterator[Piece]:
    groups = [group for group in file.row_groups if group.num_rows]
    start, n_rows, joined = 0, 0, []
    for group in groups:
        joined.append(group.id)
        n_rows += group.num_rows
        if n_rows * len(schema) >= _CELLS_PER_PIECE or group is groups[-1]:
            yield Piece(file.path, file.subset(row_group_ids=joined), schema, start, n_rows)
            start, n_rows, joined = start + n_rows, 0, []


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ValueError(
            f"{name} is gone, or a worker cannot see it. Every worker needs it at this path."
        ) from None
    except (pa.ArrowException, OSError):
        raise ValueError(
            f"{name} is a damaged or truncated Parquet file. Copy or write it again."
        ) from None

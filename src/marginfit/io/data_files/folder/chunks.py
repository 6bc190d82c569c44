"""A folder of Parquet files as one table, in chunks that can be read anywhere and in any order."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from marginfit.io.data_files.arrow import INT96_UNIT, cells_per_row
from marginfit.io.data_files.source import holds_no_rows, naming_damage
from marginfit.tables.cells.frames import index_columns, plain_schema, with_categories
from marginfit.tables.cells.names import Names, distinct_names
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.messages import count, quote

_SUFFIXES = (".parquet", ".parq", ".pq")
_CELLS_PER_CHUNK = 2**23
# What pandas and Dask call an index with no name, which they store as a column.
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


@dataclass(frozen=True)
class Chunk:
    """Consecutive row groups of one file."""

    name: str
    fragment: Any
    schema: pa.Schema
    start: int  # of its first row, among the rows of the file
    n_rows: int
    decimal: str | None

    def read(self, columns: Sequence[str] | None = None) -> RawRows:
        """All of the columns, or some. Rows are counted within the file."""
        stored = dict(zip(distinct_names(self.schema.names), self.schema.names, strict=True))
        names = list(stored if columns is None else columns)
        with naming_damage(self.name, "Parquet"):
            cells = self.fragment.to_table(self.schema, columns=[stored[name] for name in names])
        positions = np.arange(self.start, self.start + self.n_rows)
        cells = with_categories(cells, self.schema).rename_columns(names)
        index = index_columns(self.schema)
        return RawRows(cells, self.name, positions, self.locate, decimal=self.decimal, index=index)

    def locate(self, position: int) -> str:
        return f"row {position + 1} of {Path(self.name).name}"


class Folder:
    """Subfolders count too, and one named ``key=value`` gives its rows that column."""

    def __init__(self, name: str, decimal: str | None = None) -> None:
        self.name, self.decimal, root = name, decimal, Path(name).resolve()
        paths = [str(path) for path in root.rglob("*") if _is_data(path, root)]
        paths.sort(key=_natural_order)
        if not paths:
            raise ValueError(
                f"{name} holds no file that ends in .parquet. Name a file, or another."
            )
        self.layout = count(len(paths), "Parquet file")
        with naming_damage(paths[0], "Parquet"):
            keys = _partitioning(Path(paths[0]), root)
            parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)
            found = ds.dataset(
                paths, format=parquet, partitioning=keys, partition_base_dir=str(root)
            )
        files = list(found.get_fragments())
        self.schema = _common_schema(found.schema, files)
        self.index = index_columns(self.schema)
        self.names = Names(distinct_names(self.schema.names), name, self.index)
        self.width = max(cells_per_row(file.metadata) for file in files)
        self.chunks = [chunk for file in files for chunk in _chunks(file, self.schema, decimal)]
        self.starts = np.cumsum([0, *(chunk.n_rows for chunk in self.chunks)]).tolist()
        self.n_rows: int = self.starts[-1]
        if not self.n_rows:
            raise holds_no_rows(name)

    def locate(self, position: int) -> str:
        """From a position among the rows of all files."""
        index = bisect_right(self.starts, position) - 1
        chunk = self.chunks[index]
        return chunk.locate(chunk.start + position - self.starts[index])


def _is_data(path: Path, root: Path) -> bool:
    """Writers hide their notes and unfinished files behind a dot or an underscore."""
    is_hidden = any(part.startswith((".", "_")) for part in path.relative_to(root).parts)
    return path.suffix.lower() in _SUFFIXES and path.is_file() and not is_hidden


def _natural_order(path: str) -> tuple[list[int | str], str]:
    """part.2 comes before part.10, and month=2 before month=10."""
    pieces = re.split(r"(\d+)", path)
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], path


def _partitioning(first: Path, root: Path) -> Any:
    """The keys that only the subfolders' names hold, as text. polars stores them in the files."""
    stored = pq.read_schema(first).names
    keys = [part.partition("=")[0] for part in first.parent.relative_to(root).parts if "=" in part]
    fields = [(key, pa.string()) for key in map(unquote, keys) if key not in stored]
    return ds.HivePartitioning(pa.schema(fields))


def _common_schema(first: pa.Schema, files: list[Any]) -> pa.Schema:
    """Arrow alone would pass over a column that only some of the files have."""
    schemas = [_without_index(first)]
    for file in files:
        with naming_damage(file.path, "Parquet"):
            schemas.append(_without_index(file.physical_schema))
        if odd := sorted(set(schemas[-1].names) ^ set(schemas[1].names)):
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
    fields = [field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)]
    return plain_schema(pa.schema(fields, schema.metadata))


def _chunks(file: Any, schema: pa.Schema, decimal: str | None) -> Iterator[Chunk]:
    groups = [group for group in file.row_groups if group.num_rows]
    width, start, n_rows, joined = cells_per_row(file.metadata), 0, 0, []
    for group in groups:
        joined.append(group.id)
        n_rows += group.num_rows
        if n_rows * width >= _CELLS_PER_CHUNK or group is groups[-1]:
            fragment = file.subset(row_group_ids=joined)
            yield Chunk(file.path, fragment, schema, start, n_rows, decimal)
            start, n_rows, joined = start + n_rows, 0, []

"""Parquet, Feather (which is Arrow's IPC file) and Arrow's IPC stream."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from marginfit.io.data_files.source import Source, naming_damage
from marginfit.tables.cells.frames import index_columns, with_categories, without_views
from marginfit.tables.cells.names import distinct_names
from marginfit.tables.cells.rows import RawRows

# Spark's dates reach the year 9999. In Arrow's default, nanoseconds, they wrap around after 2262.
INT96_UNIT = "us"
_CELLS_PER_BATCH = 2**20

# Arrow reads periods as bare numbers until pandas has once handed it their type.
pa.array(pd.PeriodIndex([], freq="D"))


def read_parquet(source: Source) -> Iterator[RawRows]:
    with naming_damage(source.name, "Parquet"), source.path.open("rb") as stream:
        file = pq.ParquetFile(
            stream, pre_buffer=False, buffer_size=2**16, coerce_int96_timestamp_unit=INT96_UNIT
        )
        size = max(_CELLS_PER_BATCH // cells_per_row(file.metadata), 2**10)
        yield from _rows(source, file.schema_arrow, file.iter_batches(size))


def cells_per_row(metadata: pq.FileMetaData) -> int:
    """Each number in a list counts as one."""
    if not metadata.num_row_groups:
        return max(int(metadata.num_columns), 1)
    group = metadata.row_group(0)
    cells = sum(group.column(k).num_values for k in range(group.num_columns))
    return max(int(cells // max(group.num_rows, 1)), int(metadata.num_columns), 1)


def read_feather(source: Source) -> Iterator[RawRows]:
    with naming_damage(source.name, "Feather"), pa.OSFile(str(source.path)) as stream:
        if source.head().startswith(b"ARROW1"):
            file = pa.ipc.open_file(stream)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            file = batches = pa.ipc.open_stream(stream)
        yield from _rows(source, file.schema, batches)


def _rows(
    source: Source, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[RawRows]:
    def table(batch: pa.RecordBatch) -> pa.Table:
        batch.validate(full=True)  # Feather's offsets are used as they lie in the file
        cells = without_views(pa.Table.from_batches([batch]))
        return with_categories(cells, schema).rename_columns(names)

    names = distinct_names(schema.names)
    return source.rows(map(table, batches), index=index_columns(schema))

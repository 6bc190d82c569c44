"""One Parquet file."""

from collections.abc import Iterator

import pyarrow.parquet as pq

from marginfit.io.tables.arrow import naming_damage, rows_of_batches
from marginfit.io.tables.source import Source
from marginfit.tables.cells.rows import Rows

_CELLS_PER_BATCH = 2**20


def is_parquet(head: bytes) -> bool:
    """A header may start with PAR1 too, but text has no zero byte."""
    return head.startswith(b"PAR1") and b"\0" in head


def read_parquet(source: Source, decimal: str | None) -> Iterator[Rows]:
    with naming_damage(source.name), source.path.open("rb") as stream:
        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
        schema = file.schema_arrow
        size = max(_CELLS_PER_BATCH // max(len(schema), 1), 2**10)
        yield from rows_of_batches(source, schema, file.iter_batches(size), decimal)

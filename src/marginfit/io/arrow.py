"""Parquet and Feather files, whose columns have types."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from marginfit.io.names import distinct_names
from marginfit.io.rows import Rows, count_from_one, index_columns, without_views
from marginfit.io.source import Source

_FEATHER_FILE, _FEATHER_STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"
_CELLS_PER_BATCH = 2**20


def is_parquet(head: bytes) -> bool:
    """A header may start with PAR1 too, but text has no zero byte."""
    return head.startswith(b"PAR1") and b"\0" in head


def is_feather(head: bytes) -> bool:
    return head.startswith((_FEATHER_FILE, _FEATHER_STREAM))


def read_parquet(source: Source, decimal: str | None) -> Iterator[Rows]:
    with naming_damage(source.name), source.path.open("rb") as stream:
        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
        schema = file.schema_arrow
        yield from _rows(source, schema, file.iter_batches(_batch_size(schema)), decimal)


def read_feather(source: Source, decimal: str | None) -> Iterator[Rows]:
    with naming_damage(source.name, "Feather"), pa.OSFile(str(source.path)) as stream:
        if source.head().startswith(_FEATHER_STREAM):
            file = batches = pa.ipc.open_stream(stream)
        else:
            file = pa.ipc.open_file(stream)
            batches = map(file.get_batch, range(file.num_record_batches))
        yield from _rows(source, file.schema, batches, decimal)


@contextmanager
def naming_damage(name: str, kind: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ValueError(
            f"{name} is gone, or a worker cannot see it. Every worker needs it at this path."
        ) from None
    except (pa.ArrowException, OSError):
        raise ValueError(
            f"{name} is a damaged or truncated {kind} file. Copy or write it again."
        ) from None


def _batch_size(schema: pa.Schema) -> int:
    return max(_CELLS_PER_BATCH // max(len(schema), 1), 2**10)


def _rows(
    source: Source, schema: pa.Schema, batches: Iterable[pa.RecordBatch], decimal: str | None
) -> Iterator[Rows]:
    start, names, index = 0, distinct_names(schema.names), index_columns(schema)
    for batch in filter(len, batches):
        batch.validate(full=True)  # Feather's offsets are used as they lie in the file
        cells = without_views(pa.Table.from_batches([batch])).rename_columns(names)
        positions = np.arange(start, start + len(cells))
        yield Rows(cells, source.name, positions, count_from_one, decimal=decimal, index=index)
        start += len(cells)

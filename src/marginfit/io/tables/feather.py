"""Feather, which is Arrow's IPC file, and Arrow's IPC stream."""

from collections.abc import Iterator

import pyarrow as pa

from marginfit.io.tables.arrow import naming_damage, rows_of_batches
from marginfit.io.tables.source import Source
from marginfit.tables.cells.rows import Rows

_FEATHER_FILE, _FEATHER_STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"


def is_feather(head: bytes) -> bool:
    return head.startswith((_FEATHER_FILE, _FEATHER_STREAM))


def read_feather(source: Source, decimal: str | None) -> Iterator[Rows]:
    with naming_damage(source.name, "Feather"), pa.OSFile(str(source.path)) as stream:
        if source.head().startswith(_FEATHER_STREAM):
            file = batches = pa.ipc.open_stream(stream)
        else:
            file = pa.ipc.open_file(stream)
            batches = map(file.get_batch, range(file.num_record_batches))
        yield from rows_of_batches(source, file.schema, batches, decimal)

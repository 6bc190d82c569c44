"""What Parquet and Feather share: both come as batches of Arrow columns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from marginfit.io.tables.source import Source
from marginfit.tables.cells.frames import without_views
from marginfit.tables.cells.names import distinct_names
from marginfit.tables.cells.rows import Rows, count_from_one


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


def rows_of_batches(
    source: Source, schema: pa.Schema, batches: Iterable[pa.RecordBatch], decimal: str | None
) -> Iterator[Rows]:
    start, names, index = 0, distinct_names(schema.names), index_columns(schema)
    for batch in filter(len, batches):
        batch.validate(full=True)  # Feather's offsets are used as they lie in the file
        cells = without_views(pa.Table.from_batches([batch])).rename_columns(names)
        positions = np.arange(start, start + len(cells))
        yield Rows(cells, source.name, positions, count_from_one, decimal=decimal, index=index)
        start += len(cells)


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return tuple(" ".join(name.split()) for name in stored if isinstance(name, str))

"""A data file or a folder, read for fitting."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from marginfit.io.data_files.reader import open_data
from marginfit.io.data_files.source import ReadOptions
from marginfit.tables.cells.rows import concatenate
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.preparation import prepare
from marginfit.tables.recipe.fit import AllRows
from marginfit.tables.recipe.settings import Settings


@contextmanager
def open_training_rows(
    path: str, options: ReadOptions, settings: Settings, scheduler: str | None
) -> Iterator[tuple[Dataset, dict[str, str], AllRows | None]]:
    """The rows in memory, where they are from and, if they are only a sample, all the rows."""
    if Path(path).is_dir() and not options.transpose:
        from marginfit.io.data_files.folder.training import read_folder  # slow to import

        with read_folder(path, options, settings, scheduler) as found:
            yield found
        return
    if scheduler:
        raise ValueError(
            f"--scheduler is for a folder of Parquet files, and {path} is not a folder. "
            "Leave it out."
        )
    by_place = settings.target in ("first", "last") or settings.target.lstrip("-").isdigit()
    with open_data(path, options, [] if by_place else [settings.target]) as file:
        data = prepare(concatenate(list(file.batches())), settings)
    pa.default_memory_pool().release_unused()  # the file's text is larger than its numbers
    yield data, {"file": Path(file.name).name, "layout": file.layout}, None

"""A folder read for fitting: a sample comes into memory, and all the rows stay on a cluster."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from marginfit.io.data_files.folder import cluster
from marginfit.io.data_files.folder.blocks import FolderBlocks
from marginfit.io.data_files.folder.chunks import Folder
from marginfit.io.data_files.folder.sample import draw_sample
from marginfit.io.data_files.source import ReadOptions
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.preparation import prepare
from marginfit.tables.messages import count
from marginfit.tables.recipe.settings import Settings

_SAMPLE_ROWS, _SAMPLE_CELLS = 250_000, 25_000_000
# Beside the rows to tune on, a sample has rows to score on.
_SAMPLE_PER_TUNED_ROW = 2


@contextmanager
def read_folder(
    path: str, options: ReadOptions, settings: Settings, scheduler: str | None
) -> Iterator[tuple[Dataset, dict[str, str], FolderBlocks | None]]:
    """A sample, where it is from and, unless the sample is everything, all the rows."""
    folder = Folder(path, options.decimal)
    origin = {"file": Path(folder.name).resolve().name, "layout": folder.layout}
    target = folder.names.choose(settings.target)
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // folder.width)
    size = _SAMPLE_PER_TUNED_ROW * settings.tune_rows if settings.tune_rows else size
    draw = partial(draw_sample, folder, target, size, settings.seed)
    if folder.n_rows <= size and not scheduler:
        yield prepare(draw(lambda jobs: [job() for job in jobs]), settings), origin, None
        return
    if settings.has_kernel and not settings.landmarks:
        raise ValueError(
            f"An exact kernel fit needs all {folder.n_rows:,} rows in one process. For an SVM with "
            "a target, add --landmarks 2000, or leave out --kernel."
        )
    if settings.event:
        raise ValueError(
            f"--model cox compares rows with each other, so it needs all {folder.n_rows:,} in one "
            "process. Raise --tune-rows to that, leave out --scheduler, or give it one file."
        )
    with cluster.connected(scheduler, settings.jobs) as client:
        run_all = partial(cluster.run_all, client)
        rows = draw(run_all)
        with warnings.catch_warnings():  # this warning is given for all the rows instead
            warnings.filterwarnings("ignore", "Left out because the target is missing")
            sample = prepare(rows, settings)
        workers = len(client.nthreads())
        origin["layout"] += f", fitted on {count(workers, 'Dask worker')}"
        yield sample, origin, FolderBlocks(folder, sample, run_all)

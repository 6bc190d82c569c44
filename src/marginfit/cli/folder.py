"""``marginfit fit FOLDER``: a sample comes into memory, and all the rows stay on a cluster."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from marginfit.cli import cluster
from marginfit.cli.files import read_options
from marginfit.cli.recipe import has_kernel
from marginfit.io.dataset import Choices, Dataset, prepare
from marginfit.io.folder import Folder
from marginfit.io.folder_blocks import FolderBlocks
from marginfit.io.folder_sample import draw_sample
from marginfit.io.spelling import Spelling

_SAMPLE_ROWS, _SAMPLE_CELLS = 250_000, 25_000_000
# Beside the rows to tune on, a sample has rows to score on.
_SAMPLE_PER_TUNED_ROW = 2


@contextmanager
def read_folder(
    options: Namespace, choices: Choices, spelling: Spelling
) -> Iterator[tuple[Dataset, dict[str, str], FolderBlocks | None]]:
    """A sample, where it is from and, unless the sample is everything, all the rows."""
    if not Path(options.file).is_dir():
        raise ValueError(
            f"--scheduler is for a folder of Parquet files, and {options.file} is not a folder. "
            "Leave it out."
        )
    folder = Folder(options.file, read_options(options).decimal)
    origin = {"file": Path(options.file).resolve().name, "layout": folder.layout}
    target = folder.names.choose(choices.target)
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(folder.schema))
    size = _SAMPLE_PER_TUNED_ROW * options.tune_rows if options.tune_rows else size
    draw = partial(draw_sample, folder, target, size, options.seed)
    if folder.n_rows <= size and not options.scheduler:
        yield prepare(draw(lambda jobs: [job() for job in jobs]), choices, spelling), origin, None
        return
    if has_kernel(options):
        raise ValueError(
            f"A kernel needs all {folder.n_rows:,} rows in one process. Leave out --kernel or, in "
            "Python, fit LinearSVC or LinearSVR on the features of scikit-learn's Nystroem."
        )
    with cluster.connected(options.scheduler, options.jobs) as client:
        run_all = partial(cluster.run_all, client)
        rows = draw(run_all)
        with warnings.catch_warnings():  # this one is told of all the rows instead
            warnings.filterwarnings("ignore", "Left out for want of a target")
            sample = prepare(rows, choices, spelling)
        workers = len(client.nthreads())
        origin["layout"] += f", fitted on {workers:,} Dask worker{'s' * (workers != 1)}"
        yield sample, origin, FolderBlocks(folder, sample, run_all)

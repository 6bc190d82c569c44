"""``marginfit fit FOLDER``: a sample comes into memory, and all the rows stay on a cluster."""

import logging
import os
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from marginfit.cli import console
from marginfit.cli.recipe import has_kernel
from marginfit.io.dataset import Choices, Dataset, prepare
from marginfit.io.folder import Folder
from marginfit.io.folder_blocks import FolderBlocks
from marginfit.io.folder_sample import draw_sample
from marginfit.io.names import Names, distinct_names
from marginfit.io.spelling import Spelling
from marginfit.runtime.threads import count_cores

_SAMPLE_ROWS, _SAMPLE_CELLS = 250_000, 25_000_000
# Beside the rows to tune on, a sample has rows to score on.
_SAMPLE_PER_TUNED_ROW = 2
_PATIENCE_SECONDS = 10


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
    folder = Folder(options.file)
    origin = {"file": Path(options.file).resolve().name, "layout": folder.layout}
    target = Names(distinct_names(folder.schema.names), folder.name).choose(choices.target)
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
    with _connected(options.scheduler, options.jobs) as client:
        run_all = partial(_run_all, client)
        rows = draw(run_all)
        with warnings.catch_warnings():  # this one is told of all the rows instead
            warnings.filterwarnings("ignore", "Left out for want of a target")
            sample = prepare(rows, choices, spelling)
        workers = len(client.nthreads())
        origin["layout"] += f", fitted on {workers:,} Dask worker{'s' * (workers != 1)}"
        yield sample, origin, FolderBlocks(folder, sample, run_all)


@contextmanager
def _connected(address: str | None, jobs: int | None) -> Iterator[Any]:
    if not (find_spec("dask") and find_spec("distributed")):
        raise ValueError("A folder of this size needs Dask. Run: pip install 'marginfit[dask]'")
    import dask
    from distributed import Client, KilledWorker, LocalCluster

    # Dask would print a traceback of its own for each faulty cell.
    with dask.config.set({"logging.distributed": "critical"}), ExitStack() as stack:
        if address is None:
            environment = dict(os.environ)
            cluster = LocalCluster(
                n_workers=count_cores(jobs),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
            # Dask leaves its workers' limit of one thread here too, where it would slow the tuning.
            os.environ.clear()
            os.environ.update(environment)
        else:
            try:
                client = stack.enter_context(Client(address, timeout=_PATIENCE_SECONDS))
                client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
            except (OSError, ValueError):
                raise ValueError(
                    f"No Dask scheduler with a worker answers at {address}. Check the address, "
                    "such as tcp://HOST:8786, or leave out --scheduler to work on this machine."
                ) from None
        try:
            yield client
        except KilledWorker:
            raise ValueError(
                "The workers keep dying, most likely for want of memory. Give each more, as with "
                "fewer --jobs, or write the files in smaller row groups."
            ) from None


def _run_all(client: Any, jobs: list[Callable[[], Any]]) -> list[Any]:
    from distributed import as_completed

    futures = [client.submit(job, pure=False) for job in jobs]
    with console.progress("Reading", "pieces") as bar:
        for _ in as_completed(futures, with_results=True):  # stops at the first error
            bar.update()
    return list(client.gather(futures))

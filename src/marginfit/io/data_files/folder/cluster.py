"""The Dask cluster that reads a folder: started on this machine, or joined."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from marginfit.runtime.threads import count_cores
from marginfit.tables.progress import progress

_PATIENCE_SECONDS = 10


@contextmanager
def connected(address: str | None, jobs: int | None) -> Iterator[Any]:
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
                "The workers keep dying, most likely because memory runs out. Give each more, as "
                "with fewer --jobs, or write the files in smaller row groups."
            ) from None


def run_all(client: Any, jobs: list[Callable[[], Any]]) -> list[Any]:
    from distributed import as_completed

    futures = [client.submit(job, pure=False) for job in jobs]
    with progress("Reading", "chunks") as advance:
        for _ in as_completed(futures, with_results=True):  # stops at the first error
            advance(1)
    return list(client.gather(futures))

"""Runs one function for every partition, through Dask's active client or its local scheduler.

The functions are pure, so Dask can recompute whatever a lost worker held. Dask is optional, and is
imported only once a user has passed one of its collections.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from marginfit.runtime.threads import checkpoint

_SHARE_OF_MEMORY = 0.3


def hold(function: Callable[..., Any], *inputs: Sequence[Any]) -> list[Any]:
    """Leave each result where it is computed: futures, or with no client the values."""
    checkpoint()
    name = f"marginfit-{uuid4().hex}"
    if (client := active_client()) is not None:
        return list(client.map(function, *inputs, key=name, pure=False))
    from dask.base import get_scheduler
    from dask.threaded import get as on_threads

    # Bound to the function, the values are hidden from Dask, which would search them for keys.
    calls = (partial(function, *values) for values in zip(*inputs, strict=True))
    graph = {(name, index): (call,) for index, call in enumerate(calls)}
    return list((get_scheduler() or on_threads)(graph, list(graph)))


def gather(function: Callable[..., Any], *inputs: Sequence[Any]) -> list[Any]:
    results, client = hold(function, *inputs), active_client()
    return list(client.gather(results)) if client else results


def hold_delayed(blocks: list[Any]) -> list[Any]:
    """Compute some ``dask.delayed`` values into the form that ``hold`` returns."""
    import dask

    client = active_client()
    return list(client.compute(blocks) if client else dask.compute(*blocks))


def active_client() -> Any:
    if "distributed" not in sys.modules:  # it may not even be installed
        return None
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        return None


def memory_for_blocks() -> float:
    """The bytes of X that may stay in memory, which leaves room for the per-row state."""
    try:
        from distributed.system import MEMORY_LIMIT
    except ImportError:
        raise ImportError(
            "A fit on Dask needs the package distributed. Run: pip install 'marginfit[dask]'"
        ) from None
    client = active_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else [{}]
    return _SHARE_OF_MEMORY * sum(worker.get("memory_limit") or MEMORY_LIMIT for worker in workers)

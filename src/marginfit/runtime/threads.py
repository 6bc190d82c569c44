"""marginfit's own threads. Work is divided in a fixed way, so timing never changes a result."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from joblib.parallel import get_active_backend

from marginfit.runtime.arrays import Floats
from marginfit.runtime.blas import forget_holders, limit_this_thread, serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waking a thread costs about as much as this many multiply-adds on data in memory.
_WORK_PER_THREAD = 200_000


class _ThisThread(threading.local):
    cores: int | None = None  # outside a fit
    cancelled: threading.Event | None = None


_this_thread = _ThisThread()


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand. The ceiling is high so that nested work never waits for one.
    return ThreadPoolExecutor(4096, thread_name_prefix="marginfit", initializer=limit_this_thread)


@cache
def _usable_cores() -> int:
    return int(cpu_count())


def _forget_threads() -> None:
    _this_thread.cores = None
    _pool.cache_clear()
    forget_holders()


@cache
def _before_first_fit() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget_threads)
    # glibc returns each large block to the system when it is freed, until it has seen a larger one
    # freed. A fit's temporary arrays would cost a page fault for every 4 kB: up to half its time.
    np.empty(31 * 2**20, np.uint8)


def count_cores(n_jobs: int | None) -> int:
    """The cores that ``n_jobs`` asks for. Within a fit or a worker, "all" means its share."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    share = _this_thread.cores or _worker_share()
    if n_jobs is None:
        return share or _stated_limit() or _usable_cores()
    return max(1, (share or _usable_cores()) + 1 + n_jobs)


def _worker_share() -> int | None:
    """None outside a worker of joblib or Dask. Only loky's are told their share; others get 1."""
    depth = get_active_backend()[0].nesting_level or _is_dask_worker()
    if not depth:
        return None
    return (_stated_limit() or 1) if depth == 1 else 1


def _is_dask_worker() -> bool:
    # A program that has not imported distributed is not one of its workers.
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with suppress(ValueError):
            return get_worker() is not None
    return False


def _stated_limit() -> int | None:
    """loky passes ``inner_max_num_threads``, or an equal share of the cores, in this variable."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(int(limit), _usable_cores())) if limit.isdecimal() else None


@contextmanager
def using_cores(n_jobs: int | None) -> Iterator[None]:
    """Let the calling thread spread work over the cores that ``n_jobs`` asks for."""
    _before_first_fit()
    before, _this_thread.cores = _this_thread.cores, count_cores(n_jobs)
    try:
        with serial_blas():
            yield
    finally:
        _this_thread.cores = before


def cores() -> int:
    """The cores at the calling thread's disposal."""
    return _this_thread.cores or 1


def checkpoint() -> None:
    """Stop a worker whose caller has been interrupted. Long loops call this between steps."""
    if _this_thread.cancelled is not None and _this_thread.cancelled.is_set():
        raise CancelledError


def side_by_side(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``[task(item) for item in items]``, with the caller's cores shared out among the tasks."""
    threads = min(cores(), len(items))
    if threads <= 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting: SimpleQueue[int | None] = SimpleQueue()
    for index in [*range(len(items)), *[None] * threads]:  # a None stops one thread
        waiting.put(index)
    share, cancelled = cores() // threads, _this_thread.cancelled or threading.Event()

    def work() -> None:
        before = _this_thread.cores, _this_thread.cancelled
        _this_thread.cores, _this_thread.cancelled = share, cancelled
        try:
            while (index := waiting.get()) is not None:
                checkpoint()
                results[index] = task(items[index])
        except BaseException:
            cancelled.set()
            raise
        finally:
            _this_thread.cores, _this_thread.cancelled = before

    others = []
    with suppress(RuntimeError):  # no thread can start once the main one has ended
        for _ in range(threads - 1):
            others.append(_pool().submit(work))
    try:
        with suppress(CancelledError):  # another thread has failed, and its error is shown
            work()
        for other in others:
            with suppress(CancelledError):
                other.result()
        if cancelled.is_set():
            raise CancelledError
    except BaseException:
        cancelled.set()
        raise
    return results


def in_stripes(task: Callable[[int, int], Result], length: int, work: float) -> list[Result]:
    """``task(start, stop)`` on as many stripes of ``range(length)`` as ``work`` pays for."""
    count = min(cores(), length, int(work // _WORK_PER_THREAD))
    if count <= 1:
        return [task(0, length)]
    edges = [length * stripe // count for stripe in range(count + 1)]
    return side_by_side(lambda stripe: task(edges[stripe], edges[stripe + 1]), range(count))


def sum_of_stripes(task: Callable[[int, int], Floats], length: int, work: float) -> Floats:
    """The sum of the new arrays that ``task`` returns for each stripe, added in order."""
    if work < 2 * _WORK_PER_THREAD:
        return task(0, length)
    total, *others = in_stripes(task, length, work)
    for other in others:
        total += other
    return total

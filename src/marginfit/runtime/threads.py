"""marginfit's own threads. Work is divided in a fixed way, so timing never changes a result."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from marginfit.runtime.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waking a thread costs about as much as this many multiply-adds on data in memory.
_WORK_PER_THREAD = 200_000


class _ThisThread(threading.local):
    cores = 1
    cancelled: threading.Event | None = None


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs: its idle threads spin and starve ours."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._before = [library.num_threads for library in _blas()]
                _set_blas_threads([1] * len(self._before))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                _set_blas_threads(self._before)


_this_thread = _ThisThread()
_serial_blas = _SerialBlas()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        library.set_num_threads(count)
        # Newer threadpoolctl ignores every thread but the one that set a limit, until it lets go.
        # The last fit to end, which restores the limit, need not be on the first one's thread.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand. The ceiling is high so that nested work never waits for one.
    return ThreadPoolExecutor(max_workers=4096, thread_name_prefix="marginfit")


@cache
def _usable_cores() -> int:
    return int(cpu_count())


def _forget_threads() -> None:
    global _serial_blas
    _serial_blas = _SerialBlas()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def count_cores(n_jobs: int | None) -> int:
    """The cores that ``n_jobs`` asks for; by default all, or a joblib worker's share of them."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)
    if _this_thread.cancelled is not None:
        return _this_thread.cores
    # joblib tells each worker its share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(share), _usable_cores())) if share.isdigit() else _usable_cores()


@contextmanager
def using_cores(n_jobs: int | None) -> Iterator[None]:
    """Let the calling thread spread work over the cores that ``n_jobs`` asks for."""
    before, _this_thread.cores = _this_thread.cores, count_cores(n_jobs)
    try:
        with _serial_blas:
            yield
    finally:
        _this_thread.cores = before


def cores() -> int:
    """The cores at the calling thread's disposal."""
    return _this_thread.cores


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
    waiting = iter(range(len(items)))
    share, cancelled = cores() // threads, _this_thread.cancelled or threading.Event()

    def work() -> None:
        before = _this_thread.cores, _this_thread.cancelled
        _this_thread.cores, _this_thread.cancelled = share, cancelled
        try:
            for index in waiting:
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

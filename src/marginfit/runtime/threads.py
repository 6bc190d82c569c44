"""marginfit's own threads. Work is divided in a fixed way, so timing never changes a result.

A compiled loop is shared ``in_parts`` or ``by_rows``, which costs about a microsecond. Functions in
Python run ``side_by_side`` or ``in_stripes``, which costs tens, and their turns at the GIL.
"""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np
from joblib import cpu_count
from joblib.parallel import get_active_backend
from numba import config

from marginfit.runtime.arrays import Floats
from marginfit.runtime.blas import forget_holders, serial_blas
from marginfit.runtime.jit import Function, compiled, helper
from marginfit.runtime.team import MOST_PARTS_PER_THREAD, Launcher, Pair, Team, launcher_of
from marginfit.runtime.turns import TURN, give_turn

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

# Work is counted in multiply-adds on data in memory. Each thread of a compiled loop, and each of a
# function in Python, delays the whole by about so many.
_OVERHEAD_IF_COMPILED, _OVERHEAD_IN_PYTHON = 16_000, 100_000
_LEAST_PART = 40_000


class _ThisThread(threading.local):
    cores: int | None = None  # outside a fit
    cancelled: tuple[threading.Event, ...] = ()  # one for each ``side_by_side`` around it
    takes_turns = False  # at the GIL, with tasks beside its own


_this_thread = _ThisThread()


@cache
def _idle_teams(size: int) -> list[Team]:
    return []


def _take_team(size: int) -> Team:
    try:
        return _idle_teams(size).pop()
    except IndexError:
        return Team(size)


@cache
def _usable_cores() -> int:
    return int(cpu_count())


def _forget_threads() -> None:
    vars(_this_thread).clear()
    _idle_teams.cache_clear()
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
    """Let the calling thread spread work over the cores that ``n_jobs`` asks for, or over all."""
    _before_first_fit()
    before, _this_thread.cores = _this_thread.cores, min(count_cores(n_jobs), _usable_cores())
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
    for cancelled in _this_thread.cancelled:
        if cancelled.is_set():
            raise CancelledError


def count_threads(work: float, overhead: float = _OVERHEAD_IF_COMPILED) -> int:
    """The threads for some work: n of them take work / n + n · overhead, which is least here."""
    if not work >= 4 * overhead:
        return 1
    return int(min(cores(), math.sqrt(work / overhead)))


def count_parts(work: float, least: float = 0.0) -> int:
    """One for each thread, or several if each then has the ``least`` work that is worth a part."""
    if (threads := count_threads(work)) == 1:
        return 1
    per_thread = int(work / (threads * max(least, _LEAST_PART)))
    return threads * min(max(per_thread, 1), MOST_PARTS_PER_THREAD)


def in_parts(
    loop: Callable[Concatenate[int, int, Arguments], float | None],
) -> Callable[Concatenate[int, Arguments], float]:
    """Compile ``loop(part, parts, ...)``. Calling ``loop(parts, ...)`` then runs each part once.

    It returns the sum of their results, in order. Parts must not wait for one another, as one
    thread may run several. Arguments are positional.
    """
    serial: Any = compiled(loop)
    launcher = launcher_of(serial, by_rows=False)

    def run(parts: int, *arguments: Any) -> float:
        if parts == 1 and not _this_thread.takes_turns:
            return serial(0, 1, *arguments) or 0.0
        return _on_team(launcher, parts, arguments)[0]

    return cast("Callable[Concatenate[int, Arguments], float]", run)


def by_rows(work: float, *, returns_pair: bool = False) -> Callable[[Function], Function]:
    """Compile a loop over the rows of its arrays, and give each thread a stripe of all of them.

    It may return a sum, or a pair of sums. ``work`` is for each entry of its last argument.
    """

    def share(loop: Function) -> Function:
        serial = compiled(loop)
        if config.DISABLE_JIT:
            return serial
        launcher, fewest = launcher_of(serial, by_rows=True), _OVERHEAD_IF_COMPILED / work

        def run(*arguments: Any) -> Any:
            if (size := arguments[-1].size) < fewest:
                return serial(*arguments)
            if (parts := count_parts(work * size)) == 1 and not _this_thread.takes_turns:
                return serial(*arguments)
            sums = _on_team(launcher, parts, arguments)
            return sums if returns_pair else sums[0]

        return cast(Function, run)

    return share


def _on_team(launcher: Launcher, parts: int, arguments: tuple[Any, ...]) -> Pair:
    team = _take_team(size := max(cores(), math.ceil(parts / MOST_PARTS_PER_THREAD)))
    try:
        return team.run(launcher, parts, arguments)
    finally:
        _idle_teams(size).append(team)


@helper
def stripe_of(length: int, part: int, parts: int) -> tuple[Any, Any]:
    """Where a part of ``range(length)`` starts and stops. Unsigned, so that loops vectorise."""
    return np.uint64(length * part // parts), np.uint64(length * (part + 1) // parts)


def side_by_side(
    task: Callable[[Item], Result], items: Sequence[Item], at_once: int = sys.maxsize
) -> list[Result]:
    """``[task(item) for item in items]``, with the caller's cores shared out among the tasks.

    Tasks that are largely Python should run few ``at_once``, as more would queue for the GIL.
    """
    size, count = cores(), len(items)
    if (threads := min(size, count, at_once)) <= 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * count
    waiting: deque[int | None] = deque([*range(count), *[None] * threads])  # None stops a thread
    outer, cancelled = _this_thread.cancelled, threading.Event()

    def work() -> None:
        before = _this_thread.cores, _this_thread.cancelled, _this_thread.takes_turns
        _this_thread.cancelled, _this_thread.takes_turns = (*outer, cancelled), True
        try:
            while (index := waiting.popleft()) is not None:
                checkpoint()
                _this_thread.cores = _share_of(index, count, threads, size)
                results[index] = task(items[index])
        except BaseException:
            cancelled.set()
            raise
        finally:
            give_turn(TURN)
            _this_thread.cores, _this_thread.cancelled, _this_thread.takes_turns = before

    team = _take_team(size)
    try:
        others = team.submit(work, threads - 1)
        with suppress(CancelledError):  # another thread has failed, and its error is shown
            work()
        for other in others:
            with suppress(CancelledError):
                if not other.cancel():
                    other.result()
        if cancelled.is_set():
            raise CancelledError
    except BaseException:
        cancelled.set()
        raise
    finally:
        _idle_teams(size).append(team)
    return results


def _share_of(index: int, count: int, threads: int, size: int) -> int:
    """Tasks have equal shares of the cores, but those of the last round share out all of them."""
    last_round = count % threads or threads
    if (place := index - (count - last_round)) < 0:
        return size // threads
    return size // last_round + (place < size % last_round)


def in_stripes(task: Callable[[int, int], Result], length: int, work: float) -> list[Result]:
    """``task(start, stop)`` on as many stripes of ``range(length)`` as ``work`` pays for."""
    if (count := min(count_threads(work, _OVERHEAD_IN_PYTHON), length)) <= 1:
        return [task(0, length)]
    edges = [length * stripe // count for stripe in range(count + 1)]
    return side_by_side(lambda stripe: task(edges[stripe], edges[stripe + 1]), range(count))


def sum_of_stripes(task: Callable[[int, int], Floats], length: int, work: float) -> Floats:
    """The sum of the new arrays that ``task`` returns for each stripe, added in order."""
    if work < 4 * _OVERHEAD_IN_PYTHON:
        return task(0, length)
    total, *others = in_stripes(task, length, work)
    for other in others:
        total += other
    return total

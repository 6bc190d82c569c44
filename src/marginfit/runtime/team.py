"""Threads that wait for work in compiled code, so that sharing a loop takes no turn at the GIL.

One thread at a time leads a team, and leaves work for each worker on a shared board. A worker looks
for it for about a millisecond, yielding its core to whatever else can run, and then sleeps on a
lock. A thread that has done its own parts of a loop takes those that others have not begun. So the
leader never waits for a worker to be scheduled, and a slower core does less.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, cast

import numpy as np
from numba import config, typeof

from marginfit.runtime import native
from marginfit.runtime.arrays import Indices
from marginfit.runtime.blas import limit_this_thread
from marginfit.runtime.jit import as_variable, compiled, loop_helper
from marginfit.runtime.native import compare_exchange, exchange, fetch_add, load
from marginfit.runtime.turns import TURN, give_turn, take_turn

Pair: TypeAlias = tuple[float, float]
Launcher: TypeAlias = Callable[..., Pair]

MOST_PARTS_PER_THREAD = 16
# The board has a slot for each thread, with gaps so that no cache line is shared. Its entries:
_SIGNAL, _LOCK, _HAS_TASK, _FUNCTION, _ARGUMENTS, _PARTS, _END, _NOT_BEGUN = range(8)
_FINISHED, _FAILED, _RESULTS = 16, 17, 18  # two results for each part, from the last part back
_SLOT = 32 + 2 * MOST_PARTS_PER_THREAD
_QUIET, _CALLED, _ASLEEP = range(3)  # signals

_YIELDS_BEFORE_SLEEP, _LOOKS_PER_YIELD = 2000, 400
# A leader that yields may lose its core for milliseconds, so it looks for longer.
_LEADERS_LOOKS_PER_YIELD = 100_000


class Team:
    def __init__(self, size: int) -> None:
        """``size`` counts the leader. Workers start when they are first needed."""
        self._board = np.zeros(size * _SLOT, np.int64)
        self._tasks: list[deque[tuple[Callable[[], None], Future[None]]]] = [deque()]

    def run(self, launcher: Launcher, parts: int, arguments: tuple[Any, ...]) -> Pair:
        """The sums of a loop's results over its parts, in order. Those that it lacks are 0."""
        if (threads := min(parts, len(self._board) // _SLOT)) > len(self._tasks):
            self._grow(threads)
        return launcher(self._board, TURN, parts, *arguments)

    def submit(self, task: Callable[[], None], workers: int) -> list[Future[None]]:
        """Give a Python function to some workers. Cancel it for those that have not begun."""
        self._grow(workers + 1)
        futures: list[Future[None]] = []
        for tasks in self._tasks[1 : workers + 1]:
            futures.append(Future())
            tasks.append((task, futures[-1]))
        if futures:
            _announce_tasks(self._board, len(futures))
        return futures

    def _grow(self, size: int) -> None:
        if config.DISABLE_JIT or size <= len(self._tasks):
            return
        # Here, since a process that forked while a worker compiled would inherit Numba's lock.
        cast(Any, _serve).compile((typeof(self._board), typeof(0)))
        for worker in range(len(self._tasks), size):
            name = f"marginfit_{worker}"
            self._tasks.append(deque())
            try:
                threading.Thread(target=self._work, args=[worker], name=name, daemon=True).start()
            except RuntimeError:  # no more threads can start, so the leader does their work
                self._tasks.pop()
                return

    def _work(self, worker: int) -> None:
        limit_this_thread()
        while True:
            while self._tasks[worker]:
                _complete(*self._tasks[worker].popleft())
            _serve(self._board, worker * _SLOT)


def _complete(task: Callable[[], None], future: Future[None]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            task()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)


def launcher_of(loop: Any, *, by_rows: bool) -> Launcher:
    """What ``Team.run`` needs of a compiled loop."""
    if config.DISABLE_JIT:
        return lambda _, __, n, *given: (sum(loop(k, n, *given) or 0 for k in range(n)), 0)
    closure = native.closure_of(loop, by_rows=by_rows)

    def launcher(board: Indices, turn: Indices, parts: int, *arguments: Any) -> Pair:
        function, stored = closure(arguments)
        return _lead(board, turn, function, stored, parts)

    launcher.__qualname__ = f"{loop.__module__}.{loop.__name__}.launcher"
    return compiled(launcher, cached_as=loop.py_func)


@compiled
def _lead(board: Indices, turn: Indices, function: int, arguments: int, parts: int) -> Pair:
    give_turn(turn)
    threads = min(parts, board.size // _SLOT)
    for thread in range(threads):
        slot, end = thread * _SLOT, parts * (thread + 1) // threads
        board[slot + _FUNCTION], board[slot + _ARGUMENTS] = function, arguments
        board[slot + _PARTS], board[slot + _END] = parts, end
        board[slot + _FINISHED] = board[slot + _FAILED] = 0
        exchange(board, slot + _NOT_BEGUN, end - parts * thread // threads)
        _call(board, slot)
    _take_parts(board, as_variable(0))
    first = second = 0.0
    failures = 0
    for thread in range(threads):
        slot = thread * _SLOT
        count = board[slot + _END] - parts * thread // threads
        while not _becomes(board, slot + _FINISHED, count, _LEADERS_LOOKS_PER_YIELD):
            native.yield_processor()
        for place in range(slot + _RESULTS + 2 * count - 2, slot + _RESULTS - 1, -2):
            first += np.int64(board[place]).view(np.float64)
            second += np.int64(board[place + 1]).view(np.float64)
        failures += board[slot + _FAILED]
    take_turn(turn)
    if failures:  # allocation is all that can fail in a compiled loop
        raise MemoryError
    return first, second


@compiled
def _announce_tasks(board: Indices, workers: int) -> None:
    for worker in range(1, workers + 1):
        exchange(board, worker * _SLOT + _HAS_TASK, 1)
        _call(board, worker * _SLOT)


@compiled
def _serve(board: Indices, slot: int) -> None:
    """Take parts of loops, and return when there is a task in Python."""
    if not board[slot + _LOCK]:
        board[slot + _LOCK] = native.new_lock()
        native.acquire(board[slot + _LOCK], 1)
    while not exchange(board, slot + _HAS_TASK, 0):
        for _ in range(_YIELDS_BEFORE_SLEEP):
            if _becomes(board, slot + _SIGNAL, _CALLED, _LOOKS_PER_YIELD):
                break
            native.yield_processor()
        if compare_exchange(board, slot + _SIGNAL, _QUIET, _ASLEEP) == _QUIET:
            native.acquire(board[slot + _LOCK], 1)
        exchange(board, slot + _SIGNAL, _QUIET)
        _take_parts(board, slot)


@loop_helper
def _call(board: Indices, slot: int) -> None:
    if exchange(board, slot + _SIGNAL, _CALLED) == _ASLEEP:
        native.release(board[slot + _LOCK])


@loop_helper
def _take_parts(board: Indices, own: int) -> None:
    """Its own first. Once it has claimed a part, that slot stays as it is until it has finished."""
    for distance in range(0, board.size, _SLOT):
        slot, finished = (own + distance) % board.size, 0
        while load(board, slot + _NOT_BEGUN) > 0:
            left = fetch_add(board, slot + _NOT_BEGUN, -1)
            if left <= 0:
                break
            function, arguments = board[slot + _FUNCTION], board[slot + _ARGUMENTS]
            part, parts = board[slot + _END] - left, board[slot + _PARTS]
            first, second, has_failed = native.call_part(function, arguments, part, parts)
            place = slot + _RESULTS + 2 * left - 2
            board[place] = np.float64(first).view(np.int64)
            board[place + 1] = np.float64(second).view(np.int64)
            if has_failed:
                board[slot + _FAILED] = 1
            finished += 1
        if finished:
            fetch_add(board, slot + _FINISHED, finished)


@loop_helper
def _becomes(board: Indices, index: int, wanted: int, looks: int) -> bool:
    for _ in range(looks):  # noqa: SIM110 (Numba has no generator expressions)
        if load(board, index) == wanted:
            return True
    return False

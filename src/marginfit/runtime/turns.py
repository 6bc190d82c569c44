"""Turns at the GIL, for threads that go to and fro between Python and short compiled loops.

A thread that finds the GIL taken sleeps, and takes longer to wake than such a loop takes to run.
So it waits in compiled code until the other thread has begun a loop. The wait is short and only
advisory: no result depends on it.
"""

import numpy as np
from numba.extending import overload

from marginfit.runtime.arrays import Indices
from marginfit.runtime.native import compare_exchange, exchange, load, yield_processor

# Whether some thread has the turn. Compiled code can share only what it is passed.
TURN = np.zeros(1, np.int64)
_MOST_YIELDS, _LOOKS_PER_YIELD = 500, 2000  # about half a millisecond


def give_turn(turn: Indices) -> None:
    """At the start of a compiled loop, or before a long call that releases the GIL."""
    turn[0] = 0


def take_turn(turn: Indices) -> None:
    """At the end of a compiled loop. Outside compiled code it does nothing."""


@overload(give_turn, strict=False)
def _compiled_give_turn(turn):  # type: ignore[no-untyped-def]
    def give(turn: Indices) -> None:
        exchange(turn, 0, 0)

    return give


@overload(take_turn, strict=False)
def _compiled_take_turn(turn):  # type: ignore[no-untyped-def]
    def take(turn: Indices) -> None:
        for _ in range(_MOST_YIELDS):
            for _ in range(_LOOKS_PER_YIELD):
                if load(turn, 0) == 0 and compare_exchange(turn, 0, 0, 1) == 0:
                    return
            yield_processor()

    return take

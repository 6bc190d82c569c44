"""Randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber, 2022), for its pivots alone.

Each pivot is drawn in proportion to what the earlier ones leave of its row's diagonal. That is
found for one pool of rows at a time, so only the pivots' own factor is held.
"""

import numpy as np

from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.matrix.triangular import times_upper
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint

_ROWS_PER_PIVOT = 10
_PIVOTS_AT_ONCE, _FEWEST_ROUNDS = 100, 8
# A residual counts only if it is this many times the rounding error of its row's diagonal.
_CLEAR_OF_ROUNDING = 1e5


def candidates_for(n_pivots: int) -> int:
    """How many rows to choose from."""
    return _ROWS_PER_PIVOT * max(n_pivots, _FEWEST_ROUNDS * _PIVOTS_AT_ONCE)


def random_pivots(
    matrix: KernelMatrix, weights: Floats, most: int, random: np.random.Generator
) -> Indices:
    """At most so many rows. There are fewer only if they span all the others."""
    gram, rounding = matrix.exact, matrix.exact.rounding
    least = _CLEAR_OF_ROUNDING * rounding.unit * rounding.roundoffs * rounding.size**2
    waiting, most = random.permutation(len(weights)), min(most, len(weights))
    pivots, inverse = np.empty(0, np.intp), np.zeros((most, most))  # of the upper factor
    at_once = min(_PIVOTS_AT_ONCE, 1 + most // _FEWEST_ROUNDS)
    length = max(_ROWS_PER_PIVOT * _PIVOTS_AT_ONCE, len(waiting) * at_once // most)
    while len(waiting) and (rank := len(pivots)) < most:
        checkpoint()
        pool, waiting = waiting[:length], waiting[length:]
        known = times_upper(gram.block(pool, pivots), inverse[:rank, :rank])
        residual = matrix.diagonal[pool] - np.vecdot(known, known)
        is_open = residual > least[pool]
        # Sorting exponential variables by their rates draws rows without replacement.
        delays = random.exponential(size=len(pool))[is_open] / (weights[pool] * residual)[is_open]
        drawn = np.flatnonzero(is_open)[np.argsort(delays)[: 2 * at_once]]
        rows, known = pool[drawn], known[drawn]
        square = gram.block(rows, rows) - known @ known.T
        needed = np.maximum(least[rows], random.random(len(rows)) * square.diagonal())
        taken, factor = _accepted(square, needed, min(at_once, most - rank))
        new = slice(rank, rank + len(taken))
        inverse[new, new] = np.triu(np.linalg.inv(factor))
        inverse[:rank, new] = -inverse[:rank, :rank] @ (known[taken].T @ inverse[new, new])
        pivots, is_open[drawn[taken]] = np.append(pivots, rows[taken]), False
        is_open[drawn[square.diagonal() <= least[rows]]] = False
        waiting = np.append(waiting, pool[is_open])
    return pivots


def _accepted(square: Floats, needed: Floats, most: int) -> tuple[Indices, Floats]:
    """The rows whose residual is still over what is needed in their turn, and their upper factor.

    This is the rejection sampling of Epperly, Tropp and Webber (2024).
    """
    taken: list[int] = []
    factor = np.zeros((most, len(square)))
    for row in range(len(square)):
        column = square[row] - factor[:, row] @ factor
        if column[row] > needed[row]:
            factor[len(taken)] = column / np.sqrt(column[row])
            taken.append(row)
        if len(taken) == most:
            break
    return np.array(taken, np.intp), np.triu(factor[: len(taken), taken])

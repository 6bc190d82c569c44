"""Which rows make up a working set, and which are shrunk.

The very worst violators tend to lie together, and mending only them makes the scores swing back
and forth elsewhere. So violators are drawn at random, by weight, and each set keeps some free rows
of the last as anchors, which hold the scores still.
"""

import math
from functools import cache

import numpy as np

from marginfit.matrix.gram.cache import Stored
from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.runtime.jit import compiled
from marginfit.solvers import tuning
from marginfit.solvers.kernel.smo.active_rows import ActiveRows, Violations
from marginfit.solvers.kernel.smo.pairs import ANCHOR, FALL, GROUP, RISE

_RANDOM_KEYS = 2**14
# A violator's chance of being drawn grows as this power of its priority.
_SHARPNESS = 3.0
# Priorities are ranked by their sign, exponent and first three bits in float32.
_RANK_BITS = 12
_TIGHTEST_REDUCTION = 1e-3


class WorkingSets:
    def __init__(self, active: ActiveRows) -> None:
        self._active, self._rounds, self._last_violation = active, 0, math.inf
        self._counts = np.empty(2**_RANK_BITS, np.int32)
        self._rule = tuning.SETS_IF_COMPUTED
        if isinstance(active.gram, Stored):
            self._rule = tuning.SETS_IF_STORED
        if active.problem.loss.p > 1.0:
            self._rule = tuning.SETS_IF_CURVED

    def improve(self, violations: Violations, wanted_reduction: float, restarts: int) -> None:
        """One round. After each certificate that has failed, fewer rows count as settled."""
        active, rule = self._active, self._rule
        largest, last = violations.largest, self._last_violation
        self._rounds, self._last_violation = self._rounds + 1, largest
        size = int(rule.rows_per_free_row * violations.n_free)
        size = min(max(size, tuning.SMALLEST_WORKING_SET), rule.largest)
        enough = max(0.3 * wanted_reduction, _TIGHTEST_REDUCTION)
        if len(active) <= tuning.WHOLE_WORKING_SET * size:
            active.improve(np.arange(len(active)), largest, min(enough, 0.3))
            return
        is_chosen, is_kept = np.zeros((2, len(active)), bool)
        n_settled = _choose(
            active.state, len(active.intercepts), size, int(rule.anchor_share * size),
            rule.settled * 3.0**restarts * max(largest, last), _random_keys(), 7919 * self._rounds,
            np.empty(len(active), np.uint16), self._counts, is_chosen, is_kept,
        )  # fmt: skip
        # If the violation of all rows fell with that of the last set, it held all that matter.
        fall = largest / last if last < math.inf else 1.0
        active.improve(is_chosen.nonzero()[0], largest, min(rule.reduction, max(fall**3, enough)))
        if n_settled > rule.least_shrunk * len(active):
            active.shrink(is_kept)


@cache
def _random_keys() -> Floats:
    """The largest of priority × key is a weighted draw. The same keys serve every fit."""
    return np.random.default_rng(0).exponential(size=_RANDOM_KEYS) ** (-1.0 / _SHARPNESS)


@compiled
def _choose(
    state: Floats, n_groups: int, size: int, most_anchors: int, settled: float,
    keys: Floats, shift: int, ranks: Array, counts: Array, is_chosen: Mask, is_kept: Mask,
) -> int:  # fmt: skip
    """Mark the anchors that moved most, then rows to rise and rows to fall in each group.

    A histogram of ranks finds each threshold without sorting. Returns the number of other rows
    whose scores would have to move by more than ``settled`` to matter; those are not kept.
    """
    half, n_rows, share = 2 ** (_RANK_BITS - 1), state.shape[1], 0
    for turn in range(1 + 2 * n_groups):
        line, group = (RISE if turn % 2 else FALL) if turn else ANCHOR, (turn - 1) // 2
        for i in range(n_rows):
            priority, factor = state[line, i], keys[np.uintp((i + shift) & (_RANDOM_KEYS - 1))]
            key = np.float32(priority * (factor if (priority > 0.0) & (turn > 0) else 1.0))
            bits = np.float32(key).view(np.uint32) >> (32 - _RANK_BITS)
            is_open = state[GROUP, i] == group if turn else priority > 0.0
            rank = bits + half if bits < half else 2 * half - 1 - bits
            ranks[i] = rank * (is_open & (not is_chosen[i]))
        for rank in range(counts.size):
            counts[rank] = 0
        for i in range(n_rows):
            if ranks[i]:
                counts[ranks[i]] += 1
        threshold, quota = counts.size - 1, share if turn else most_anchors
        while threshold > 1 and counts[threshold] < quota:
            quota -= counts[threshold]
            threshold -= 1
        for i in range(n_rows):
            if ranks[i] >= threshold and (ranks[i] > threshold or quota > 0):
                is_chosen[i] = True
                quota -= ranks[i] == threshold
        share = share if turn else (size - most_anchors + quota) // (2 * n_groups)
    n_settled = 0
    for i in range(n_rows):
        state[ANCHOR, i] = 0.0
        is_kept[i] = is_chosen[i] | (max(state[RISE, i], state[FALL, i]) >= -settled)
        n_settled += not is_kept[i]
    return n_settled

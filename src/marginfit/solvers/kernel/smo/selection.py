"""Which rows make up a working set, and which are shrunk.

The very worst violators tend to lie together, and mending only them makes the scores swing back
and forth elsewhere. So violators are drawn at random, by weight, and each set keeps some free rows
of the last as anchors, which hold the scores still.
"""

import math
from functools import cache

import numpy as np

from marginfit.matrix.gram.cache import Stored
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import compiled
from marginfit.solvers import tuning
from marginfit.solvers.kernel.smo.active_rows import ActiveRows, Violations
from marginfit.solvers.kernel.smo.pairs import ANCHOR, GROUP

_RANDOM_KEYS = 2**14
# A violator's chance of being drawn grows as this power of its priority.
_SHARPNESS = 3.0
# Priorities are ranked by their sign, exponent and first three bits in float32.
_RANK_BITS = 12


class WorkingSets:
    def __init__(self, active: ActiveRows) -> None:
        self._active, self._rounds, self._size, self._last_violation = active, 0, 0, math.inf
        self._rule = tuning.SETS_IF_COMPUTED
        if isinstance(active.gram, Stored):
            self._rule = tuning.SETS_IF_STORED
        if active.problem.loss.p > 1.0:
            self._rule = tuning.SETS_IF_CURVED

    def choose(self, violations: Violations, wanted_reduction: float) -> tuple[Indices, float]:
        """Some active rows, and the factor by which SMO should reduce their violation."""
        active, rule, self._rounds = self._active, self._rule, self._rounds + 1
        size = int(rule.rows_per_free_row * violations.n_free)
        size = self._size = min(max(size, tuning.SMALLEST_WORKING_SET), rule.largest)
        if len(active) <= tuning.WHOLE_WORKING_SET * size:
            return np.arange(len(active)), min(max(0.3 * wanted_reduction, 1e-3), 0.3)
        is_chosen, lines = active.state[ANCHOR] > 0.0, violations.priorities
        if len(active.intercepts) > 1:  # each group needs rows to rise and rows to fall
            lines = np.vstack([np.where(active.state[GROUP] == g, lines, -np.inf) for g in (0, 1)])
        quota = max(size - int(np.count_nonzero(is_chosen)), size // 4) // len(lines)
        ranks, counts = np.empty(len(active), np.uint16), np.empty(2**_RANK_BITS, np.int32)
        for priorities in lines:
            _draw(priorities, _random_keys(), 7919 * self._rounds, quota, ranks, counts, is_chosen)
        return is_chosen.nonzero()[0], rule.reduction

    def keep_anchors(self, moved: Indices, change: Floats) -> None:
        """The rows that moved and are still free; those that moved most, if there are too many."""
        free = moved[is_free := self._active.is_free(moved)]
        if len(free) > (most := int(self._rule.anchor_share * self._size)):
            free = free[np.argpartition(-np.abs(change[is_free]), most)[:most]]
        anchors = self._active.state[ANCHOR]
        anchors.fill(0.0)
        anchors[free] = 1.0

    def shrink(self, violations: Violations, chosen: Indices, restarts: int) -> None:
        """After each certificate that has failed, rows must be further off to count as settled."""
        largest, self._last_violation = (
            max(violations.largest, self._last_violation),
            violations.largest,
        )
        if len(chosen) < len(self._active):
            is_settled = (
                np.maximum(*violations.priorities) < -self._rule.settled * 3.0**restarts * largest
            )
            is_settled[chosen] = False
            if np.count_nonzero(is_settled) > self._rule.least_shrunk * len(is_settled):
                self._active.shrink(is_settled)


@cache
def _random_keys() -> Floats:
    """The largest of priority × key is a weighted draw. The same keys serve every fit."""
    return np.random.default_rng(0).exponential(size=_RANDOM_KEYS) ** (-1.0 / _SHARPNESS)


@compiled
def _draw(
    priorities: Floats, keys: Floats, shift: int, quota: int, ranks: Array, counts: Array,
    is_chosen: Mask,
) -> None:  # fmt: skip
    """Mark ``quota`` more rows. A histogram of ranks finds the threshold without sorting."""
    half = 2 ** (_RANK_BITS - 1)
    for rank in range(counts.size):
        counts[rank] = 0
    for i in range(priorities.size):
        factor = keys[np.uintp((i + shift) & (_RANDOM_KEYS - 1))]
        key = np.float32(priorities[i] * (factor if priorities[i] > 0.0 else 1.0))
        bits = np.float32(key).view(np.uint32) >> (32 - _RANK_BITS)
        ranks[i] = (bits + half if bits < half else 2 * half - 1 - bits) * (not is_chosen[i])
        counts[ranks[i]] += 1
    threshold = counts.size - 1
    while threshold > 1 and counts[threshold] < quota:
        quota -= counts[threshold]
        threshold -= 1
    for i in range(priorities.size):
        if ranks[i] >= threshold and (ranks[i] > threshold or quota > 0):
            is_chosen[i] = True
            quota -= ranks[i] == threshold

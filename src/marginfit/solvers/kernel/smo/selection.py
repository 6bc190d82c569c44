"""Which rows make up a working set, and which are shrunk.

The very worst violators tend to lie together, and mending only them makes the scores swing back
and forth elsewhere. So violators are drawn at random, by weight, and each set keeps some free rows
of the last, which hold the scores still.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.runtime.jit import compiled, helper
from marginfit.solvers import tuning
from marginfit.solvers.kernel.smo.active_rows import ActiveRows, Violations
from marginfit.solvers.kernel.smo.pairs import FALL, GROUP, MOVED, RISE

_RANDOM_KEYS = 2**14
# A violator's chance of being drawn grows as this power of its priority.
_SHARPNESS = 2.0
# Priorities are ranked by their sign, exponent and first three bits in float32.
_RANK_BITS = 12
_ROWS_PER_FREE_ROW, _TIGHTEST_REDUCTION = 1.5, 1e-3


class Rule(NamedTuple):
    largest_set: int
    retained_share: float  # the most of a set that may come from the last one
    reduction: float  # of the set's violation, by SMO
    # Rows are shrunk if their scores would have to move by this share of the violation to matter,
    # and they are this share of the active ones. At p = 1, less makes first certificates fail.
    margin: float
    least_shrunk: float


# RBF on magic and ijcnn1. At p > 1 more rows are free.
RULE_AT_P_1, RULE_ABOVE_P_1 = Rule(1024, 0.5, 0.1, 0.5, 0.2), Rule(1024, 0.5, 0.2, 0.3, 0.06)


class WorkingSets:
    def __init__(self, active: ActiveRows) -> None:
        self._active, self._rounds, self._last_violation = active, 0, math.inf
        self._counts = np.empty(2**_RANK_BITS, np.int32)
        self._rule = RULE_AT_P_1 if active.problem.loss.p == 1.0 else RULE_ABOVE_P_1

    def improve(self, violations: Violations, wanted_reduction: float, restarts: int) -> None:
        """One round. After each certificate that has failed, fewer rows are shrunk."""
        active, rule = self._active, self._rule
        largest, last = violations.largest, self._last_violation
        self._rounds += 1
        self._last_violation = largest
        size = int(_ROWS_PER_FREE_ROW * violations.n_free)
        size = min(max(size, tuning.SMALLEST_WORKING_SET), rule.largest_set)
        enough = max(0.3 * wanted_reduction, _TIGHTEST_REDUCTION)
        if len(active) <= tuning.WHOLE_WORKING_SET * size:
            active.improve(np.arange(len(active)), largest, min(enough, 0.3))
            return
        is_chosen, is_kept = np.zeros((2, len(active)), bool)
        margin = rule.margin * 3.0**restarts * max(largest, last)
        n_kept = _choose(
            active.state, len(active.intercepts), size, int(rule.retained_share * size),
            margin, _random_keys(), 7919 * self._rounds,
            np.empty(len(active), np.uint16), self._counts, is_chosen, is_kept,
        )  # fmt: skip
        # If the violation of all rows fell with that of the last set, it held all that matter.
        fall = largest / last if last < math.inf else 1.0
        reduction = min(rule.reduction, max(fall**3, enough))
        active.improve(is_chosen.nonzero()[0], largest, reduction)
        if len(active) - n_kept > rule.least_shrunk * len(active):
            active.shrink(is_kept)


@cache
def _random_keys() -> Floats:
    """The largest of priority × key is a weighted draw. The same keys serve every fit."""
    return np.random.default_rng(0).exponential(size=_RANDOM_KEYS) ** (-1.0 / _SHARPNESS)


@helper
def _rank(priority: float) -> int:
    """A positive whole number that rises with the priority."""
    half = 1 << (_RANK_BITS - 1)
    bits = int(np.float32(priority).view(np.uint32) >> (32 - _RANK_BITS))
    return bits + half if bits < half else 2 * half - 1 - bits


@compiled
def _mark_highest(ranks: Array, counts: Array, quota: int, is_chosen: Mask) -> int:
    """Of the rows whose rank is not 0, by a histogram. Returns how much of the quota is left."""
    for rank in range(counts.size):
        counts[rank] = 0
    for i in range(ranks.size):
        if ranks[i]:
            counts[ranks[i]] += 1
    threshold = counts.size - 1
    while threshold > 1 and counts[threshold] < quota:
        quota -= counts[threshold]
        threshold -= 1
    for i in range(ranks.size):
        if ranks[i] >= threshold and (ranks[i] > threshold or quota > 0):
            is_chosen[i] = True
            quota -= ranks[i] == threshold
    return quota


@compiled
def _choose(
    state: Floats, n_groups: int, size: int, most_retained: int, margin: float,
    keys: Floats, shift: int, ranks: Array, counts: Array, is_chosen: Mask, is_kept: Mask,
) -> int:  # fmt: skip
    """Choose the free rows that moved most, then rows to rise and rows to fall in each group.

    Other rows are kept active if their scores are within ``margin`` of mattering. Returns how many
    are kept in all.
    """
    n_rows = state.shape[1]
    for i in range(n_rows):
        ranks[i] = _rank(state[MOVED, i]) * (state[MOVED, i] > 0.0)
    n_retained = most_retained - _mark_highest(ranks, counts, most_retained, is_chosen)
    quota = (size - n_retained) // (2 * n_groups)
    for group in range(n_groups):
        for line in (RISE, FALL):
            for i in range(n_rows):
                priority, key = state[line, i], keys[np.uintp((i + shift) & (_RANDOM_KEYS - 1))]
                is_candidate = (state[GROUP, i] == group) & (not is_chosen[i])
                ranks[i] = _rank(priority * key if priority > 0.0 else priority) * is_candidate
            _mark_highest(ranks, counts, quota, is_chosen)
    n_kept = 0
    for i in range(n_rows):
        state[MOVED, i] = 0.0
        is_kept[i] = is_chosen[i] | (max(state[RISE, i], state[FALL, i]) >= -margin)
        n_kept += is_kept[i]
    return n_kept

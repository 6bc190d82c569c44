"""Which rows make up a working set.

The very worst violators tend to lie together, and mending only them makes the scores swing back
and forth elsewhere. So the choice is partly left to luck, and each set keeps some free rows of
the last as anchors, which hold the scores still.
"""

from functools import cache

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import kernel

_LUCKY_NUMBERS = 2**14
# A violator's chance of being chosen grows as this power of its urgency.
_SHARPNESS = 3.0
# Urgencies are ranked by their sign, exponent and first three bits in float32.
_RANK_BITS = 12


def most_urgent(to_rise: Floats, to_fall: Floats, anchors: Mask, size: int, turn: int) -> Indices:
    """The anchors and other rows up to ``size``, half to rise and half to fall."""
    chosen, quota = anchors.copy(), max(size - int(np.count_nonzero(anchors)), size // 4) // 2
    ranks, counts = np.empty(len(chosen), np.uint16), np.empty(2**_RANK_BITS, np.int32)
    for urgency in (to_rise, to_fall):
        _choose(urgency, _luck(), 7919 * turn, quota, ranks, counts, chosen)
    return chosen.nonzero()[0]


@cache
def _luck() -> Floats:
    """The largest of urgency × luck is a weighted draw. The same numbers serve every fit."""
    return np.random.default_rng(0).exponential(size=_LUCKY_NUMBERS) ** (-1.0 / _SHARPNESS)


@kernel
def _choose(
    urgency: Floats, luck: Floats, shift: int, quota: int, ranks: Array, counts: Array, chosen: Mask
) -> None:
    """Mark ``quota`` more rows. A histogram of ranks finds the threshold without sorting."""
    half = 2 ** (_RANK_BITS - 1)
    for rank in range(counts.size):
        counts[rank] = 0
    for i in range(urgency.size):
        factor = luck[np.uintp((i + shift) & (_LUCKY_NUMBERS - 1))]
        key = np.float32(urgency[i] * (factor if urgency[i] > 0.0 else 1.0))
        bits = np.float32(key).view(np.uint32) >> (32 - _RANK_BITS)
        ranks[i] = (bits + half if bits < half else 2 * half - 1 - bits) * (not chosen[i])
        counts[ranks[i]] += 1
    threshold = counts.size - 1
    while threshold > 1 and counts[threshold] < quota:
        quota -= counts[threshold]
        threshold -= 1
    for i in range(urgency.size):
        if ranks[i] >= threshold and (ranks[i] > threshold or quota > 0):
            chosen[i] = True
            quota -= ranks[i] == threshold

"""Which points of a path are solved. Those between two such *knots* are interpolated.

The optimum is concave in the strength, so the chord between two dual values is a lower bound. Under
a loose tol it certifies the points between them, with no dual point of their own.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from marginfit.runtime.arrays import Floats

# In the logarithm of the strength. Beyond it, a knot takes as many steps as the points would.
_WIDEST = 0.38
# A chord of width h leaves a relative gap of κh²/8. It may take this share of tol.
CHORD_SHARE = 0.75
_FIRST_CURVATURE, _CURVATURE_MEMORY = 0.45, 0.5
_UNEVEN = 2.5


class Spacing:
    """Estimates the optimum's relative curvature κ from its slope, which is the penalty."""

    def __init__(self) -> None:
        self._curvature = _FIRST_CURVATURE

    def count(self, last: float, strengths: Floats, tol: float) -> int:
        """How many of these follow a knot at ``last``, up to and with the next knot."""
        widest = min(math.sqrt(8.0 * CHORD_SHARE * tol / self._curvature), _WIDEST)
        most = int(np.count_nonzero(strengths >= last * math.exp(-widest)))
        if most < 2 or not strengths[0] < last:
            return 1
        return math.ceil(len(strengths) / math.ceil(len(strengths) / most))

    def note(self, first: float, last: float, growth: float, objective: float) -> None:
        """The penalty has grown by so much between two knots."""
        if first > last and objective > 0.0:
            seen = first * growth / (objective * math.log(first / last))
            self._curvature = max(seen, _CURVATURE_MEMORY * self._curvature, 1e-9)


def lagrange_weights(places: Sequence[float], place: Any) -> list[Any]:
    """Of values at these places, for the polynomial through them. ``place`` may be an array."""
    return [math.prod((place - t) / (s - t) for t in places if t != s) for s in places]


def are_even(places: Sequence[float]) -> bool:
    """Whether they fall in steps of like size, as a parabola through them needs."""
    steps = [before - after for before, after in pairwise(places)]
    return 0.0 < max(steps) <= _UNEVEN * min(steps)

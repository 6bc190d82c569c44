"""Which points of a path are solved. Those between two such *knots* are interpolated.

The optimum is concave in the strength, so the chord between two dual values is a lower bound. Under
a loose tol it certifies the points between them, with no dual point of their own.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, takewhile

# In the logarithm of the strength. Beyond it, a knot takes as many steps as the points would.
_WIDEST = 0.38
# Between the knots of an exact model, only a column that comes and goes can be missed.
WIDEST_IF_EXACT = 0.8
# A chord of width h leaves a relative gap of κh²/8. It may take this share of tol.
CHORD_SHARE = 0.75
_FIRST_CURVATURE, _CURVATURE_MEMORY = 0.8, 0.5
_UNEVEN = 2.5


class Spacing:
    """Estimates the optimum's relative curvature κ from its slope, which is the penalty."""

    def __init__(self) -> None:
        self._curvature = _FIRST_CURVATURE

    def chord(self, tol: float) -> float:
        """The width of the widest that proves ``tol``."""
        return min(math.sqrt(8.0 * CHORD_SHARE * tol / self._curvature), _WIDEST)

    def note(self, first: float, last: float, growth: float, objective: float) -> None:
        """The penalty has grown by so much between two knots."""
        if first > last and objective > 0.0:
            seen = first * growth / (objective * math.log(first / last))
            self._curvature = max(seen, _CURVATURE_MEMORY * self._curvature, 1e-9)


def count_within(width: float, last: float, strengths: Sequence[float]) -> int:
    """How many of these follow a knot at ``last``, up to and with the next knot."""
    most = len(list(takewhile((last * math.exp(-width)).__le__, strengths)))
    if most < 2 or not strengths[0] < last:
        return 1
    return math.ceil(len(strengths) / math.ceil(len(strengths) / most))


def lagrange_weights(places: Sequence[float], place: float) -> tuple[float, ...]:
    """Of values at two or three places, for the polynomial through them."""
    if len(places) == 2:
        later = (place - places[0]) / (places[1] - places[0])
        return 1.0 - later, later
    a, b, c = places
    first = (place - b) * (place - c) / ((a - b) * (a - c))
    last = (place - a) * (place - b) / ((c - a) * (c - b))
    return first, 1.0 - first - last, last


def are_even(places: Sequence[float]) -> bool:
    """Whether they fall in steps of like size, as a parabola through them needs."""
    steps = [before - after for before, after in pairwise(places)]
    return 0.0 < max(steps) <= _UNEVEN * min(steps)

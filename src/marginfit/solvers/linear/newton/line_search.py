"""A search along a Newton step. It works on the stored scores, and never touches X."""

import math
from typing import NamedTuple

from marginfit.matrix.rows import Rows
from marginfit.runtime.arrays import EPSILON
from marginfit.solvers.linear.model import Model, Step
from marginfit.solvers.linear.newton.point import Point

_FLAT_ENOUGH = 0.1
_MAX_TRIALS = 40


class Move(NamedTuple):
    length: float
    there: Rows[Point]
    value: float  # of the loss there
    decrement: float  # the fall in the objective that the slope at the start promises
    is_exact: bool = False  # it minimises the objective itself, not only a model


class _Trial(NamedTuple):
    length: float
    rise: float
    slope: float


def search_line(here: Rows[Point], value: float, model: Model, step: Step) -> Move:
    """Safeguarded Newton on the slope. A penalty with kinks is replaced by its chord."""
    penalty = model.penalty
    penalty_slope, penalty_curvature = penalty.along(model.weights, step.direction)
    first_slope = penalty_slope + here.sum(Point.slope, step.change)
    best = Move(0.0, here, value, -first_slope)
    noise = 64.0 * EPSILON * (value + abs(penalty_slope))
    # A sum of norms is linear along a ray from zero. Elsewhere its chord ends with the step.
    is_ray = penalty.groups and penalty.groups.bounds is None and not model.weights.any()
    longest = math.inf if penalty.is_smooth or is_ray else 1.0
    low, high = _Trial(0.0, 0.0, first_slope), None
    length, slow = 1.0, 0
    for _ in range(_MAX_TRIALS):
        there = here.map(Point.moved, step.change, length)
        reached, slope, curvature = there.sum(Point.along, step.change)
        rise = reached - value + length * (penalty_slope + length * penalty_curvature / 2.0)
        trial = _Trial(length, rise, slope + penalty_slope + length * penalty_curvature)
        move = Move(length, there, reached, -first_slope)
        if -first_slope <= noise:  # too near the minimum for the values to guide a search
            return move if rise <= noise else best
        if rise <= noise and abs(trial.slope) <= _FLAT_ENOUGH * -first_slope:
            return move
        if trial.slope < 0.0 and rise <= noise:
            low, best = trial, move
            if length == longest:
                break
        else:
            slow = slow + 1 if high and not trial.slope < 0.25 * high.slope else 0
            high = trial
        guess = length - trial.slope / max(curvature + penalty_curvature, 1e-300)
        if high is None:
            length = min(guess, 10.0 * length, longest)
        elif high.length - low.length <= 1e-3 * low.length:
            break
        else:
            is_inside = low.length < guess < high.length and slow < 2
            length = guess if is_inside else _between(low, high, slow)
    return best


def _between(low: _Trial, high: _Trial, slow: int) -> float:
    """A length in the bracket, where Newton's method has failed to give one."""
    if slow >= 2 or not math.isfinite(high.rise + high.slope) or high.slope <= low.slope:
        return (
            math.sqrt(low.length * high.length)
            if low.length
            else high.length / 10.0 ** max(slow, 1)
        )
    # Where the two tangents meet: the middle for a parabola, the very kink for two lines.
    width = high.length - low.length
    offset = (high.slope * width - (high.rise - low.rise)) / (high.slope - low.slope)
    least = min(1e-2 * low.length, 0.1 * width) or 1e-6 * width
    return low.length + min(max(offset, least), 0.9 * width)

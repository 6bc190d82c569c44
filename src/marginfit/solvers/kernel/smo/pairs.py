"""Sequential minimal optimisation on a working set, for any exponent p.

The dual is to maximise Σ gᵢ(βᵢ) − βᵀKβ/2 with Σβ = 0, where gᵢ is the loss's concave dual term.
Each step moves pull from one row to another. The first is the row whose pull most wants to
rise, and the second the one that promises the largest gain to second order (Fan, Chen and Lin,
2005), with the curvature of g added to that of K.

A row's *implied slack* is the ξ at which |β| = c p ξ^(p−1); at p = 1 it is zero.
"""

import math

from marginfit.problem.losses.power.scalars import marginal, slack_at
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import helper, kernel, loop_helper
from marginfit.runtime.packs import filled, lanes, larger, largest, load, store, tag, winner

# Stands for infinity, whose last bits cannot hold a tag.
_BLOCKED = 1e30
_LEAST_CURVATURE = 1e-20
# A pull this near the box is on it: rescaling C leaves such crumbs.
_INSIDE_BOX = 1.0 - 1e-14
_STEP_ACCURACY, _MAX_ROOT_STEPS = 0.05, 24
SCRATCH_LINES = 4


@helper
def edges(
    duals: float, implied: float, lower: float, upper: float, cost: float, p: float
) -> tuple[float, float]:
    """g′ to the right and left: the score below which the pull rises, and above which it falls."""
    box = cost * _INSIDE_BOX if p == 1.0 else math.inf
    rise = upper + implied if duals < 0.0 else lower - implied
    fall = lower - implied if duals > 0.0 else upper + implied
    return rise if duals < box else -math.inf, fall if duals > -box else math.inf


@helper
def _stiffness(duals: float, implied: float, cost: float, p: float, violation: float) -> float:
    """−g″. For p > 2 it is infinite at zero, so it is taken where a step would lead."""
    if p == 1.0:
        return 0.0
    if p == 2.0:
        return 0.5 / cost
    if p > 2.0 and implied < violation:
        duals, implied = cost * p * marginal(violation, p), violation
    return min(implied / ((p - 1.0) * abs(duals) + 1e-300), _BLOCKED)


@helper
def _longest_step(duals: float, implied: float, cost: float, p: float, violation: float) -> float:
    """How far a pull can rise before it meets a kink, or alone uses up the violation."""
    if p == 1.0:
        return -duals if duals < 0.0 else cost - duals
    if duals < 0.0:
        return max(-duals - cost * p * marginal(max(implied - violation, 0.0), p), 0.0)
    return max(cost * p * marginal(implied + violation, p) - duals, 0.0)


@kernel
def _curved_step(
    p: float, violation: float, curvature: float, step: float, longest: float,
    pull_i: float, implied_i: float, cost_i: float, pull_j: float, implied_j: float, cost_j: float,
) -> tuple[float, float, float]:  # fmt: skip
    """Raise both pulls until the violation is nearly gone: the step and the new implied slacks.

    The violation falls monotonically, so false position finds the root from the first guess.
    """
    low, at_low, high, at_high = 0.0, violation, longest, 1.0
    new_i, new_j = implied_i, implied_j
    for attempt in range(_MAX_ROOT_STEPS):
        new_i = slack_at(abs(pull_i + step) / (cost_i * p), p)
        new_j = slack_at(abs(pull_j + step) / (cost_j * p), p)
        left = violation - step * curvature - abs(new_i - implied_i) - abs(new_j - implied_j)
        at_end = left > 0.0 and step == longest
        if abs(left) <= _STEP_ACCURACY * violation or at_end or attempt == _MAX_ROOT_STEPS - 1:
            break
        # Shrinking the value at the end that stays keeps false position from creeping.
        if left > 0.0:
            low, at_low, at_high = step, left, 0.7 * at_high
        else:
            high, at_high, at_low = step, left, at_low * (0.7 if attempt else 1.0)
        step = longest if at_high > 0.0 else low + (high - low) * at_low / (at_low - at_high)
    return step, new_i, new_j


@loop_helper
def _move_and_pick(
    block: Array, scratch: Array, i: int, j: int, step: float, level: float
) -> int:  # fmt: skip
    """Update the scores for a step from row j to i, and find the row that most wants to rise."""
    width, best = block.shape[1], filled(block, -2.0 * _BLOCKED)
    for k in range(0, width, lanes(block)):
        change = load(block, i * width + k) - load(block, j * width + k)
        moved = load(scratch, k) + change * step
        store(scratch, k, moved)
        best = larger(best, tag(load(scratch, width + k) - moved - level, k))
    return winner(best)


@loop_helper
def _pick_partner(block: Array, scratch: Array, i: int, top: float) -> tuple[int, float]:
    """The row that gains most by falling as row i rises, and the largest violation with any."""
    width, best, worst = block.shape[1], filled(block, 0.0), filled(block, 0.0)
    own = scratch[3, i]
    for k in range(0, width, lanes(block)):
        violation = larger(load(scratch, k) - load(scratch, 2 * width + k) + top, 1e-15)
        curvature = load(scratch, 3 * width + k) + own - load(block, i * width + k) * 2.0
        worst = larger(worst, violation)
        best = larger(best, tag(violation * violation / larger(curvature, _LEAST_CURVATURE), k))
    return winner(best), largest(worst)


@kernel
def optimise_pairs(
    block: Array, chosen: Indices, lower: Floats, upper: Floats, cost: Floats, p: float,
    duals: Floats, implied: Floats, scores: Floats, intercept: float,
    unit: float, reduction: float, max_steps: int, epsilon: float, scratch: Array,
) -> tuple[int, float, float]:  # fmt: skip
    """Improve the ``chosen`` pulls until their violation has fallen by the factor ``reduction``.

    Returns the steps taken, the dual's gain and the intercept that the chosen rows agree on.
    The lines of ``scratch`` hold each row's change of score, the slopes of its dual on either
    side, and its curvature. The first three are in multiples of ``unit``, the size of a violation,
    and relative to the start, so that float32 loses nothing however near the optimum that is.
    """
    size, gain, goal, level, middle = chosen.size, 0.0, -1.0, 0.0, 0.0
    for k in range(block.shape[1]):
        scratch[0, k], scratch[1, k], scratch[2, k], scratch[3, k] = 0.0, -_BLOCKED, _BLOCKED, 1.0
    steps, i, j, step, n_stale = 0, 0, 0, 0.0, size
    while True:
        # At first every row's slopes are new, later those of the last pair.
        for stale in range(n_stale):
            k = stale if steps == 0 else i if stale == 0 else j
            row = chosen[k]
            rise, fall = edges(duals[row], implied[row], lower[row], upper[row], cost[row], p)
            scratch[1, k] = max((rise - scores[row] - intercept) / unit, -_BLOCKED)
            scratch[2, k] = min((fall - scores[row] - intercept) / unit, _BLOCKED)
            stiffness = _stiffness(duals[row], implied[row], cost[row], p, 0.5 * unit)
            scratch[3, k] = block[k, k] * (1.0 + 4.0 * epsilon) + stiffness
        i = _move_and_pick(block, scratch, i, j, step / unit, level)
        top = float(scratch[1, i]) - float(scratch[0, i])
        j, worst = _pick_partner(block, scratch, i, top)
        level = float(scratch[2, j]) - float(scratch[0, j])
        if not (top > level and i < size and j < size and i != j):
            break
        goal, middle = reduction * worst if steps == 0 else goal, top - worst / 2.0
        if worst <= goal or steps == max_steps:
            break
        up, down, violation = chosen[i], chosen[j], (top - level) * unit
        both = float(block[i, i]) + float(block[j, j])
        curvature = max(both - 2.0 * float(block[i, j]), 4.0 * epsilon * both, 1e-300)
        room_up = _longest_step(duals[up], implied[up], cost[up], p, violation)
        room_down = _longest_step(-duals[down], implied[down], cost[down], p, violation)
        step = longest = min(room_up, room_down, violation / curvature)
        if p > 1.0:
            stiffness = max(float(scratch[3, i]) + float(scratch[3, j]) - both, 0.0)
            step, implied[up], implied[down] = _curved_step(
                p, violation, curvature, min(violation / (curvature + stiffness), longest), longest,
                duals[up], implied[up], cost[up], -duals[down], implied[down], cost[down],
            )  # fmt: skip
        duals[up], duals[down] = duals[up] + step, duals[down] - step
        gain += step * (violation - step * curvature / 2.0 if p == 1.0 else violation / 2.0)
        steps, n_stale = steps + 1, 2
    return steps, gain, intercept + middle * unit

"""Sequential minimal optimisation on a working set, for any exponent p.

The dual is to maximise Σ gᵢ(βᵢ) − βᵀKβ/2, where gᵢ is the loss's concave dual term, and each
group of rows has a fixed Σβ. Each step raises one coefficient and lowers another of the same group.
The first is the worst violator, and the second the one that promises the largest gain to second
order (Fan, Chen and Lin, 2005), with the curvature of g added to that of K.

A row's *implied slack* is the ξ at which |β| = c p ξ^(p−1); at p = 1 it is zero.
"""

import math

from marginfit.problem.losses.slack import marginal, slack_at
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import as_variable, compiled, helper, loop_helper
from marginfit.runtime.packs import filled, lanes, larger, largest, load, store, tag, winner
from marginfit.runtime.turns import give_turn, take_turn

# Stands for infinity, whose last bits cannot hold a tag.
_BLOCKED = 1e30
_LEAST_CURVATURE = 1e-20
# A coefficient this near the box is on it: rescaling C leaves such rounding.
_INSIDE_BOX = 1.0 - 1e-14
_STEP_ACCURACY, _MAX_ROOT_STEPS = 0.05, 24
# The lines of ``state``, which has a column for each row. ``MOVED`` is how far a free row has
# just moved. ``RISE`` and ``FALL`` rank the rows for the next working set; a negative entry is the
# distance that the row's score must move before it would want to.
LOWER, UPPER, COST, DIAGONAL, GROUP, DUALS, IMPLIED, SCORES, MOVED, RISE, FALL = range(11)
# The lines of ``scratch``. Each group has a pair of slopes, which block the other group's rows.
_CHANGE, _CURVATURE, _RISE, _FALL = range(4)


@helper
def dual_slopes(
    duals: float, implied: float, lower: float, upper: float, cost: float, p: float
) -> tuple[float, float]:
    """g′ to the right and left: the score below which β rises, and above which it falls."""
    box = cost * _INSIDE_BOX if p == 1.0 else math.inf
    rise = upper + implied if duals < 0.0 else lower - implied
    fall = lower - implied if duals > 0.0 else upper + implied
    return rise if duals < box else -math.inf, fall if duals > -box else math.inf


@compiled
def _dual_curvature(duals: float, implied: float, cost: float, p: float, violation: float) -> float:
    """−g″. For p > 2 it is infinite at zero, so it is taken where a step would lead."""
    if p == 2.0:
        return 0.5 / cost
    if p > 2.0 and implied < violation:
        duals, implied = cost * p * marginal(violation, p), violation
    return min(implied / ((p - 1.0) * abs(duals) + 1e-300), _BLOCKED)


@compiled
def _longest_step(duals: float, implied: float, cost: float, p: float, violation: float) -> float:
    """How far a coefficient can rise before it meets a kink, or alone uses up the violation."""
    sign = -1.0 if duals < 0.0 else 1.0
    return max(sign * cost * p * marginal(max(implied + sign * violation, 0.0), p) - duals, 0.0)


@compiled
def _curved_step(
    p: float, violation: float, curvature: float, extra: float,
    dual_i: float, implied_i: float, cost_i: float, dual_j: float, implied_j: float, cost_j: float,
) -> tuple[float, float, float]:  # fmt: skip
    """Move both rows until the violation is nearly gone: the step and the new implied slacks.

    The violation falls monotonically, so false position finds the root. The first guess adds the
    ``extra`` curvature of g to that of K.
    """
    most_i = _longest_step(dual_i, implied_i, cost_i, p, violation)
    most_j = _longest_step(dual_j, implied_j, cost_j, p, violation)
    longest = min(most_i, most_j, violation / curvature)
    step = min(violation / (curvature + extra), longest)
    low, at_low, high, at_high = 0.0, violation, longest, 1.0
    new_i, new_j = implied_i, implied_j
    for attempt in range(_MAX_ROOT_STEPS):
        new_i = slack_at(abs(dual_i + step) / (cost_i * p), p)
        new_j = slack_at(abs(dual_j + step) / (cost_j * p), p)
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
    block: Array, scratch: Array, i: int, j: int, step: float, rises: int, level: float
) -> int:
    """Update the scores for a step from row j to i, and find the row that most wants to rise."""
    width, best = block.shape[1], filled(block, -2.0 * _BLOCKED)
    for k in range(0, width, lanes(block)):
        change = load(block, i * width + k) - load(block, j * width + k)
        moved = load(scratch, k) + change * step
        store(scratch, k, moved)
        best = larger(best, tag(load(scratch, rises * width + k) - moved - level, k))
    return winner(best)


@loop_helper
def _pick_partner(
    block: Array, scratch: Array, i: int, falls: int, top: float
) -> tuple[int, float]:
    """The row that gains most by falling as row i rises, and the largest violation with any."""
    width, best, worst = block.shape[1], filled(block, 0.0), filled(block, 0.0)
    own = scratch[_CURVATURE, i]
    for k in range(0, width, lanes(block)):
        violation = larger(load(scratch, k) - load(scratch, falls * width + k) + top, 1e-15)
        curvature = load(scratch, _CURVATURE * width + k) + own - load(block, i * width + k) * 2.0
        worst = larger(worst, violation)
        best = larger(best, tag(violation * violation / larger(curvature, _LEAST_CURVATURE), k))
    return winner(best), largest(worst)


@compiled
def optimise_pairs(
    block: Array, chosen: Indices, state: Floats, p: float, curved_p: float | None,
    intercepts: Floats, shifts: Floats,
    unit: float, reduction: float, max_steps: int, epsilon: float, scratch: Array,
    moved: Indices, change: Floats, turn: Indices,
) -> tuple[int, float, int]:  # fmt: skip
    """Improve the ``chosen`` rows until their violation has fallen by the factor ``reduction``.

    Their own scores are brought up to date, and those of the other rows are not.
    Returns the steps taken, the dual's gain, and how many rows it has listed in ``moved`` and
    ``change``. ``shifts`` gets the change of each intercept that the chosen rows agree on. Scores
    and slopes in ``scratch`` are in multiples of ``unit``, the size of a violation, and relative to
    the start, so that float32 loses nothing near the optimum.
    ``curved_p`` is None at p = 1, so that Numba does not compile what only other exponents need.
    """
    give_turn(turn)
    size, n_groups = chosen.size, shifts.size
    gain = goal = level = other_level = step = 0.0
    for k in range(block.shape[1]):
        scratch[_CHANGE, k], scratch[_CURVATURE, k] = 0.0, 1.0
        for own in range(n_groups):
            scratch[_RISE + 2 * own, k], scratch[_FALL + 2 * own, k] = -_BLOCKED, _BLOCKED
    for k in range(size):
        change[k] = state[DUALS, chosen[k]]
    steps = turns = n_done = group = 0
    n_stale = size
    i = j = as_variable(0)
    while n_done < n_groups:
        # At first every row's slopes are new, later those of the last pair.
        for stale in range(n_stale):
            k = stale if turns == 0 else i if stale == 0 else j
            row, own = chosen[k], int(state[GROUP, chosen[k]])
            dual, implied, cost = state[DUALS, row], state[IMPLIED, row], state[COST, row]
            rise, fall = dual_slopes(dual, implied, state[LOWER, row], state[UPPER, row], cost, p)
            score = state[SCORES, row] + intercepts[own]
            scratch[_RISE + 2 * own, k] = max((rise - score) / unit, -_BLOCKED)
            scratch[_FALL + 2 * own, k] = min((fall - score) / unit, _BLOCKED)
            extra = 0.0 if curved_p is None else _dual_curvature(dual, implied, cost, p, 0.5 * unit)
            scratch[_CURVATURE, k] = block[k, k] * (1.0 + 4.0 * epsilon) + extra
        if n_groups > 1:  # they take turns
            group, level, other_level = 1 - group, other_level, level
        rises, falls = _RISE + 2 * group, _FALL + 2 * group
        i = _move_and_pick(block, scratch, i, j, step / unit, rises, level)
        top = float(scratch[rises, i]) - float(scratch[_CHANGE, i])
        j, worst = _pick_partner(block, scratch, i, falls, top)
        bottom = float(scratch[falls, j]) - float(scratch[_CHANGE, j])
        step, n_stale = 0.0, 0
        n_done += 1  # groups in a row that have had no step to take
        turns += 1
        if not (top > bottom and i < size and j < size and i != j):
            continue
        goal = max(goal, reduction * worst) if turns <= n_groups else goal
        level, shifts[group] = bottom, (top - worst / 2.0) * unit
        if worst <= goal or steps == max_steps:
            continue
        up, down, violation = chosen[i], chosen[j], (top - bottom) * unit
        dual_i, implied_i, cost_i = state[DUALS, up], state[IMPLIED, up], state[COST, up]
        dual_j, implied_j, cost_j = -state[DUALS, down], state[IMPLIED, down], state[COST, down]
        both = float(block[i, i]) + float(block[j, j])
        curvature = max(both - 2.0 * float(block[i, j]), 4.0 * epsilon * both, 1e-300)
        if curved_p is None:
            most_up = -dual_i if dual_i < 0.0 else cost_i - dual_i
            most_down = -dual_j if dual_j < 0.0 else cost_j - dual_j
            step = min(most_up, most_down, violation / curvature)
        else:
            extra = max(float(scratch[_CURVATURE, i]) + float(scratch[_CURVATURE, j]) - both, 0.0)
            step, state[IMPLIED, up], state[IMPLIED, down] = _curved_step(
                p, violation, curvature, extra,
                dual_i, implied_i, cost_i, dual_j, implied_j, cost_j,
            )  # fmt: skip
        state[DUALS, up], state[DUALS, down] = dual_i + step, -dual_j - step
        gain += step * (violation - step * curvature / 2.0 if p == 1.0 else violation / 2.0)
        steps += 1
        n_stale, n_done = 2, 0
    n_moved = 0
    for k in range(size):
        row = chosen[k]
        state[SCORES, row] += unit * scratch[_CHANGE, k]
        dual, difference = abs(state[DUALS, row]), state[DUALS, row] - change[k]
        is_free = (dual > 0.0) & ((p > 1.0) | (dual < state[COST, row]))
        state[MOVED, row] = abs(difference) * is_free
        moved[n_moved], change[n_moved] = row, difference
        n_moved += difference != 0.0
    take_turn(turn)
    return steps, gain, n_moved

"""The compiled loops of dual coordinate descent. Dense rows come with ``offsets``, and sparse
ones with ``positions``."""

import math

import numpy as np

from marginfit.matrix.segments import add_sparse, dot_sparse
from marginfit.problem.losses.slack import marginal, prox, shortfall, slack_at
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled
from marginfit.runtime.prefetch import prefetch

# Rows are visited in runs of so many neighbours, as each jump in memory is slow.
RUN = 4


@compiled
def row_squares(values: Array, starts: Array, offsets: Floats | None, out: Floats) -> Floats:
    for i in range(out.size):
        total, first = 0.0, starts[i]
        for k in range(first, starts[i + 1]):
            total += (values[k] - (0.0 if offsets is None else offsets[k - first])) ** 2
        out[i] = total
    return out


@compiled
def visit(
    values: Array, positions: Array | None, starts: Array, offsets: Floats | None,
    lower: Floats, upper: Floats, cost: Floats, diagonal: Floats,
    p: float, inverse_l2: float, threshold: float | None, constant: float, margin: float,
    rows: Indices, duals: Floats, coef: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Visit some rows. One that rests more than ``margin`` from moving is replaced by −1."""
    intercept, gap, largest = totals[0], totals[1], totals[2]
    for t in range(rows.size):
        i, ahead = rows[t], rows[min(t + 1, rows.size - 1)]
        far = rows[min(t + 2 * RUN, rows.size - 1)]
        for per_row in (lower, upper, cost, diagonal, duals):
            prefetch(per_row, far)
        prefetch(values, starts[far])
        score, first = intercept, starts[i]
        if positions is not None:
            prefetch(positions, starts[far])
            if threshold is None:
                score += dot_sparse(values, positions, first, starts[i + 1], coef)
            else:
                for k in range(first, starts[i + 1]):
                    whole = coef[positions[k]]
                    score += values[k] * (whole - min(max(whole, -threshold), threshold))
            for k in range(starts[ahead], starts[ahead + 1], np.uint64(8)):
                prefetch(values, k)
                prefetch(positions, k)
        if offsets is not None:
            for j in range(np.uint64(coef.size)):
                score += (values[first + j] - offsets[j]) * coef[j]
        old, depth = duals[i], min(score - lower[i], upper[i] - score)
        if old == 0.0 and depth >= 0.0:
            rows[t] = -1 if depth > margin else i
            continue
        slack = max(-depth, 0.0)
        gap += cost[i] * slack * marginal(slack, p)
        end = lower[i] if old > 0.0 else upper[i]
        if old != 0.0 and abs(end) < math.inf:  # momentum can give it the wrong sign
            gap -= old * (end - score)
            if p > 1.0:
                gap += (1.0 - 1.0 / p) * abs(old) * slack_at(abs(old) / (cost[i] * p), p)
        step, new = shortfall(score - diagonal[i] * old, lower[i], upper[i]), 0.0
        if step != 0.0:
            reach = diagonal[i] * cost[i] * p
            new = math.copysign(cost[i] * p * (prox(abs(step), reach, p)[1] / reach), step)
        if abs(new - old) > 1e-15 * abs(old):
            duals[i], factor = new, (new - old) * inverse_l2
            if positions is not None:
                add_sparse(values, positions, starts[i], starts[i + 1], factor, coef)
            if offsets is not None:
                for j in range(np.uint64(coef.size)):
                    coef[j] += (values[first + j] - offsets[j]) * factor
            intercept += constant * (new - old)
            largest = max(largest, diagonal[i] * abs(new - old))
        elif p == 1.0 and slack > margin:
            rows[t] = -1
    totals[0], totals[1], totals[2] = intercept, gap, largest


@compiled
def extrapolate(momentum: float, now: Floats, before: Floats) -> None:
    for i in range(now.size):
        now[i], before[i] = now[i] + momentum * (now[i] - before[i]), now[i]

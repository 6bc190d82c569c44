"""Newton's method with no line search: the primal-dual active set method (Hintermüller, Ito and
Kunisch, 2002).

Near p = 1 a line search stops at the first few rows that meet the margin, where a full step moves
hundreds onto it. The envelope is expanded at scores of its own, the ``centre``. Nothing makes the
objective fall, so the steps can cycle.
"""

import numpy as np

from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers.base import Attempt
from marginfit.solvers.kernel.newton.iterate import Iterate, Progress

# The multipliers move once a step upsets the curvature of only this share of the curved rows, and
# of a share no larger than the gap.
_UNSETTLED_SHARE = 0.1
_MOST_STEPS, _MOST_FAILURES = 10, 2
_GROWTH, _CAREFUL_GROWTH, _SMOOTH_TUBE_GROWTH = 10.0, 3.0, 100.0  # of σ
# Of a step's squared residual. Errors that move rows across the margin keep them from settling.
_REDUCTION, _SMOOTH_TUBE_REDUCTION = 1e-8, 1e-2
# A start's free rows are nearly the right ones, so σ can be larger than for a line search.
_WARM_FACTOR = 300.0
# A row that gains slack is expanded at this share of its new dual variable.
_ENTERING_SHARE = 0.01


def take_full_steps(attempt: Attempt[KernelProblem], point: Iterate) -> None:
    """σ grows each time that the steps settle, and falls when they do not."""
    loss, progress, n_failures = attempt.problem.loss, Progress(attempt), 0
    growth = _SMOOTH_TUBE_GROWTH if _is_smooth_tube(loss) else _GROWTH
    multipliers = point.weights
    sigma = min(point.first_sigma * (_WARM_FACTOR if multipliers.any() else 1.0), point.most_sigma)
    envelope = loss.envelope(sigma, multipliers / (sigma * loss.cost))
    centre = _next_centre(envelope, point, multipliers)
    free = np.flatnonzero(loss.distance_to_bound(multipliers).diagonal > 0.0)
    centre[free] = _scores_with(envelope, free, multipliers[free])
    while n_failures <= _MOST_FAILURES:
        share = min(_UNSETTLED_SHARE, progress.least_gap)
        last_centre, has_settled = _settle(attempt, point, envelope, centre, share)
        if has_settled or attempt.budget.is_spent:
            if not progress.wants_more(point, is_saturated=sigma >= point.most_sigma):
                return
            centre, multipliers = last_centre, loss.clip(point.weights)
            sigma = min(sigma * (_CAREFUL_GROWTH if n_failures else growth), point.most_sigma)
        else:
            sigma, n_failures = sigma / _GROWTH, n_failures + 1
        # The next envelope is expanded where it has the same dual variables.
        shares = envelope.expand(centre).duals / loss.cost
        centre = centre - envelope.shift + shares / envelope.sigma
        envelope = loss.envelope(sigma, multipliers / (sigma * loss.cost))
        centre += envelope.shift - shares / sigma


def _is_smooth_tube(loss: PowerLoss) -> bool:
    """Whether most rows keep their curvature from one step to the next."""
    return loss.p >= 2.0 and not loss.is_hinge


def _settle(
    attempt: Attempt[KernelProblem],
    point: Iterate,
    envelope: Envelope,
    centre: Floats,
    unsettled_share: float,
) -> tuple[Floats, bool]:
    """Step until few rows change their curvature: the last centre, and whether that came about."""
    here = envelope.expand(centre)
    reduction = _SMOOTH_TUBE_REDUCTION if _is_smooth_tube(attempt.problem.loss) else _REDUCTION
    for _ in range(_MOST_STEPS):
        if not attempt.budget.allows_step():
            break
        old = here.curvature.diagonal
        duals = here.duals - old * (point.decisions - centre)
        point.move(point.newton_step(envelope, duals, old, here.value, reduction), 1.0)
        centre = _next_centre(envelope, point, here.duals)
        here = envelope.expand(centre)
        new = here.curvature.diagonal
        is_far = (new > 2.0 * old) | (old > 2.0 * new)
        unsettled = np.count_nonzero(is_far if envelope.p < 2.0 else (new > 0.0) != (old > 0.0))
        if unsettled <= unsettled_share * np.count_nonzero(new) or not point.is_solved:
            return centre, True
    return centre, False


def _next_centre(envelope: Envelope, point: Iterate, old_duals: Floats) -> Floats:
    """The point's scores. But below p = 2, a row that has jumped the margin is put near it."""
    centre = point.decisions
    if envelope.p < 2.0:
        duals = envelope.expand(centre).duals
        enters = (old_duals == 0.0) & (duals != 0.0)
        leaves = (duals * old_duals <= 0.0) & (point.weights * old_duals > 0.0)
        rows = np.flatnonzero(enters | leaves)
        between = np.where(enters, _ENTERING_SHARE * duals, old_duals / 2.0)
        centre[rows] = _scores_with(envelope, rows, between[rows])
    return centre


def _scores_with(envelope: Envelope, rows: Indices, duals: Floats) -> Floats:
    """The scores at which some rows have these dual variables, which are off their bounds."""
    p, shares = envelope.p, duals / envelope.cost[rows]
    slack = 0.0 if p == 1.0 else (np.abs(shares) / p) ** (1.0 / (p - 1.0))
    ends = np.where(duals > 0.0, envelope.lower[rows] - slack, envelope.upper[rows] + slack)
    return ends + envelope.shift[rows] - shares / envelope.sigma

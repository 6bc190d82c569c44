"""Monotone likelihood: a direction of the weights along which Cox's loss falls for ever.

Along it, no row at risk at an event gains on the row that has the event (Bryson and Johnson,
1981). Rows are in order of falling time, so it is enough to compare neighbours.
"""

import numpy as np
from scipy.optimize import linprog

from marginfit.matrix.design import Design
from marginfit.problem.losses.cox import CoxLoss
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint

_NEGLIGIBLE = 1e-6
_FEWEST_NEW_PAIRS, _MOST_COLUMNS = 50, 2000


def monotone_columns(
    design: Design, loss: CoxLoss, free: Indices, bounds: Floats | None
) -> Indices:
    """The ``free`` columns that one such direction moves most, or none if there is no direction.

    A linear programme seeks the greatest total lead. It is given the pairs as it breaks them.
    """
    if not 0 < len(free) <= _MOST_COLUMNS:
        return free[:0]
    design, (first, second) = design.take_columns(free), _ordered_pairs(loss)
    spreads, n_rows = np.sqrt(design.positive_squares / design.n_rows), design.n_rows
    wins = np.bincount(first, minlength=n_rows) - np.bincount(second, minlength=n_rows)
    gains, limits = design.rmatvec(1.0 * wins) / spreads, np.outer([-1.0, 1.0], design.norms > 0.0)
    if bounds is not None:
        limits[np.isfinite(bounds[:, free])] = 0.0
    known, rows = np.zeros(len(first), bool), np.zeros((1, design.n_columns))
    while True:
        checkpoint()
        result = linprog(-gains, -rows, np.zeros(len(rows)), bounds=limits.T)
        if not (result.success and -result.fun > _NEGLIGIBLE):
            return free[:0]
        scores = design.matvec(result.x / spreads)
        leads = scores[first] - scores[second]
        broken = np.flatnonzero((leads < -0.1 * _NEGLIGIBLE * np.ptp(scores)) & ~known)
        if len(broken) == 0:
            return free[np.flatnonzero(np.abs(result.x) > 0.2 * np.abs(result.x).max())]
        new = broken[np.argsort(leads[broken])[: _FEWEST_NEW_PAIRS + len(rows)]]
        pairs = zip(first[new], second[new], strict=True)
        more = [design.dense_rows(a, a + 1) - design.dense_rows(b, b + 1) for a, b in pairs]
        known[new], rows = True, np.vstack([rows, np.vstack(more) / spreads])


def _ordered_pairs(loss: CoxLoss) -> tuple[Indices, Indices]:
    """The rows whose score must be at least that of others, and those others."""
    rows, with_event = np.arange(loss.last_rows[-1] + 1), np.flatnonzero(loss.events)
    leaders = with_event[np.searchsorted(with_event, loss.last_rows, side="right") - 1]
    own = leaders[np.searchsorted(loss.last_rows, rows)]
    first = np.concatenate([own, with_event, leaders[1:]])
    second = np.concatenate([rows, own[with_event], leaders[:-1]])
    return first[first != second], second[first != second]

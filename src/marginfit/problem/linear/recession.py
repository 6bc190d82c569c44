"""Finds whether a model of counts has no minimum, as when all the counts of some level are 0.

That is so exactly if unpenalised weights can move without end so that some rows with y = 0 score
lower, none of them higher, and the other rows as before (Santos Silva and Tenreyro, 2010). The
duality gap does not show it, since the objective still tends to a limit.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import linprog

from marginfit.matrix.blockwise import each_block
from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats, Indices, Mask

_MOST_COLUMNS = 2000
# For columns of unit norm: an eigenvalue, and a change of a score, that count as none.
_FLAT, _STILL = 1e-12, 1e-7


def unbounded_columns(
    design: Design, free: Indices, bounds: Floats | None, is_positive: Mask
) -> Indices:
    """The columns most like the change of the scores in such a move; none if there is none."""
    none = free[:0]
    if not 0 < len(free) <= _MOST_COLUMNS or is_positive.all():
        return none
    design = design.take_columns(free)
    norms = np.sqrt(design.positive_squares)
    gram = design.gram(np.where(is_positive, 1.0, 0.0)) / norms / norms[:, None]
    flat = eigh(gram, subset_by_value=(-np.inf, _FLAT))[1]
    if flat.size == 0:
        return none
    changes = design.matvec(np.ascontiguousarray(flat / norms[:, None]))
    moved = np.concatenate(each_block(_distinct_moved_rows, changes))
    if moved.size == 0:
        return none
    moved /= np.abs(moved).max()
    limits = [moved, -moved]
    if bounds is not None:
        has_floor, has_ceiling = np.isfinite(bounds[:, free])
        limits += [-flat[has_floor], flat[has_ceiling]]
    ends = np.concatenate([np.full(len(rows), k == 1) for k, rows in enumerate(limits)])
    found = linprog(moved.sum(axis=0), np.vstack(limits), 1.0 * ends, bounds=(None, None))
    if not (found.success and found.fun < -0.5):
        return none
    change = design.matvec(flat @ found.x / norms)
    if (np.abs(change) * is_positive).max() > _STILL * -change.min():
        return none  # the columns are only nearly dependent
    likeness = np.abs(design.rmatvec(change - design.intercept * change.mean())) / norms
    return free[np.flatnonzero(likeness >= 0.8 * likeness.max())]


def _distinct_moved_rows(changes: Floats) -> Floats:
    moved: Floats = changes[np.abs(changes).max(axis=1) > _STILL]
    return np.unique(moved, axis=0)

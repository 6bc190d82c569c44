"""A first model in one pass over the rows, as in LASVM (Bordes, Ertekin, Weston and Bottou, 2005).

Starting from nothing, a solver would keep every row's score up to date through its largest
changes. Here rows arrive in random batches, and only a few near the margin stay active.
"""

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.kernel.smo.active_rows import ActiveRows
from marginfit.solvers.kernel.smo.pairs import COST, DUALS, FALL, RISE, SCORES

_FIRST_BATCH, _NEW_VIOLATORS, _MOST_CHOSEN = 256, 900, 2048
_MOST_KEPT, _KEPT_PER_FREE_ROW = 768, 1.5
_REDUCTION = 0.1


def online_pass(active: ActiveRows) -> None:
    """Take an empty set of active rows to a rough solution on all of them."""
    random = np.random.default_rng(0)
    order, seen, batch = random.permutation(len(active.problem.rows)), 0, _FIRST_BATCH
    duals, scores, history = active.duals(), np.empty(len(order)), []
    while seen < len(order):
        checkpoint()
        n_kept = len(active)
        active.admit(order[seen : seen + batch])
        seen += batch
        violations = active.violations()
        is_chosen = _priorities(active) > 0.0
        is_chosen[: max(n_kept, _FIRST_BATCH)] = True
        chosen = is_chosen.nonzero()[0]
        if 0.0 < violations.largest < np.inf:
            active.improve(chosen[:_MOST_CHOSEN], violations.largest, _REDUCTION)
        # Keep some free rows at random and, if those are few, the nearest to being free.
        violations, sizes = active.violations(), np.abs(active.state[DUALS])
        is_free = (sizes > 0.0) & ((sizes < active.state[COST]) | (active.problem.loss.p > 1.0))
        ranking = np.minimum(_priorities(active), 0.0)
        ranking[is_free] = 1.0 + random.random(np.count_nonzero(is_free))
        size = min(_MOST_KEPT, int(_KEPT_PER_FREE_ROW * violations.n_free) + 32, len(ranking))
        is_kept = np.zeros(len(ranking), bool)
        is_kept[np.argpartition(-ranking, size - 1)[:size]] = True
        duals, before = active.duals(), duals
        changed = (duals != before).nonzero()[0]
        history.append((active.positions[~is_kept], changed, duals[changed] - before[changed]))
        scores[active.positions] = active.state[SCORES]
        active.shrink(is_kept)
        batch = min(seen, 1 + batch * _NEW_VIOLATORS // (1 + len(chosen) - n_kept))
    # A row's score lacks only the changes made since it was shrunk.
    since = np.zeros(len(order))
    for shrunk, changed, change in reversed(history):
        scores[shrunk] += active.scores(since, shrunk)
        since[changed] += change
    active.restart(duals, scores, active.intercepts)


def _priorities(active: ActiveRows) -> Floats:
    larger: Floats = np.maximum(active.state[RISE], active.state[FALL])
    return larger

"""A first model in one pass over the rows, as in LASVM (Bordes, Ertekin, Weston and Bottou, 2005).

Starting from nothing, a solver would keep every row's score up to date through its largest
changes. Here rows arrive in random batches, and only a few near the margin stay active.
"""

import numpy as np

from marginfit.runtime.threads import checkpoint
from marginfit.solvers.kernel.smo.active_rows import ActiveRows

_FIRST_BATCH, _NEW_VIOLATORS, _MOST_CHOSEN = 256, 640, 2048
_MOST_KEPT, _KEPT_PER_FREE_ROW = 768, 1.5
_REDUCTION = 0.1


def online_pass(active: ActiveRows) -> None:
    """Take an empty set of active rows to a rough solution on all of them."""
    random = np.random.default_rng(0)
    order, seen, batch = random.permutation(len(active.problem.rows)), 0, _FIRST_BATCH
    while seen < len(order):
        checkpoint()
        n_kept = len(active)
        active.admit(order[seen : seen + batch])
        seen += batch
        violations = active.violations()
        is_chosen = violations.priorities.max(axis=0) > 0.0
        is_chosen[: max(n_kept, _FIRST_BATCH)] = True
        chosen = is_chosen.nonzero()[0]
        if 0.0 < violations.largest < np.inf:
            active.improve(chosen[:_MOST_CHOSEN], violations.largest, _REDUCTION)
        # Keep some free rows at random and, if those are few, the nearest to being free.
        violations, is_free = active.violations(), active.is_free(slice(None))
        nearness = np.minimum(violations.priorities.max(axis=0), 0.0)
        nearness[is_free] = 1.0 + random.random(np.count_nonzero(is_free))
        size = min(_MOST_KEPT, int(_KEPT_PER_FREE_ROW * violations.n_free) + 32, len(nearness))
        is_settled = np.ones(len(nearness), bool)
        is_settled[np.argpartition(-nearness, size - 1)[:size]] = False
        active.shrink(is_settled)
        batch = min(seen, 1 + batch * _NEW_VIOLATORS // (1 + len(chosen) - n_kept))
    active.unshrink()

"""A first model in one pass over the rows, as in LASVM (Bordes, Ertekin, Weston and Bottou, 2005).

Starting from nothing, a solver would keep every row's score up to date through its wildest
rounds. Here rows arrive in random batches, and only a core near the margin stays in play.
"""

import numpy as np

from marginfit.runtime.threads import checkpoint
from marginfit.solvers.kernel.smo.active_rows import ActiveRows

_FIRST_BATCH, _NEW_VIOLATORS, _MOST_CHOSEN = 256, 640, 2048
_LARGEST_CORE, _CORE_PER_FREE_ROW = 768, 1.5
_REDUCTION = 0.1


def open_up(active: ActiveRows) -> None:
    """Take an empty set of active rows to a rough solution on all of them."""
    random = np.random.default_rng(0)
    order, seen, batch = random.permutation(len(active.problem.rows)), 0, _FIRST_BATCH
    while seen < len(order):
        checkpoint()
        core = len(active.duals)
        active.admit(order[seen : seen + batch])
        seen += batch
        survey = active.survey()
        is_chosen = np.maximum(survey.to_rise, survey.to_fall) > 0.0
        is_chosen[: max(core, _FIRST_BATCH)] = True
        chosen = is_chosen.nonzero()[0]
        if 0.0 < survey.violation < np.inf:
            active.improve(chosen[:_MOST_CHOSEN], survey.violation, _REDUCTION)
        # The core is some free rows at random and, if those are few, the nearest to being free.
        survey, is_free = active.survey(), active.is_free(slice(None))
        nearness = np.minimum(np.maximum(survey.to_rise, survey.to_fall), 0.0)
        nearness[is_free] = 1.0 + random.random(np.count_nonzero(is_free))
        size = min(_LARGEST_CORE, int(_CORE_PER_FREE_ROW * survey.n_free) + 32, len(nearness))
        settled = np.ones(len(nearness), bool)
        settled[np.argpartition(-nearness, size - 1)[:size]] = False
        active.set_aside(settled)
        batch = min(seen, 1 + batch * _NEW_VIOLATORS // (1 + len(chosen) - core))
    active.restore()

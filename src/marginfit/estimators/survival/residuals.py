"""Each row's part in the gradient of Cox's loss (Lin and Wei, 1989)."""

from collections.abc import Iterator

import numpy as np

from marginfit.estimators.survival.cox import SurvivalTask
from marginfit.runtime.arrays import Floats

_ROWS_AT_ONCE = 1024


def score_residuals(
    task: SurvivalTask, scores: Floats, duals: Floats
) -> Iterator[tuple[slice, Floats]]:
    """A row also moves the gradient through the mean of the rows at risk at each event time.

    Rows are in order of falling time. They are given a run at a time, from the last run.
    """
    loss, design = task.loss, task.design
    scores = scores if task.data.offset is None else scores + task.data.offset
    risks = loss.cost * np.exp(scores - scores.max())
    totals, count = risks.cumsum(), loss.last_rows[-1] + 1  # later rows were never at risk
    runs = [slice(k, min(k + _ROWS_AT_ONCE, count)) for k in range(0, count, _ROWS_AT_ONCE)]
    sums = [np.zeros(design.n_columns)]
    for run in runs:
        sums.append(sums[-1] + risks[run] @ design.dense_rows(run.start, run.stop))
    # At the first event time that the later runs hold: the mean at risk, and the hazards' sum.
    mean = hazard = sums[0]
    for run, before in zip(runs[::-1], sums[-2::-1], strict=True):
        X = design.dense_rows(run.start, run.stop)
        times = slice(*np.searchsorted(loss.last_rows, [run.start, run.stop]))
        last = loss.last_rows[times]
        at_risk = before + (risks[run, None] * X).cumsum(axis=0)[last - run.start]
        means = at_risk / totals[last, None]
        steps = np.vstack([means * (loss.deaths[times] / totals[last])[:, None], hazard])
        hazards = steps[::-1].cumsum(axis=0)[::-1]
        means = np.vstack([means, mean])
        latest = np.searchsorted(last, np.arange(run.start, run.stop))
        moved = risks[run, None] * hazards[latest] - loss.events[run, None] * means[latest]
        yield run, duals[run, None] * X + moved
        mean, hazard = means[0], hazards[0]

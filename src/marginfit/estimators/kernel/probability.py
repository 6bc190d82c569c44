"""Probabilities for a kernel SVM, from its decision values on held-out rows."""

from itertools import chain
from typing import Any

import numpy as np

from marginfit.estimators.calibration import N_FOLDS, fit_sigmoid
from marginfit.estimators.folds import deal_folds, find_originals, shuffled_ranks
from marginfit.estimators.kernel.inputs import count_rows
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.estimators.progress import warn_of_short_fits
from marginfit.problem.certificate import Certificate
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers.budget import Budget

# The folds' decision values feed only two numbers, so they need few digits.
_FOLD_TOL = 1e-3


def calibrate(
    task: KernelTask,
    parts: list[Part],
    solutions: list[KernelSolution],
    random_state: Any,
    max_iter: int,
) -> Floats:
    """For each part, the slope and offset that turn its decision values into log-odds.

    Rows count by their sample weights alone: class weights move the SVM, not the truth.
    """
    codes = np.full(count_rows(task.X), task.targets.max() + 1)  # for the rows of no weight
    codes[task.kept] = task.targets
    ranks = shuffled_ranks(find_originals(task.X, codes, has_classes=True)[task.kept], random_state)

    def calibrate_one(index: int) -> tuple[Any, list[Certificate]]:
        part, solution = parts[index], solutions[index]
        is_positive = np.isinf(part.loss.upper)
        if 1 < np.count_nonzero(is_positive) < len(is_positive) - 1:
            folds = deal_folds(is_positive, ranks[part.rows], N_FOLDS)
            decisions, certificates = _held_out(task, part, solution, folds, max_iter)
        else:  # a class of one row cannot be both trained on and held out
            decisions, certificates = task.scores(solution, part.rows, part.rows), []
        return fit_sigmoid(decisions, is_positive, task.sample_weights[part.rows]), certificates

    lines, certificates = zip(*task.for_each(parts, calibrate_one), strict=True)
    warn_of_short_fits("the calibration's", list(chain(*certificates)))
    return np.array(lines)


def _held_out(
    task: KernelTask, part: Part, solution: KernelSolution, folds: Indices, max_iter: int
) -> tuple[Floats, list[Certificate]]:
    decisions, certificates, whole = np.empty(len(folds)), [], task.start_from(solution, 1.0)
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        rows = part.rows[train]
        start = whole._replace(duals=whole.duals[train], scores=None)
        fitted = task.solve(Part(rows, part.loss.take(train)), _FOLD_TOL, Budget(max_iter), start)
        decisions[test] = task.scores(fitted, rows, part.rows[test])
        certificates.append(fitted.certificate)
    return decisions, certificates

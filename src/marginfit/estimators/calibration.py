"""From an SVM's held-out decision values to probabilities: Platt's sigmoid, or one divisor."""

from itertools import chain
from typing import Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit
from sklearn.utils import check_random_state

from marginfit.estimators.folds import deal_folds, find_originals
from marginfit.estimators.kernel.inputs import count_rows
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.estimators.linear.logistic import log_probabilities
from marginfit.estimators.progress import warn_of_short_fits
from marginfit.problem.certificate import Certificate
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.solve import WarmStart

N_FOLDS = 5
# The folds' decision values feed only two numbers, so they need few digits.
_FOLD_TOL = 1e-3
# Probabilities must rise with the decision value, even where it tells nothing.
_LEAST_SLOPE = 1e-6
_LEAST_SPREAD = 1e-9
_LOG_TEMPERATURES = (-12.0, 12.0)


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
        return _fit_sigmoid(decisions, is_positive, task.sample_weights[part.rows]), certificates

    lines, certificates = zip(*task.for_each(parts, calibrate_one), strict=True)
    warn_of_short_fits("the calibration's", list(chain(*certificates)))
    return np.array(lines)


def shuffled_ranks(originals: Indices, random_state: Any) -> Indices:
    """A random rank for each row, which its duplicates share."""
    _, first, places = np.unique(originals, return_index=True, return_inverse=True)
    random = check_random_state(0 if random_state is None else random_state)
    ranks: Indices = random.permutation(len(originals))[first[places]]
    return ranks


def _held_out(
    task: KernelTask, part: Part, solution: KernelSolution, folds: Indices, max_iter: int
) -> tuple[Floats, list[Certificate]]:
    decisions, certificates = np.empty(len(folds)), []
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        rows = part.rows[train]
        start = WarmStart(solution.duals[train], solution.intercepts, solution.coef, 1.0)
        fitted = task.solve(Part(rows, part.loss.take(train)), _FOLD_TOL, Budget(max_iter), start)
        decisions[test] = task.scores(fitted, rows, part.rows[test])
        certificates.append(fitted.certificate)
    return decisions, certificates


def _fit_sigmoid(decisions: Floats, is_positive: Mask, weights: Floats) -> tuple[float, float]:
    """Maximum likelihood, on Platt's targets, which stop short of 0 and 1."""
    # Weights under 1 are not counts of rows, and must not make the targets vague.
    counts = weights / min(weights.mean(), 1.0)
    positives, negatives = counts @ is_positive, counts @ ~is_positive
    targets = np.where(is_positive, (positives + 1.0) / (positives + 2.0), 1.0 / (negatives + 2.0))
    centre, spread = float(decisions.mean()), float(decisions.std())
    spread = spread if spread > _LEAST_SPREAD else 1.0
    standard, shares = (decisions - centre) / spread, weights / weights.sum()

    def loss(line: Floats) -> tuple[float, Floats]:
        log_odds = line[0] * standard + line[1]
        errors = shares * (expit(log_odds) - targets)
        value = shares @ (np.logaddexp(0.0, log_odds) - targets * log_odds)
        return float(value), np.array([errors @ standard, errors.sum()])

    start = [1.0, np.log((positives + 1.0) / (negatives + 1.0))]
    bounds, options = [(_LEAST_SLOPE, None), (None, None)], {"ftol": 1e-13, "gtol": 1e-9}
    slope, offset = minimize(loss, start, jac=True, bounds=bounds, options=options).x
    return float(slope / spread), float(offset - slope * centre / spread)


def fit_temperature(scores: Floats, codes: Indices, weights: Floats | None) -> float:
    """The divisor that makes held-out scores the likeliest log-odds.

    One divisor cannot change which class leads, so probabilities agree with predictions.
    """
    # As in Platt's method, labels are softened, or separable classes would give certainty.
    smoothing = 1.0 / (len(codes) + 2.0)
    spread = float(np.abs(scores).mean()) or 1.0

    def loss(log_temperature: float) -> float:
        logs = log_probabilities(scores / (spread * np.exp(log_temperature)))
        of_true_class = logs[np.arange(len(codes)), codes]
        likelihood = (1.0 - smoothing) * of_true_class + smoothing * logs.mean(axis=1)
        return -float(np.average(likelihood, weights=weights))

    return spread * float(np.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x))


def score_scale(scores: Floats) -> tuple[Floats, float]:
    """The mean of each column of a fit's scores on its own rows, and their common spread.

    Under a strong penalty these differ more between fits than the scores do between rows, so
    held-out scores are pooled in these units.
    """
    centre = np.atleast_1d(scores.mean(axis=0))
    return centre, max(float(np.sqrt(np.mean((scores - centre) ** 2))), _LEAST_SPREAD)


def fit_log_odds(scores: Floats, codes: Indices, weights: Floats) -> tuple[float, Floats]:
    """One slope, and a shift for each column, that make held-out scores the likeliest log-odds."""
    if scores.ndim == 1:
        slope, shift = _fit_sigmoid(scores, codes == 1, weights)
        return slope, np.array([shift])
    shares, n_classes = weights / weights.sum(), scores.shape[1]
    smoothing = 1.0 / (len(codes) + 2.0)
    targets = np.full(scores.shape, smoothing / n_classes)
    targets[np.arange(len(codes)), codes] += 1.0 - smoothing

    def loss(line: Floats) -> tuple[float, Floats]:
        logs = log_probabilities(line[0] * scores + line[1:])
        errors = np.exp(logs) - targets
        by_slope = shares @ (errors * scores).sum(axis=1)
        return -float(shares @ (targets * logs).sum(axis=1)), np.append(by_slope, shares @ errors)

    start = np.append(1.0, np.log(shares @ targets))
    bounds = [(_LEAST_SLOPE, None), *[(None, None)] * n_classes]
    line = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 100}).x
    return float(line[0]), line[1:]

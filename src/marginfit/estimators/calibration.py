"""From an SVM's held-out decision values to probabilities: Platt's sigmoid, or one divisor."""

from typing import Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit, log_softmax

from marginfit.estimators.parameters import check_flag
from marginfit.runtime.arrays import Floats, Indices, Mask

N_FOLDS = 5
# Probabilities must rise with the decision value, even where it tells nothing.
_LEAST_SLOPE = 1e-6
_LEAST_SPREAD = 1e-9
_LOG_TEMPERATURES = (-12.0, 12.0)


def is_asked_for(model: Any) -> bool:
    """scikit-learn's default, "deprecated", arrives with its get_params()."""
    is_unset = isinstance(model.probability, str) and model.probability == "deprecated"
    return not is_unset and check_flag("probability", model.probability)


def has_probabilities(model: Any) -> bool:
    if not is_asked_for(model):
        raise AttributeError(f"Probabilities need {type(model).__name__}(probability=True).")
    return True


def log_probabilities(scores: Floats) -> Floats:
    """From log-odds for two classes, or from one score per class."""
    if scores.ndim == 1:
        return np.column_stack([log_expit(-scores), log_expit(scores)])
    return np.asarray(log_softmax(scores, axis=1))


def fit_sigmoid(decisions: Floats, is_positive: Mask, weights: Floats) -> tuple[float, float]:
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
        slope, shift = fit_sigmoid(scores, codes == 1, weights)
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

"""The prior under which a penalised fit is the most probable model."""

import math
from typing import Any

import numpy as np

from marginfit.insight.diagnostics.shrinkage import Spectrum
from marginfit.insight.outputs import Output
from marginfit.problem.prior import Gaussian, Prior, prior_of


def noise_of(model: Any, output: Output, spectrum: Spectrum | None) -> float | None:
    """The σ of least squares: the model's own, or from the residuals and the freedom left."""
    if output.weights is None or output.weights.is_grouped or not output.is_least_squares:
        return None
    if hasattr(model, "noise_std_"):
        return float(model.noise_std_)
    used = float(np.count_nonzero(output.weights.coef) + output.weights.design.intercept)
    if spectrum is not None:
        used -= np.count_nonzero(output.weights.coef[spectrum.columns])
        used += spectrum.degrees_of_freedom
    squares = output.loss.value(output.scores) / _unit_cost(output)
    return math.sqrt(squares / max(output.row_weights.sum() - used, 1.0))


def implied_prior(output: Output, noise_std: float | None) -> Prior | None:
    """None if there is no penalty, or if a perfect fit leaves no noise to measure it against."""
    unit = _unit_cost(output) * (1.0 if noise_std is None else 2.0 * noise_std**2)
    if output.weights is None:
        return Gaussian(math.sqrt(unit))
    if unit == 0.0 or output.weights.is_grouped:
        return None
    penalty, width = output.weights.penalty, len(output.weights.coef)
    return prior_of(penalty.l1[:width] / unit, penalty.l2[:width] / unit)


def _unit_cost(output: Output) -> float:
    """The factor in the objective on the loss of a row of weight 1."""
    return float(output.loss.cost[0] / output.row_weights[0])

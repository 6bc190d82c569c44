"""Regression of shares of trials."""

from marginfit.estimators.families.binomial import Binomial
from marginfit.estimators.linear.deviance import DevianceModel


class BinomialRegressor(DevianceModel):
    """Regression of shares that minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``.

    Give each row's successes over its trials as ``y``, and its trials as ``sample_weight``.
    ``ℓ = y log(y/μ) + (1 - y) log((1 - y)/(1 - μ))`` is half the deviance at the predicted share
    ``μ = 1 / (1 + exp(-x·w - b - offset))``. It has the parameters and attributes of
    ``PoissonRegressor``.
    """

    _family = Binomial()
    _separation = "Unpenalised columns single out rows in which y is always 0, or always 1"

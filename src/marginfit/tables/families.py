"""The values of ``--model`` that stand for a family, and their estimators."""

from typing import Any

import marginfit
from marginfit.estimators.families.base import Family, family_of

# Each with the settings that only it takes, and their defaults.
FAMILIES: dict[Any, tuple[str, dict[str, Any]]] = {
    "poisson": ("PoissonRegressor", {}),
    "negative-binomial": ("NegativeBinomialRegressor", {}),
    "binomial": ("BinomialRegressor", {}),
    "gamma": ("GammaRegressor", {}),
    "tweedie": ("TweedieRegressor", {"power": 1.5}),
    "quantile": ("QuantileRegressor", {"quantile": 0.5, "p": 1.0}),
    "cox": ("CoxRegression", {"ties": "breslow"}),
    "one-class": ("OneClassSVM", {}),
}


def family_estimator(model: Any) -> tuple[Any, dict[str, Any]]:
    """With the settings that only it takes. A class may stand for a name that is not listed."""
    if isinstance(model, type):
        return model(), {}
    name, own = FAMILIES[model]
    return getattr(marginfit, name)(**own), own


def family_of_model(model: Any) -> Family | None:
    """None for the models of least squares, the SVMs and logistic regression."""
    if isinstance(model, type) or model in FAMILIES:
        return family_of(family_estimator(model)[0])
    return None

"""The words that settings take, in the shell and in Python. Nothing heavy may be imported here."""

from typing import Any

# The models that stand for a family, each with its estimator and the settings that only it takes.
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
CHOICES = {
    "model": ("svm", "logistic", "ridge", "lasso", "elasticnet", *FAMILIES),
    "terms": ("auto", "linear", "curves", "pairs"),
    "kernel": ("linear", "rbf", "poly", "laplacian"),
    "penalty": ("l2", "l1", "elasticnet", "none"),
    "ties": ("breslow", "efron"),
    "prior": ("gaussian", "laplace"),
    "date_order": ("dmy", "mdy"),
}

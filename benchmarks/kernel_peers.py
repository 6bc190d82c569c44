"""One adapter per library. Each gives the estimator for a case, and X as that library likes it."""

import importlib

import numpy as np
import scipy.sparse as sp

CACHE_MEGABYTES = 2000


def marginfit(model, parameters, X):
    return _estimator("marginfit", model, parameters), X


def scikit_learn(model, parameters, X):
    return _estimator("sklearn.svm", model, _at_p_1(parameters)), X


def intelex(model, parameters, X):
    """It is fastest on dense rows in float32."""
    X = (X.toarray() if sp.issparse(X) else X).astype(np.float32)
    return _estimator("sklearnex.svm", model, _at_p_1(parameters)), X


def _estimator(module, model, parameters):
    return getattr(importlib.import_module(module), model)(**parameters, cache_size=CACHE_MEGABYTES)


def _at_p_1(parameters):
    """No peer has another exponent, so they solve the easier problem."""
    return {name: value for name, value in parameters.items() if name != "p"}


ADAPTERS = {"marginfit": marginfit, "scikit-learn": scikit_learn, "intelex": intelex}

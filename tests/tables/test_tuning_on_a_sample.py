"""A strength that was tuned on a sample suits the fit on all rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import marginfit

N_ROWS, SAMPLE = 8000, 500


def rows(model):
    """Every weight is drawn from one Gaussian, so one prior is right for any number of rows."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 60))).add_prefix("x")
    scores = X.to_numpy() @ rng.normal(0, 0.07, 60)
    if model == "poisson":
        return X, rng.poisson(np.exp(scores))
    return X, rng.gamma(2, np.exp(scores) / 2) if model == "gamma" else rng.normal(scores)


@pytest.mark.parametrize("model", ["poisson", "gamma", "ridge", "elasticnet", "lasso"])
def test_weights_are_hardly_shrunk_once_rows_are_many(model):
    X, y = rows(model)
    options = {"l1_ratio": 0.1} if model == "elasticnet" else {}
    tuned = (
        marginfit.TableRegressor(model=model, tune_rows=SAMPLE, terms="linear", **options)
        .fit(X, y)
        .model_
    )
    free = clone(tuned.estimator).set_params(alpha=1e-9).fit(tuned.transform(X), y)
    assert np.linalg.norm(tuned.estimator.coef_) > 0.85 * np.linalg.norm(free.coef_)


def test_candidates_are_those_of_the_final_fit():
    """On the sample itself the larger would win. The prior's is 1 / (0.07² · rows), or 0.026."""
    model = marginfit.TableRegressor(model="poisson", alpha=[0.5, 0.025], tune_rows=SAMPLE)
    assert model.fit(*rows("poisson")).model_.estimator.alpha == 0.025

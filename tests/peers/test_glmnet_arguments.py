"""Each line for glmnet gives what glmnet itself gave."""

import json

import numpy as np
import pytest
from fixtures.exported import quietly
from numpy.testing import assert_allclose
from peers.glmnet import FITS, PATHS, SHOWN, STORED, variables
from peers.page import evaluate, tightened
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import marginfit as mf

ANSWERS = json.loads(STORED.read_text())


@pytest.mark.parametrize(("line", "python"), FITS, ids=[line for line, _ in FITS])
def test_a_fit(line, python):
    names = variables(line)
    estimator, _, arguments = python.partition(".fit")
    model = tightened(evaluate(estimator, **names), 1e-11)
    evaluate(f"model.fit{arguments}", model=model, **names)
    rates = {"offset": 0} if "offset" in line else {}
    predicted = getattr(model, "predict_proba", model.predict)(names["X"][:SHOWN], **rates)
    predicted = predicted[:, 1] if "binomial" in line else predicted
    assert_allclose(predicted.ravel(order="F"), ANSWERS[line], atol=1e-4)


@pytest.mark.parametrize(("line", "python"), PATHS, ids=[line for line, _ in PATHS])
def test_a_path(line, python):
    found = quietly(evaluate, python, **variables(line))
    assert_allclose(np.ravel(found)[:SHOWN], ANSWERS[line], rtol=1e-4)


def test_unequal_folds_count_equally_and_give_glmnets_error_when_weighed_by_size():
    """glmnet's ``cvm`` is the mean squared error of all held-out rows together."""
    X, y = (variables("")[name] for name in ("X", "y"))
    sizes, grid = [10, 40, 100], [0.3, 0.03]
    cv = PredefinedSplit(np.repeat([0, 1, 2], sizes))
    model = mf.LassoCV(alphas=grid, cv=cv, tol=1e-12).fit(X, y)
    predictions = (cross_val_predict(mf.Lasso(alpha, tol=1e-12), X, y, cv=cv) for alpha in grid)
    pooled = [np.mean((each - y) ** 2) for each in predictions]
    assert_allclose(np.average(model.mse_path_, axis=1, weights=sizes), pooled, rtol=1e-5)
    assert_allclose(-model.validation_curve_.mean, model.mse_path_.mean(axis=1))

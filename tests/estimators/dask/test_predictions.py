import dask.array as da
import numpy as np
import pandas as pd
import pytest
from fixtures.blocks import NAMES, QUANTITY, THREE, TWO, WEIGHTS, X, dense, frame, named, sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import marginfit as mf

MODELS = [
    (mf.LogisticRegression(), THREE),
    (mf.LinearSVC(), TWO),
    (mf.MAPClassifier(), TWO),
    (mf.MAPRegressor(), QUANTITY),
    (mf.Ridge(), np.column_stack([QUANTITY, np.full(600, 0.5)])),
]


@pytest.mark.parametrize("form", [dense, sparse, frame], ids=named)
@pytest.mark.parametrize(("model", "y"), MODELS, ids=named)
def test_predictions_are_lazy_and_those_in_memory(model, y, form):
    whole = pd.DataFrame(X, columns=NAMES) if form is frame else X
    model = clone(model).fit(whole, y)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if method := getattr(model, name, None):
            lazy, exact = method(form()), method(whole)
            assert isinstance(lazy, da.Array)
            if exact.dtype.kind == "f":
                assert_allclose(lazy.compute(), exact, atol=1e-9)
            else:
                assert_array_equal(lazy.compute(), exact)
    for weights in (None, WEIGHTS):
        assert model.score(form(), y, weights) == pytest.approx(model.score(whole, y, weights))


def test_deviations_are_lazy_too():
    regressor, classifier = mf.MAPRegressor().fit(X, QUANTITY), mf.MAPClassifier().fit(X, THREE)
    for method in (regressor.predict, classifier.decision_function):
        lazy = method(dense(), return_std=True)
        assert_allclose(da.compute(*lazy), method(X, return_std=True), atol=1e-9)


def test_a_model_tuned_on_a_sample_predicts_on_blocks():
    model = mf.RidgeCV().fit(X[::3], QUANTITY[::3])
    assert_allclose(model.predict(dense()).compute(), model.predict(X), atol=1e-9)

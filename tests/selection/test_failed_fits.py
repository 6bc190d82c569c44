"""What a fit that fails, or stops short, leaves behind and tells."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import marginfit as mf

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (mf.LinearSVC(), {"C": -1.0}),
        (mf.SVC(), {"C": -1.0}),
        (mf.MAPClassifier(), {"scale_factor": 2.0, "tol": -1.0}),
        (mf.LassoCV(alphas=3, cv=2), {"cv": 1000}),
        (mf.RidgeCV(store_cv_results=True), {"scoring": "unknown"}),
        (mf.LogisticRegressionCV(Cs=2, cv=2), {"cv": 1000}),
        (mf.PathCV(mf.Ridge(), grid=2, cv=2), {"cv": 1000}),
        (mf.StabilitySelection(mf.Lasso(), n_subsamples=2), {"estimator": mf.Ridge()}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_failed_fit_leaves_the_model_as_it_was(model, fault, make_data):
    X, y = make_data("classes")
    other = pd.DataFrame(X[:, :2], columns=["a", "b"]), y + 5
    for start in (clone(model), clone(model).fit(X, y)):
        before = dict(vars(start.set_params(**fault)))
        with pytest.raises(ValueError, match=r"-1\.0|1000|unknown|no L1 penalty"):
            start.fit(*other)
        assert vars(start).keys() == before.keys()
        assert all(vars(start)[name] is value for name, value in before.items())


def test_an_interrupted_refit_leaves_the_model_as_it_was(make_data, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    X, y = make_data("binary")
    model = mf.LinearSVC().fit(X, y)
    expected = model.predict(X)
    monkeypatch.setattr("marginfit.solvers.budget.checkpoint", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*make_data("classes"))
    assert np.array_equal(model.predict(X), expected)


@pytest.mark.parametrize("model", [mf.Lasso(0.01, max_iter=0), mf.MAPRegressor(max_iter=0)])
def test_a_warning_points_at_the_users_line(model, make_data):
    X, y = make_data("number")
    with pytest.warns(ConvergenceWarning) as alone:
        clone(model).fit(X, y)
    with pytest.warns(ConvergenceWarning) as on_a_path:
        mf.fit_path(model, X, y, grid=[0.01])
    assert {each.filename for each in [*alone, *on_a_path]} == {__file__}


def test_a_fold_with_no_weight_is_named(make_data):
    weights = 1.0 * (np.arange(60) >= 12)
    with pytest.raises(ValueError, match=r"In fold 0.*Drop the rows of weight zero"):
        mf.LassoCV(alphas=3).fit(*make_data("number"), weights)

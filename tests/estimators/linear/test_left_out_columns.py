"""An infinite penalty_factor gives the model of the other columns."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

import marginfit as mf

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 6)) + 3.0
LINE = (X - 3.0) @ [2.0, 1.0, -1.0, 0.0, 1.0, 0.5] + rng.normal(size=90)
FACTOR = np.array([np.inf, 1.0, 2.0, np.inf, 0.0, 1.0])
KEPT = np.isfinite(FACTOR)
CLASSES, COUNTS = np.digitize(LINE, [-1, 1]), np.round(np.exp(LINE / 3))


def both(model, y, X_given=X):
    whole = clone(model).set_params(tol=1e-12, penalty_factor=FACTOR)
    part = clone(whole).set_params(penalty_factor=FACTOR[KEPT])
    if model.feature_groups is not None:
        part.feature_groups = np.array(model.feature_groups)[KEPT]
    return whole.fit(X_given, y), part.fit(X[:, KEPT], y)


def assert_same(whole, part):
    assert not whole.coef_[..., ~KEPT].any()
    assert_allclose(whole.coef_[..., KEPT], part.coef_, atol=1e-4)
    assert_allclose(whole.intercept_, part.intercept_, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mf.Lasso(0.1), LINE),
        (mf.Lasso(0.1, feature_groups=[0, 1, 2, 0, 3, 1]), LINE),
        (mf.Lasso(0.1, lower_bounds=-0.2, upper_bounds=0.7), LINE),
        (mf.Ridge(alpha=0), LINE),
        (mf.MultiTaskLasso(0.1), np.c_[LINE, COUNTS]),
        (mf.LinearSVC(p=1.5), CLASSES),
        (mf.LogisticRegression(C=np.inf), CLASSES),
        (mf.NegativeBinomialRegressor(alpha=0.1), COUNTS),
        (mf.CoxRegression(0.0), np.c_[np.exp(LINE), X[:, 3] > 2]),
        (mf.RidgeCV(), LINE),
    ],
)
def test_a_fit(model, y):
    assert_same(*both(model, y))


@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_matrix, lambda X: da.from_array(X, 40)])
def test_any_storage(store):
    given = store(X.copy())
    assert_same(*both(mf.Lasso(0.1), LINE, given))
    assert_allclose(given @ np.ones(6), X.sum(axis=1))


@pytest.mark.parametrize("n_rows", [6, 90])
def test_a_path(n_rows):
    rows, y = X[:n_rows], LINE[:n_rows]
    whole = mf.fit_path(mf.Lasso(penalty_factor=FACTOR, tol=1e-12), rows, y)
    part = mf.fit_path(mf.Lasso(penalty_factor=FACTOR[KEPT], tol=1e-12), rows[:, KEPT], y)
    assert_allclose(whole.grid, part.grid)
    assert_same(whole.estimator(9), part.estimator(9))


def test_a_posterior():
    whole, part = both(mf.MAPRegressor(noise_std=3.0), LINE)
    assert whole.log_evidence_ == pytest.approx(part.log_evidence_)
    assert_allclose(whole.predict(X, return_std=True), part.predict(X[:, KEPT], return_std=True))


def test_stability_selection_does_not_count_it():
    whole = mf.StabilitySelection(mf.Lasso(penalty_factor=FACTOR), n_subsamples=4).fit(X, LINE)
    part = clone(whole).set_params(estimator__penalty_factor=FACTOR[KEPT]).fit(X[:, KEPT], LINE)
    assert not whole.get_support()[~KEPT].any()
    assert whole.false_picks_bound_ == part.false_picks_bound_


def test_explained_and_saved(tmp_path):
    whole, part = both(mf.ElasticNet(0.1), LINE)
    ours, right = mf.explain(whole, X, LINE), mf.explain(part, X[:, KEPT], LINE)
    assert_allclose(ours.coefficients[KEPT], right.coefficients, atol=1e-4)
    assert (ours.thresholds["threshold"][~KEPT] == np.inf).all()
    assert "leaves out" in ours.to_html()
    mf.save(whole, tmp_path / "m.mfit")
    assert np.array_equal(mf.load(tmp_path / "m.mfit").penalty_factor, FACTOR)


def test_with_every_column_left_out_the_model_is_the_mean():
    model = mf.Lasso(penalty_factor=[np.inf] * 6).fit(X, LINE)
    assert_allclose(model.predict(X), LINE.mean())


def test_contradictions_are_refused():
    with pytest.raises(ValueError, match="leaves out column 0, but its bounds"):
        mf.Lasso(penalty_factor=FACTOR, lower_bounds=0.1).fit(X, LINE)
    with pytest.raises(ValueError, match="differs within the group"):
        mf.Lasso(penalty_factor=FACTOR, feature_groups=[0, 0, 1, 2, 3, 4]).fit(X, LINE)
    with pytest.raises(ValueError, match=r"NaN \(see column 0"):
        mf.Lasso(penalty_factor=FACTOR).fit(np.where(KEPT, X, np.nan), LINE)


@pytest.mark.parametrize("name", ["penalty_factor", "feature_groups", "upper_bounds"])
def test_a_series_that_names_the_columns_in_another_order_is_refused(name):
    frame, values = pd.DataFrame(X, columns=list("abcdef")), pd.Series(range(6), list("bacdef"))
    lasso = mf.Lasso(**{name: values})
    for model in (lasso, mf.LassoCV(**{name: values}), mf.StabilitySelection(lasso)):
        with pytest.raises(ValueError, match=rf"{name}\.reindex"):
            model.fit(frame, LINE)
    assert mf.Lasso(**{name: values.reindex(frame.columns)}).fit(frame, LINE).certificate_.converged

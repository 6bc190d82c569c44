"""Cox's model against statsmodels, a conic solver and sums over every pair of rows."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.conic import assert_certified, minimum
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.duration.hazard_regression import PHReg

import marginfit as mf
from marginfit import CoxRegression
from marginfit.problem.block import Block


def cohort(n_rows=80, n_columns=4, seed=0):
    """Times are rounded up, so that events tie with each other and with censored rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    ends, visits = rng.exponential([np.exp(X[:, 1] / 2 - X[:, 0]), np.full(n_rows, 3.0)])
    return X, np.column_stack([np.ceil(10 * np.minimum(ends, visits)), ends < visits])


def breslow(y, z, weights, log_sum_exp=logsumexp):
    total = -(weights * y[:, 1]) @ z
    for time in np.unique(y[y[:, 1] == 1, 0]):
        deaths, at_risk = (weights * y[:, 1]) @ (y[:, 0] == time), y[:, 0] >= time
        total += deaths * log_sum_exp(z[at_risk] + np.log(weights[at_risk] / deaths))
    return total / weights.sum()


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csr_array])
def test_weights_and_curves_are_statsmodels(storage):
    X, y = cohort()
    X, offset = X + 1.0, np.cos(np.arange(80.0)) + 2.0
    theirs = PHReg(y[:, 0], X, y[:, 1], offset=offset, ties="breslow").fit()
    ours = CoxRegression(0.0, tol=1e-12).fit(storage(X), y, offset=offset)
    assert_allclose(ours.coef_, theirs.params, rtol=1e-6)
    times, before, _ = theirs.baseline_cumulative_hazard[0]  # its values exclude their own time
    assert_array_equal(ours.event_times_, times)
    assert_allclose(ours.baseline_hazard_.cumsum()[:-1], before[1:], rtol=1e-6)
    expected = np.exp(-np.outer(np.exp(X @ theirs.params + offset), before))
    assert_allclose(ours.predict_survival(X, times - 0.5, offset=offset), expected, atol=1e-6)
    assert_allclose(ours.predict_survival(X, offset=offset)[:, :-1], expected[:, 1:], atol=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (16, 30)])
@pytest.mark.parametrize("kind", ["l2", "l1", "groups", "bounds"])
def test_the_certificate_encloses_the_optimum(kind, shape):
    (X, y), (n_rows, width) = cohort(*shape), shape
    weights, offset, ratio = 0.5 + np.arange(n_rows) % 3, np.sin(np.arange(n_rows)), 0.7
    ratio, groups = {"l2": 0.0, "l1": 1.0}.get(kind, ratio), np.arange(width) // 2
    params = {"groups": {"feature_groups": groups}, "bounds": {"lower_bounds": 0.05}}.get(kind, {})

    def objective(w):
        size = cp.norm1(w)
        if kind == "groups":
            size = 2**0.5 * sum(cp.norm(w[groups == label]) for label in set(groups))
        penalty = ratio * size + (1 - ratio) * cp.sum_squares(w) / 2
        return breslow(y, X @ w + offset, weights, cp.log_sum_exp) + 0.05 * penalty

    w = cp.Variable(width)
    best = minimum(objective(w), [w >= 0.05] * (kind == "bounds"))
    for given in (X, sp.csc_array(X)):
        model = CoxRegression(0.05, l1_ratio=ratio, **params).fit(given, y, weights, offset=offset)
        assert_certified(model.certificate_, objective(cp.Constant(model.coef_)).value, best, 1e-6)


def test_a_weight_is_so_many_copies():
    (X, y), counts = cohort(), np.arange(80) % 3
    weighted = CoxRegression(0.01, tol=1e-12).fit(X, y, counts)
    copies = X.repeat(counts, axis=0), y.repeat(counts, axis=0)
    repeated = CoxRegression(0.01, tol=1e-12).fit(*copies)
    assert_allclose(weighted.predict_survival(X), repeated.predict_survival(X), atol=1e-7)
    assert weighted.score(X, y, counts) == pytest.approx(repeated.score(*copies))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_raw_units_change_no_curve(storage):
    X, y = cohort()
    raw = storage(X * [1.0, 1e-4, 1e5, 1.0] + [2000.0, 1.0, 1.7e9, 0.0])
    curves = [CoxRegression(0.0, tol=1e-10).fit(Z, y).predict_survival(Z) for Z in (X, raw)]
    assert_allclose(*curves, atol=1e-6)


def test_a_weak_penalty_on_wide_data_is_certified_near_a_loss_of_zero():
    X, y = cohort(12, 40)
    y[:, 0] += np.arange(12) / 20
    certificate = CoxRegression(1e-14).fit(X, y).certificate_
    assert certificate.converged
    assert certificate.primal < 1e-9


def test_concordance_counts_every_pair():
    X, y = cohort()
    X, weights = X.round(), 1.0 + np.arange(80) % 4
    model = CoxRegression(0.1, l1_ratio=1.0).fit(X, y)
    (times, events), z = y.T, model.predict(X)
    outlasts = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    pairs = outlasts * np.outer(weights * events, weights)
    expected = (pairs * (np.sign(z[:, None] - z) + 1) / 2).sum() / pairs.sum()
    assert model.score(X, y, weights) == pytest.approx(expected, rel=1e-13)


def test_every_form_of_the_target_gives_one_model():
    X, y = cohort()
    record = np.rec.fromarrays([y[:, 1] == 1, y[:, 0]], names=["died", "days"])
    frame = pd.DataFrame({"days": y[:, 0].astype(int), "died": y[:, 1] == 1})
    for form in (record, frame, frame.to_records(index=False), y.tolist()):
        assert_array_equal(CoxRegression().fit(X, form).coef_, CoxRegression().fit(X, y).coef_)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[1, 0], [2, 0], [3, 0]], "no events"),
        ([[1, 1], [-2, 0], [3, 1]], "time in row 1 of y is -2"),
        ([[1, 1], [2, 0], [np.nan, 1]], "time in row 2 of y is nan"),
        ([[1, 1], [2, 2], [3, 1]], "event in row 1 of y is 2.0, not 0 or 1. Use 1 or True"),
        ([[1, 5], [0, 7], [1, 9]], "swapped"),
        ([[1, 0], [2, 0], [3, 1]], "No row of y outlasts an event"),
        ([[1, "dead"], [2, "alive"], [3, "dead"]], "not numeric"),
        ([1, 2, 3], "two columns, the time and then the event"),
        ([[1, 1], [2, 0]], "y has 2 rows, but X has 3"),
    ],
)
def test_a_bad_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        CoxRegression().fit(np.eye(3), y)


def test_dask_is_refused():
    X, y = cohort()
    with pytest.raises(TypeError, match=r"Call \.compute\(\)"):
        CoxRegression().fit(da.from_array(X), y)


@pytest.mark.parametrize("tol", [1e-2, 1e-9])
def test_a_level_with_no_events_has_no_minimum(tol):
    X, y = cohort()
    X[:, 2] = (y[:, 1] == 0) & (np.arange(80) % 2 == 0)
    with pytest.warns(ConvergenceWarning, match=r"no minimum.*\(see column 2\)"):
        CoxRegression(0.0, tol=tol).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="no minimum"):
        mf.fit_path(CoxRegression(l1_ratio=1.0, penalty_factor=[1, 1, 0, 1]), X, y, grid=3)
    assert CoxRegression(0.0, lower_bounds=-40.0, tol=tol).fit(X, y).certificate_.converged


@pytest.mark.parametrize("ties", [0.0, 1.0])
def test_a_perfect_order_is_not_certified(ties):
    X, y = cohort(30)
    y[:, 0] += (1.0 - ties) * np.arange(30) / 100 + (1.0 - y[:, 1]) / 2
    X[:, 0] = X[:, 1] - y[:, 0]
    with pytest.warns(ConvergenceWarning, match="no minimum"):
        assert not CoxRegression(0.0).fit(X, y).certificate_.converged


def test_a_search_takes_records_and_scores_new_rows_by_their_own_partial_likelihood():
    (X, y), offset = cohort(), np.sin(np.arange(80))
    record = np.rec.fromarrays([y[:, 1] == 1, y[:, 0]])
    search = mf.PathCV(CoxRegression(), grid=[0.02], cv=3).fit(X, record, offset=offset)
    expected = -breslow(y, X @ search.coef_ + offset, np.ones(80))
    assert search.score(X, record, offset=offset) == pytest.approx(expected)


def test_a_path_and_stability_selection_find_the_columns_that_matter():
    X, y = cohort(200, 10)
    path = mf.fit_path(make_pipeline(StandardScaler(), CoxRegression(l1_ratio=1.0)), X, y, grid=9)
    assert all(certificate.converged for certificate in path.certificates)
    assert not path.coef[0].any()
    assert_array_equal(np.flatnonzero(path.coef[1]), [0, 1])
    selector = mf.StabilitySelection(CoxRegression(l1_ratio=1.0), n_picks=2, n_subsamples=6)
    assert_array_equal(selector.fit(X, y).get_support(indices=True), [0, 1])


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_explain_uses_the_whole_hessian(storage):
    X, y = cohort()
    X += 1.0
    model = CoxRegression(0.02, l1_ratio=0.1, tol=1e-10).fit(storage(X), y)
    report = mf.explain(model, storage(X), y)
    hessian = -PHReg(y[:, 0], X, y[:, 1]).hessian(model.coef_) / 80
    assert_allclose(report.coefficients["hazard_ratio"], np.exp(model.coef_))
    assert_allclose(report.coefficients["effect"], model.coef_ * X.std(axis=0))
    assert_allclose(report.shrinkage["eigenvalue"], np.linalg.eigvalsh(hessian)[::-1])
    assert_allclose(report.thresholds["threshold"], 0.002 / hessian.diagonal())


class CoxOnOneColumn(CoxRegression):
    """scikit-learn's checks give one column, which stands here for times that all end in events."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._paired(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self._paired(y))

    @staticmethod
    def _paired(y):
        return y if y is None else np.column_stack([np.asarray(y), np.ones(len(np.asarray(y)))])


@parametrize_with_checks([CoxOnOneColumn(tol=1e-13), CoxOnOneColumn(tol=1e-13, ties="efron")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_many_levels_with_no_events_are_certified_in_few_hessians(monkeypatch):
    rng = np.random.default_rng(0)
    (X, y), levels = cohort(300, 2), rng.integers(100, size=300)
    hessians, hessian = [], Block.hessian
    monkeypatch.setattr(Block, "hessian", lambda *a, **k: hessians.append(1) or hessian(*a, **k))
    y[levels < 30, 1], y[0] = 0, (1000, 1)
    with pytest.warns(ConvergenceWarning, match="no minimum"):
        model = CoxRegression(0.0).fit(np.column_stack([X, np.eye(100)[levels]]), y)
    assert model.certificate_.converged
    assert len(hessians) < 40


def test_a_wide_path_may_start_with_no_column_in_use():
    X, y = cohort(30, 900)
    path = mf.fit_path(CoxRegression(l1_ratio=1.0), X, y, grid=[9.0, 8.0, 0.3])
    assert all(certificate.converged for certificate in path.certificates)
    assert_allclose(*(path.estimator(k).predict_survival(X) for k in (0, 1)))

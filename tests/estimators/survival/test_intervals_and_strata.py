"""Late entry, strata and Efron's ties, against statsmodels, a conic solver and sums over pairs."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.conic import assert_certified, minimum
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.hazard_regression import PHReg

import marginfit as mf
from marginfit import CoxRegression

RULES = pytest.mark.parametrize("ties", ["breslow", "efron"])


def visits(n_rows=120, n_columns=3, seed=0):
    """Starts and stops are whole numbers, so that they tie with each other."""
    rng = np.random.default_rng(seed)
    X, start = rng.normal(size=(n_rows, n_columns)), rng.integers(0, 8, n_rows)
    ends, losses = rng.exponential([np.exp(X[:, 1] / 2 - X[:, 0]), np.full(n_rows, 2.0)])
    y = np.column_stack([start, start + np.ceil(6 * np.minimum(ends, losses)), ends < losses])
    return X, y, rng.choice(["north", "east", "west"], n_rows)


def reference(X, y, site, ties, **options):
    """statsmodels has a row at risk at its very entry."""
    return PHReg(y[:, 1], X, y[:, 2], entry=y[:, 0] + 0.5, strata=site, ties=ties, **options)


def loss_of(y, site, z, ties, log_sum_exp=logsumexp):
    total = -(y[:, 2] @ z)
    for label, time in set(zip(site[y[:, 2] == 1], y[y[:, 2] == 1, 1], strict=True)):
        rows = (site == label) & (y[:, 0] < time) & (time <= y[:, 1])
        tied = ((y[:, 1] == time) & (y[:, 2] == 1))[rows]
        for gone in np.arange(tied.sum()) * (ties == "efron"):
            total += log_sum_exp(
                z[rows] + np.log((1 - tied * gone / tied.sum()) / (tied.sum() - gone))
            )
    return total


@RULES
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("late", [False, True])
def test_weights_and_errors_are_statsmodels(late, storage, ties):
    (X, y, site), offset = visits(), np.cos(np.arange(120.0))
    y[:, 0] *= late
    theirs, given = reference(X, y, site, ties, offset=offset).fit(), (storage(X), y[:, 1 - late :])
    ours = CoxRegression(0.0, ties=ties, tol=1e-13).fit(*given, offset=offset, strata=site)
    assert ours.certificate_.converged
    assert_allclose(ours.coef_, theirs.params, rtol=1e-6)
    errors = mf.standard_errors(ours, *given, offset=offset, strata=site)["standard_error"]
    assert_allclose(errors, theirs.bse, rtol=1e-6)


@RULES
@pytest.mark.parametrize("late", [False, True])
def test_clustered_errors_sum_how_each_subjects_weight_moves_the_fit(late, ties):
    """The infinitesimal jackknife. Weights that are not whole leave Efron's count as it is."""
    (X, y, site), subject = visits(48), np.arange(48) % 12
    model, y = CoxRegression(0.0, ties=ties, tol=1e-15), y[:, 1 - late :]
    weights = np.where(np.arange(48) == 5, 0.0, 0.7)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = [
            model.fit(X, y, weights * (1 + step * (subject == k)), strata=site).coef_
            for k in range(12)
            for step in (-1e-3, 1e-3)
        ]
        model.fit(X, y, weights, strata=site)
    moves = (np.array(fits[1::2]) - fits[::2]) / 2e-3
    found = mf.standard_errors(model, X, y, weights, strata=site, groups=subject)
    rtol = 1e-4 if ties == "breslow" else 0.02  # a weight also moves the mean of Efron's terms
    assert_allclose(found["standard_error"], np.linalg.norm(moves, axis=0), rtol=rtol)


@RULES
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_the_certificates_of_a_path_enclose_the_optimum(ties, l1_ratio):
    X, y, site = visits(30, 8)
    model, grid = CoxRegression(l1_ratio=l1_ratio, ties=ties), [0.1, 0.01]
    path, w = mf.fit_path(model, X, y, grid=grid, strata=site), cp.Variable(8)
    for alpha, coef, certificate in zip(grid, path.coef, path.certificates, strict=True):
        goal = loss_of(y, site, X @ w, ties, cp.log_sum_exp) / 30
        goal += alpha * (cp.norm1(w) if l1_ratio else cp.sum_squares(w) / 2)
        best, w.value = minimum(goal), coef
        assert_certified(certificate, goal.value, best, 1e-6)


@RULES
def test_each_stratum_has_breslows_curve(ties):
    X, y, site = visits()
    y[site == "west", 2], times = 0, np.arange(0.0, 30.0, 1.5)
    model = CoxRegression(0.01, ties=ties).fit(X + 5, y, strata=site)
    risks, found = np.exp(model.predict(X + 5)), model.predict_survival(X + 5, times, strata=site)
    at_risk = (site[:, None] == site) & (y[:, 0] < y[:, 1:2]) & (y[:, 1:2] <= y[:, 1])
    hazards = (site[:, None] == site) * y[:, 2] / (at_risk @ risks)
    assert_allclose(found, np.exp(-risks[:, None] * (hazards @ (y[:, 1:2] <= times))))
    assert_array_equal(model.predict_survival(X[:2], times, strata="west"), 1.0)


@RULES
def test_cutting_rows_in_two_or_copying_them_is_the_same_model(ties):
    (X, y, site), counts = visits(), np.arange(120) % 3
    whole = CoxRegression(0.0, ties=ties, tol=1e-13).fit(X, y, counts, strata=site)
    X2, y2, site2 = (each.repeat(counts, axis=0) for each in (X, y, site))
    early, late = y2 * [1, 1, 0], y2.copy()
    early[:, 1] = late[:, 0] = y2[:, :2].mean(axis=1)
    cut = np.vstack([X2, X2]), np.vstack([early, late])
    parts = CoxRegression(0.0, ties=ties, tol=1e-13).fit(*cut, strata=np.tile(site2, 2))
    curves = [model.predict_survival(X, strata=site) for model in (whole, parts)]
    assert_allclose(*curves, atol=1e-6)
    assert whole.score(X, y, counts, strata=site) == pytest.approx(
        whole.score(*cut, strata=np.tile(site2, 2))
    )


def test_weights_that_are_not_whole_do_not_change_efrons_count():
    X, y, _ = visits()
    plain, light = (
        CoxRegression(0.01, ties="efron", tol=1e-13).fit(X, y, np.full(120, weight)).coef_
        for weight in (1.0, 0.01)
    )
    assert_allclose(plain, light, rtol=1e-6)
    with pytest.raises(ValueError, match="divide them by their sum"):
        CoxRegression(ties="efron").fit(X, y, np.full(120, 1e9))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_what_a_stratums_rows_share_changes_nothing(storage):
    X, y, site = visits()
    X, level = np.round(X * 1024) / 1024, np.unique(site, return_inverse=True)[1]
    moved = storage(np.column_stack([X + np.outer(level, [2.0**34, 0, 0]), level]))
    plain, far = (CoxRegression(0.0, tol=1e-12).fit(Z, y, strata=site) for Z in (X, moved))
    assert far.certificate_.converged
    assert_allclose(far.coef_, [*plain.coef_, 0.0], rtol=1e-5)
    curves = plain.predict_survival(X, strata=site), far.predict_survival(moved, strata=site)
    assert_allclose(*curves, atol=1e-4)


def test_concordance_counts_the_pairs_that_share_a_risk_set():
    X, y, site = visits()
    X, weights, (start, stop, event) = X.round(), 1.0 + np.arange(120) % 4, y.T
    model = CoxRegression(0.1).fit(X, y, strata=site)
    z, time = model.predict(X), stop[:, None]
    rivals = (
        (site[:, None] == site) & (start < time) & ((stop > time) | (stop == time) & (event == 0))
    )
    pairs = rivals * np.outer(weights * event, weights)
    expected = (pairs * (np.sign(z[:, None] - z) + 1) / 2).sum() / pairs.sum()
    assert model.score(X, y, weights, strata=site) == pytest.approx(expected, rel=1e-13)


@RULES
def test_a_search_takes_strata_with_the_folds(ties):
    (X, y, site), folds = visits(), KFold(3)
    site[7] = "lone"  # which one fold's fit never sees
    model = make_pipeline(StandardScaler(), CoxRegression(0.05, ties=ties, tol=1e-12))
    search = mf.PathCV(model, grid=[0.05], cv=folds).fit(X, y, strata=pd.Series(site))
    by_pairs = mf.PathCV(model, grid=[0.05], cv=folds, scoring=lambda fit, X, y: fit.score(X, y))
    by_pairs.fit(X, y, strata=list(site))
    for k, (train, test) in enumerate(folds.split(X)):
        z = model.fit(X[train], y[train], coxregression__strata=site[train]).predict(X)
        gain = loss_of(y[train], site[train], z[train], ties) - loss_of(y, site, z, ties)
        assert search.cv_results_[f"split{k}_test_score"][0] == pytest.approx(gain / 40, rel=1e-5)
        pairs = model[-1].score(model[0].transform(X[test]), y[test], strata=site[test])
        assert by_pairs.cv_results_[f"split{k}_test_score"][0] == pytest.approx(pairs)
    z = model.fit(X, y, coxregression__strata=site).predict(X)
    assert search.score(X, y, strata=site) == pytest.approx(-loss_of(y, site, z, ties) / 120)
    curves = model.predict(X, survival_at=[3, 9], strata=site)
    assert_allclose(search.predict_survival(X, [3, 9], strata=site), curves, atol=1e-6)


def test_strata_reach_the_model_by_metadata_routing_and_in_stability_selection():
    X, y, site = visits(200, 6)
    with config_context(enable_metadata_routing=True):
        model = CoxRegression(0.1).set_fit_request(strata=True).set_score_request(strata=True)
        assert cross_val_score(model, X, y, params={"strata": site}, cv=2).min() > 0.6
        search = make_pipeline(StandardScaler(), mf.PathCV(model, grid=[0.1], cv=2))
        assert len(search.fit(X, y, strata=site)[-1].best_estimator_.strata_) == 3
    north = site == "north"
    X[:, 5], y[north, :2] = north, y[north, :2] / 20
    selector = mf.StabilitySelection(CoxRegression(l1_ratio=1.0), n_picks=2, n_subsamples=4)
    assert selector.fit(X, y[:, 1:]).frequencies_[5] > 0.5
    assert selector.fit(X, y[:, 1:], strata=site).frequencies_[5] == 0.0


def test_a_stratified_model_is_saved_whole_and_a_refit_forgets_its_strata(tmp_path):
    X, y, site = visits()
    model = CoxRegression(0.1, ties="efron").fit(X, y, strata=pd.Categorical(site))
    mf.save(model, tmp_path / "m.mfit")
    for copy in (mf.load(tmp_path / "m.mfit"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(*(each.predict_survival(X, strata=site) for each in (copy, model)))
    assert model.fit(X, y).predict_survival(X, [1]).shape == (120, 1)


def test_rules_for_ties_are_not_tuned_and_a_report_takes_only_the_strata_of_the_fit():
    X, y, site = visits()
    with pytest.raises(ValueError, match="rules for ties cannot be compared"):
        mf.PathCV(CoxRegression(), {"ties": ["breslow", "efron"]}).fit(X, y)
    with pytest.raises(TypeError, match="fitted without strata"):
        mf.explain(CoxRegression().fit(X, y), X, y, strata=site)


def test_bad_intervals_and_strata_are_refused():
    X, y, site = visits()
    model = CoxRegression().fit(X, y, site != "west", strata=site)
    with pytest.raises(ValueError, match="Row 1 is in the stratum 'west', which the fit never saw"):
        model.predict_survival(X[:2], strata=["east", "west"])
    for call in (lambda: model.predict_survival(X), lambda: model.score(X, y)):
        with pytest.raises(ValueError, match="fitted with strata"):
            call()
    for fit in (model.fit, mf.PathCV(model).fit):
        with pytest.raises(ValueError, match="strata is missing in row 119"):
            fit(X, y, strata=[*site[1:], None])
        with pytest.raises(ValueError, match=r"strata has shape \(119,\)"):
            fit(X, y, strata=site[1:])
        with pytest.raises(ValueError, match=r"Row 119 of y has the start 4\.0 and the stop 4\.0"):
            fit(X, np.vstack([y[1:], [4, 4, 1]]))
    with pytest.raises(ValueError, match="No row of y outlasts an event"):
        model.fit(X, y, strata=np.arange(120))
    with pytest.raises(ValueError, match="ties='exact' is unknown"):
        CoxRegression(ties="exact").fit(X, y)
    with pytest.raises(TypeError, match="'strata', which nothing in it takes"):
        mf.fit_path(mf.Lasso(), X, y[:, 1], strata=site)


@RULES
def test_only_rows_that_meet_decide_whether_there_is_a_minimum(ties):
    """Events rise with the column. Each is the highest of its own risk set, but not of all."""
    X, y, site = visits()
    X[:, 2] = np.where(y[:, 2] == 1, y[:, 1], y[:, 0])
    y[y[:, 2] == 1, 0] = y[y[:, 2] == 1, 1] - 1
    with pytest.warns(ConvergenceWarning, match="no minimum"):
        CoxRegression(0.0, ties=ties).fit(X, y, strata=site)
    X[np.argmax(np.ptp(y[:, :2], axis=1)), 2] = 30
    assert CoxRegression(0.0, ties=ties).fit(X, y, strata=site).certificate_.converged


@pytest.mark.parametrize("late", [False, True])
def test_a_point_of_a_path_has_the_curves_of_a_fit_alone(late):
    (X, y, site), offset = visits(), np.cos(np.arange(120.0)) + 3.0
    model, given = CoxRegression(l1_ratio=1.0, tol=1e-10), {"offset": offset, "strata": site}
    path = mf.fit_path(model, X + 4.0, y[:, 1 - late :], grid=20, **given)
    alone = model.set_params(alpha=path.grid[7]).fit(X + 4.0, y[:, 1 - late :], **given)
    curves = (each.predict_survival(X + 4.0, **given) for each in (path.estimator(7), alone))
    assert_allclose(*curves, atol=1e-5)


@pytest.mark.parametrize("model", [CoxRegression(), mf.PathCV(CoxRegression())])
def test_a_name_of_a_column_is_not_taken_for_one_stratum(model):
    X, y, _ = visits()
    with pytest.raises(ValueError, match="not a column's name"):
        model.fit(pd.DataFrame(X, columns=["age", "dose", "site"]), y, strata="site")


def test_bands_from_pandas_are_strata_that_can_be_saved(tmp_path):
    X, y, _ = visits()
    bands = pd.cut(X[:, 0], [-9, 0, 9])
    mf.save(CoxRegression().fit(X, y, strata=bands), tmp_path / "m.mfit")
    model, right = mf.load(tmp_path / "m.mfit"), CoxRegression().fit(X, y, strata=bands.codes)
    curves = right.predict_survival(X, strata=bands.codes)
    assert_allclose(model.predict_survival(X, strata=bands), curves)
    assert_allclose(model.predict_survival(X[:1], strata=bands[0]), curves[:1])
    found = mf.explain(model, X, y, strata=bands)
    expected = mf.explain(right, X, y, strata=bands.codes)
    assert found.brier_score == pytest.approx(expected.brier_score)


def test_durations_and_named_scorers_are_refused():
    X, y, _ = visits()
    with pytest.raises(ValueError, match="in the units of y"):
        CoxRegression().fit(X, y).predict_survival(X, pd.to_timedelta([3], "D"))
    with pytest.raises(ValueError, match="for concordance give"):
        mf.PathCV(CoxRegression(), scoring="concordance").fit(X, y)

"""Leave-one-out against brute force, and RidgeCV against scikit-learn's."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model

from marginfit import RidgeCV

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")

ALPHAS = [3.0, 1e-3, 100.0]


def ridge_by_least_squares(X, y, weights, penalties):
    roots = np.sqrt(weights)
    system = np.vstack([X * roots[:, None], np.diag(np.sqrt(penalties))])
    norms = np.linalg.norm(system, axis=0)
    return np.linalg.lstsq(system / norms, np.r_[y * roots, 0.0 * penalties])[0] / norms


def left_out_predictions(X, y, weights, factors, intercept):
    if intercept:
        X, factors = np.column_stack([X, np.ones(len(y))]), np.r_[factors, 0.0]
    others = weights * (1.0 - np.eye(len(y)))
    return [
        [row @ ridge_by_least_squares(X, y, rest, alpha * factors) for alpha in ALPHAS]
        for row, rest in zip(X, others, strict=True)
    ]


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("shape", [(25, 6), (12, 11), (12, 30)])
def test_leave_one_out_equals_brute_force(shape, plain, intercept, storage, make_data):
    X, y = make_data("number", *shape)
    weights, factors = np.ones(shape[0]), np.ones(shape[1])
    if not plain:
        weights, factors = (np.arange(shape[0]) % 5) / 2.0, 1.0 + np.arange(shape[1]) % 3
        X[:, 1], factors[:2] = 2.0 * X[:, 0], 0.0
    options = {"fit_intercept": intercept, "penalty_factor": factors, "store_cv_results": True}
    expected = np.array(left_out_predictions(X, y, weights, factors, intercept))

    model = RidgeCV(ALPHAS, scoring="r2", tol=1e-12, **options).fit(storage(X), y, weights)
    assert_allclose(model.cv_results_, expected, rtol=1e-6)
    errors = weights[:, None] * (expected - y[:, None]) ** 2
    model = RidgeCV(ALPHAS, **options).fit(storage(X), y, weights)
    assert_allclose(model.cv_results_, errors, rtol=1e-6)
    assert model.alpha_ == ALPHAS[errors.mean(axis=0).argmin()]
    assert_allclose(model.validation_curve_.standard_error, errors.std(0, ddof=1) / len(y) ** 0.5)


def test_raw_units_and_many_blocks_of_rows_cost_no_digits(make_data, monkeypatch):
    monkeypatch.setattr("marginfit.selection.linear_cv.leave_one_out._BLOCK_ENTRIES", 1)
    X, y = make_data("number", 150)
    X = X * [1e-2, 1.0, 1e7, 1e3, 1e-4, 1e5]
    model = RidgeCV(ALPHAS, scoring="r2", store_cv_results=True).fit(X, y)
    expected = left_out_predictions(X, y, np.ones(150), np.ones(6), True)
    assert_allclose(model.cv_results_, expected, atol=1e-7)


def residuals_in_150_digits(X, y, weights, intercept, alpha):
    """Gᵢ·y / Gᵢᵢ, with G the inverse covariance of y. A huge variance stands for a flat prior."""
    with localcontext(prec=150):
        X, y, weights, unit = map(np.vectorize(Decimal), (X, y, weights, np.eye(len(y))))
        table = np.hstack([X @ X.T + intercept * 10**70 + np.diag(Decimal(alpha) / weights), unit])
        for k in range(len(y)):
            row = table[k] / table[k, k]
            table -= np.outer(table[:, k], row)
            table[k] = row
        inverse = table[:, len(y) :]
        return (inverse @ y / inverse.diagonal()[:, None]).astype(float)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(28, 40), (40, 28)])
@pytest.mark.parametrize("trouble", ["one column", "all columns", "lone entry", "gaps"])
def test_raw_units_agree_with_exact_arithmetic(trouble, shape, intercept, make_data):
    (X, y), rng = make_data("numbers", *shape), np.random.default_rng(0)
    if trouble == "one column":
        X[:, 5] *= 1e15
    elif trouble == "lone entry":
        X[:, 5] = 1e9 * (np.arange(len(y)) == 4)
    else:
        X *= 10.0 ** rng.uniform(-3, 9, shape[1]) * (rng.random(shape) < 0.15 + (trouble != "gaps"))
    weights = rng.uniform(0.1, 10.0, len(y))
    expected = np.dstack([residuals_in_150_digits(X, y, weights, intercept, a) for a in ALPHAS])
    model = RidgeCV(ALPHAS, fit_intercept=intercept, store_cv_results=True)
    for storage in (np.asarray, sp.csr_array):
        errors = model.fit(storage(X), y, weights).cv_results_ / weights[:, None, None]
        assert_allclose(np.sqrt(errors), np.abs(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
def test_levels_of_one_row_are_left_out_at_tiny_alphas(intercept, make_data):
    (X, y), alphas = make_data("numbers", 40, 4), [1e-12, 1e-10, 1.0]
    X = np.hstack([X, np.eye(8)[np.r_[0:6, [6] * 17, [7] * 17]]])
    expected = np.dstack([residuals_in_150_digits(X, y, np.ones(40), intercept, a) for a in alphas])
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(X, y)
    assert_allclose(np.sqrt(model.cv_results_), np.abs(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"store_cv_results": True}, "number"),
        ({"store_cv_results": True}, "numbers"),
        ({"alpha_per_target": True}, "number"),
        ({"alpha_per_target": True}, "numbers"),
        ({"alpha_per_target": True, "scoring": "neg_mean_absolute_error"}, "numbers"),
        ({"scoring": "r2", "store_cv_results": True}, "numbers"),
        ({"cv": 3}, "number"),
        ({"cv": 3}, "numbers"),
    ],
)
def test_it_matches_scikit_learn(options, kind, make_data):
    X, y = make_data(kind)
    alphas, weights = np.geomspace(0.01, 1000.0, 11), 1.0 + np.arange(len(y)) % 3
    ours = RidgeCV(alphas, **options).fit(X, y, weights)
    theirs = linear_model.RidgeCV(alphas, **options).fit(X, y, weights)
    for name in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        assert_allclose(getattr(ours, name, 0.0), getattr(theirs, name, 0.0), 1e-6, strict=True)


def test_the_certificate_encloses_the_optimum(make_data):
    X, y = make_data("number")
    model, ones = RidgeCV(alphas=None).fit(X, y), np.column_stack([X, np.ones(len(y))])
    best = ridge_by_least_squares(ones, y, np.ones(len(y)), np.r_[np.full(6, model.alpha_), 0.0])
    optimum = ((ones @ best - y) ** 2).sum() + model.alpha_ * best[:-1] @ best[:-1]
    reached = ((model.predict(X) - y) ** 2).sum() + model.alpha_ * model.coef_ @ model.coef_
    assert model.certificate_.primal == pytest.approx(reached, rel=1e-12)
    assert optimum * (1.0 - 1e-6) <= model.certificate_.dual <= optimum * (1.0 + 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [0.0, 1.0]}, "small alpha"),
        ({"positive": True}, "cv=5"),
        ({"cv": 3, "alpha_per_target": True}, "cv=None"),
        ({"penalty_factor": [0, 1, 1, 1, 1, 1]}, "penalise rare columns"),
    ],
)
def test_what_leave_one_out_cannot_do_is_refused(options, message, make_data):
    X, y = make_data("number")
    X[1:, 0] = 0.0
    with pytest.raises(ValueError, match=message):
        RidgeCV(**options).fit(X, y)

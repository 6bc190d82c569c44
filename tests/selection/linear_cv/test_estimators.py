"""LassoCV, ElasticNetCV and LogisticRegressionCV against their namesakes in scikit-learn."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold

import marginfit
from marginfit import LassoCV, LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")

PRECISE = {"tol": 1e-11, "max_iter": 100_000}


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV", "LogisticRegressionCV"])
def test_scikit_learns_parameters_are_all_taken(name, make_data):
    theirs = getattr(linear_model, name)().get_params()
    if theirs.pop("n_alphas", None):  # scikit-learn 1.8 is retiring it in favour of alphas
        theirs["alphas"] = 100
    assert set(theirs) <= set(inspect.signature(getattr(marginfit, name)).parameters)
    X, y = make_data("classes")
    assert getattr(marginfit, name)(**theirs).fit(X, y).certificate_.converged


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"alphas": 12}),
        ("LassoCV", {"alphas": 8, "eps": 0.01, "positive": True, "fit_intercept": False}),
        ("ElasticNetCV", {"alphas": 8, "l1_ratio": [0.3, 0.9]}),
        ("ElasticNetCV", {"alphas": [0.01, 1.0, 0.1], "l1_ratio": [0.3, 0.9]}),
    ],
)
def test_least_squares_matches_scikit_learn(name, options, weighted, make_data):
    X, y = make_data("number", n_columns=12)
    weights = 1.0 + np.arange(len(y)) % 3 if weighted else None
    ours, theirs = (
        getattr(library, name)(cv=3, **options, **PRECISE).fit(X, y, sample_weight=weights)
        for library in (marginfit, linear_model)
    )
    for attribute in ("alphas_", "alpha_", "mse_path_", "coef_", "intercept_"):
        expected = getattr(theirs, attribute)
        assert_allclose(getattr(ours, attribute), expected, rtol=1e-5, atol=1e-7, strict=True)
    assert getattr(ours, "l1_ratio_", 1.0) == getattr(theirs, "l1_ratio_", 1.0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("kind", ["binary", "classes"])
@pytest.mark.parametrize("options", [{}, {"l1_ratios": [0.2, 0.8], "solver": "saga"}])
def test_logistic_matches_scikit_learn(options, kind, legacy, make_data):
    X, y = make_data(kind)
    options = {"solver": "newton-cg", "scoring": "neg_log_loss", "random_state": 0} | options
    ours, theirs = (
        library.LogisticRegressionCV(
            Cs=[0.2, 0.5, 3.0], cv=2, use_legacy_attributes=legacy, **options, **PRECISE
        ).fit(X, y)
        for library in (marginfit, linear_model)
    )
    for attribute in ("C_", "Cs_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = list(found.values()), list(expected.values())
            if np.ndim(expected) > np.ndim(found):  # from 1.10, an axis for the one l1_ratio
                expected = np.squeeze(expected, axis=3)
        assert_allclose(found, expected, atol=1e-4, strict=True, err_msg=attribute)
    assert ours.n_iter_.shape == theirs.n_iter_.shape[: ours.n_iter_.ndim]
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), rel=1e-4)


def test_logistic_without_a_refit_is_certified_at_the_mean_choice(make_data):
    X, y = make_data("binary")
    model = LogisticRegressionCV(refit=False, tol=1e-10).fit(X, y)
    assert pytest.approx(model.Cs_[model.scores_[:, 0].argmax(axis=1)].mean()) == model.C_
    assert_allclose(model.coef_, LogisticRegression(C=model.C_, tol=1e-10).fit(X, y).coef_)
    assert model.certificate_.converged


def test_a_fold_may_lack_a_class(make_data):
    X, y = make_data("binary")
    y[0] = "odd"
    model = LogisticRegressionCV(Cs=[0.1, 1.0], cv=KFold(3)).fit(X, y)
    assert np.isfinite(model.scores_).all()
    assert_array_equal(np.isnan(model.coefs_paths_[0, 0, 0, :, 0]), model.classes_ == "odd")


@pytest.mark.filterwarnings("error:X .* feature names")
def test_column_names_and_groups(make_data):
    X, y = make_data("number")
    frame, groups = pd.DataFrame(X, columns=list("abcdef")), np.arange(len(y)) % 5
    model = LassoCV(alphas=5, cv=GroupKFold(3)).fit(frame, y, groups=groups)
    listed = LassoCV(alphas=5, cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_allclose(model.mse_path_, listed.mse_path_)
    assert_allclose(model.predict(frame), listed.predict(X))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("fedcba")])

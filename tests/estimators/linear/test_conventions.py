"""scikit-learn's own checks of an estimator. None is expected to fail."""

from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit
from marginfit import ElasticNet, Lasso, LinearSVC, LinearSVR, LogisticRegression, Ridge


@parametrize_with_checks(
    [LinearSVC(), LinearSVR(), LogisticRegression(), Lasso(), ElasticNet(), Ridge()]
)
def test_scikit_learns_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # It compares predictions to seven digits, which a gap of 1e-6 does not promise.
        estimator = clone(estimator).set_params(tol=1e-13)
    check(estimator)


@parametrize_with_checks(
    [
        marginfit.PoissonRegressor(),
        marginfit.GammaRegressor(),
        marginfit.TweedieRegressor(power=1.5),
        marginfit.QuantileRegressor(),
        marginfit.RidgeClassifier(),
    ]
)
def test_scikit_learns_checks_of_the_other_families(estimator, check):
    test_scikit_learns_checks(estimator, check)

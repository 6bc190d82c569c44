"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")

# Short grids and few folds keep the checks quick.
ESTIMATORS = [
    marginfit.PathCV(marginfit.Ridge(), grid=3, cv=2),
    marginfit.PathCV(marginfit.SVC(tol=1e-10), grid=[1.0, 10.0], cv=2),
    marginfit.LassoCV(alphas=3, cv=2),
    marginfit.ElasticNetCV(alphas=3, cv=2),
    marginfit.RidgeCV(),
    marginfit.LogisticRegressionCV(Cs=[0.1, 1.0], cv=2),
    marginfit.StabilitySelection(marginfit.Lasso(), n_subsamples=2, grid=4),
]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)

"""At the ends of float64 a fit is refused, or warns, but claims nothing false."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import marginfit as mf

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100, 4))
Y = X[:, 0] + RANDOM.normal(size=100)


@pytest.mark.parametrize("C", [1e-300, 1e160])
@pytest.mark.parametrize("kind", [mf.LogisticRegression, mf.LinearSVC, mf.SVC])
def test_a_C_whose_square_is_out_of_range_is_refused(kind, C):
    with pytest.raises(ValueError, match="too extreme"):
        kind(C=C).fit(X, Y > 0)


def test_a_scale_whose_square_is_out_of_range_is_refused():
    with pytest.raises(ValueError, match="too small to square"):
        mf.Gaussian(1e-200)


def test_pulls_whose_squares_overflow_excuse_no_constraint():
    with pytest.warns(ConvergenceWarning):
        model = mf.LogisticRegression(C=1e150, max_iter=1).fit(X, Y > 0, np.full(100, 1e10))
    optimum = mf.LogisticRegression(C=np.inf).fit(X, Y > 0).certificate_.primal
    assert model.certificate_.dual <= 1e160 * optimum


def test_a_vanishing_alpha_on_a_path_is_not_certified_far_from_the_optimum():
    twins = np.column_stack([X, X[:, 0] + 1e-9 * Y])  # weights of 1e9 would fit Y exactly
    with pytest.warns(ConvergenceWarning):
        (certificate,) = mf.fit_path(mf.Lasso(), twins, Y, grid=[1e-200]).certificates
    assert certificate.relative_gap > 0.99


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_unpenalised_columns_that_separate_give_a_perfect_fit(seed):
    random, labels = np.random.default_rng(seed), np.arange(10) % 2
    wide = random.normal(size=(10, 30)) * 10.0 ** random.integers(-4, 5, 30)
    model = mf.LinearSVC(p=1.9, C=1e6, penalty_factor=1.0 * (np.arange(30) >= 15))
    assert model.fit(wide, labels).score(wide, labels) == 1.0


def test_bounds_at_which_the_objective_overflows_are_refused():
    with pytest.raises(ValueError, match="overflows even at the smallest weights"):
        mf.Lasso(lower_bounds=1e200).fit(1e152 * X, Y)

"""A model from outside the package joins paths and searches with four members."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import cross_val_score

import marginfit as mf


class ShrunkMean(RegressorMixin, BaseEstimator):
    """Minimises Σ (y - m)² + alpha m²."""

    _path_parameter, n_jobs, verbose = "alpha", None, 0

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        self.mean_ = y.sum() / (len(y) + self.alpha)
        value = float(y @ y - self.mean_ * y.sum())
        self.certificate_ = mf.Certificate(
            primal=value, dual=value, relative_gap=0.0, converged=True, solver="closed form"
        )
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)

    def _prepare(self, X, y, sample_weight):
        return X, y

    def _default_grid(self, task, n_points):
        return np.geomspace(len(task[1]), 1.0, n_points)

    def _solve_path(self, task, values, *, quiet):
        return (ShrunkMean(alpha).fit(*task) for alpha in values)


def test_a_newcomer_has_a_path_and_can_be_tuned(make_data):
    X, y = make_data("number")
    path = mf.fit_path(ShrunkMean(), X, y, grid=[0.0, 60.0])
    assert_allclose([path.estimator(k).mean_ for k in (0, 1)], [y.mean(), y.mean() / 2.0])
    curve = mf.PathCV(ShrunkMean(), grid=2).fit(X, y).validation_curve_
    assert_allclose(curve.mean, [cross_val_score(ShrunkMean(a), X, y).mean() for a in (60.0, 1.0)])

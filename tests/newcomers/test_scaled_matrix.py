"""A new storage is one class: every estimator and solver runs on it with no other change."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.linear import assert_solved, classes, name_of, one_of_each

from marginfit import Lasso, LinearSVC, LogisticRegression, fit_path
from marginfit.matrix.base import Matrix


class ScaledColumns(Matrix):
    """Another matrix with each column times a number, which is never formed."""

    def __init__(self, inner, scale):
        self._inner, self._scale = inner, scale
        self.shape, self.n_entries = inner.shape, inner.n_entries
        self.offsets = inner.offsets * scale

    def matvec(self, weights):
        return self._inner.matvec(np.ascontiguousarray((weights.T * self._scale).T))

    def rmatvec(self, duals):
        return np.ascontiguousarray((self._inner.rmatvec(duals).T * self._scale).T)

    def dense_rows(self, start, stop):
        return self._inner.dense_rows(start, stop) * self._scale

    def take_columns(self, columns):
        return ScaledColumns(self._inner.take_columns(columns), self._scale[columns])


def scale_for(X):
    return np.linspace(0.5, 3.0, X.shape[1])


def on_scaled_columns(model):
    class Scaled(type(model)):
        def _prepare(self, X, *others):
            task = super()._prepare(X, *others)
            matrix = ScaledColumns(task.design.matrix, scale_for(X))
            return replace(
                task, rows=task.rows.map_design(lambda design: replace(design, matrix=matrix))
            )

    return Scaled(**model.get_params())


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(60, 5), (20, 150)])
@pytest.mark.parametrize("model", [*one_of_each(), LinearSVC(p=1, penalty="l1")], ids=name_of)
def test_a_fit(model, shape, storage):
    X, y = classes(*shape, 2)
    assert_solved(on_scaled_columns(model).fit(storage(X), y), X * scale_for(X), y)


@pytest.mark.parametrize(
    ("model", "n_classes"), [(Lasso(), 2), (LogisticRegression(l1_ratio=0.5), 3)], ids=repr
)
def test_a_path(model, n_classes):
    X, y = classes(40, 10, n_classes)
    path = fit_path(on_scaled_columns(model), X, y, grid=5)
    for index in range(len(path)):
        assert_solved(path.estimator(index), X * scale_for(X), y)

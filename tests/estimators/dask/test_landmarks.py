"""Kernel machines on landmarks, with the rows on Dask."""

import numpy as np
import pandas as pd
import pytest
from fixtures.blocks import NAMES, QUANTITY, THREE, TWO, WEIGHTS, X, dense, frame, named, sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import marginfit as mf
from marginfit.runtime.arrays import to_dense

ROWS = X - X.mean(axis=0).round()


@pytest.mark.parametrize(
    ("model", "y", "form"),
    [
        (mf.SVC(p=2, n_landmarks=30, class_weight="balanced"), THREE, dense),
        (mf.SVC(p=1, n_landmarks=30, tol=1e-2, class_weight={0: 2.0}), TWO, sparse),
        (mf.SVR(p=1.5, n_landmarks=30, kernel="laplacian"), QUANTITY + 50.0, dense),
    ],
    ids=named,
)
def test_both_certificates_are_those_of_the_rows_in_memory(model, y, form, memory_for):
    memory_for(1 if form is sparse else 2**30)
    model.fit(form(ROWS), y, WEIGHTS)
    exact = clone(model).set_params(n_landmarks=None, tol=1e-7).fit(ROWS, y, WEIGHTS).certificate_
    on_dask, in_memory = (model.exact_certificate(rows, y, WEIGHTS) for rows in (form(ROWS), ROWS))
    assert model.certificate_.converged
    assert model.shape_fit_ == ROWS.shape
    assert_array_equal(to_dense(model.landmarks_), ROWS[model.support_])
    assert WEIGHTS[model.support_].all()
    assert_allclose([on_dask.primal, in_memory.primal], model.certificate_.primal, rtol=1e-9)
    assert on_dask.dual == pytest.approx(in_memory.dual, rel=0.05)
    assert 0.0 < on_dask.dual <= exact.primal
    assert model.score(form(ROWS), y) == pytest.approx(model.score(ROWS, y))


def test_with_every_row_it_is_the_exact_fit():
    rows, y = ROWS[:90], THREE[:90]
    blocks, options = dense(rows, (40, 1, 49)), {"p": 2, "tol": 1e-8, "class_weight": "balanced"}
    model, exact = mf.SVC(n_landmarks=90, **options).fit(blocks, y), mf.SVC(**options).fit(rows, y)
    assert_allclose(
        model.decision_function(blocks).compute(), exact.decision_function(rows), atol=1e-3
    )
    found = model.exact_certificate(blocks, y)
    assert found.dual == pytest.approx(exact.certificate_.primal, rel=1e-7)


def test_a_path_on_a_frame():
    model = mf.SVR(p=2, n_landmarks=10, tol=1e-2)
    path = mf.fit_path(model, frame(ROWS), QUANTITY, grid=[0.1, 0.2])
    found = path.estimator(1).exact_certificate(pd.DataFrame(ROWS, columns=NAMES), QUANTITY)
    assert all(each.converged for each in path.certificates)
    assert found.primal == pytest.approx(path.certificates[1].primal, rel=1e-9)


def test_bad_input_is_refused():
    spoilt = np.where(np.arange(600)[:, None] == 599, np.nan, ROWS)
    with pytest.raises(ValueError, match="NaN"):
        mf.SVC(n_landmarks=5, gamma=1.0).fit(dense(spoilt), TWO)
    with pytest.raises(TypeError, match="probability=True needs all rows in memory"):
        mf.SVC(n_landmarks=5, probability=True).fit(dense(ROWS), TWO)

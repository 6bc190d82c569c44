"""Prediction holds a batch of rows at a time, however many pairs of classes there are."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import marginfit as mf

RANDOM = np.random.default_rng(0)
Y = np.arange(200) % 40
X, NEW = RANDOM.normal(size=(200, 2)) + Y[:, None], RANDOM.uniform(0, 40, size=(12_000, 2))


@pytest.mark.parametrize(
    "model",
    [
        mf.SVC(break_ties=True, n_jobs=1),
        mf.SVC(kernel="linear"),
        mf.SVC(kernel=rbf_kernel, n_jobs=1),
        mf.NuSVC(n_jobs=1),
    ],
    ids=["rbf", "linear", "callable", "probability"],
)
def test_no_method_holds_a_score_for_each_row_and_pair(model):
    model.fit(X, Y)
    methods = ["predict", "decision_function"]
    if isinstance(model, mf.NuSVC):  # calibrating so many pairs would take long
        model.probability, methods = True, ["predict", "predict_proba"]
        model.probA_, model.probB_ = np.full((2, len(model.intercept_)), -2.0)
    for method in (getattr(model, name) for name in methods):
        last = method(NEW[-9:])
        tracemalloc.start()
        try:
            found, peak = method(NEW), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 0.5 * 8 * len(NEW) * len(model.intercept_)
        assert_allclose(found[-9:], last, rtol=1e-7, atol=1e-9)


def test_nor_does_explain():
    rows, y = NEW[:6000], np.arange(6000) % 40
    model = mf.SVC(C=1e-3, tol=0.1, n_jobs=1).fit(rows, y)
    mf.explain(mf.SVC().fit(X[:3], Y[:3]), X[:3], Y[:3])
    tracemalloc.start()
    try:
        _, peak = mf.explain(model, rows, y), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(rows) * len(model.intercept_)

"""``n_landmarks``: each certificate encloses the optimum of its own problem."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.exported import assert_same_in_onnx, needs_tools, run_tool, write_rows
from fixtures.kernel import Reference, curved
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import KFold, cross_val_score

import marginfit as mf
from marginfit.runtime.arrays import to_dense

X, TARGET, SIGNS = curved(150)
WEIGHTS = np.arange(150) % 4 * 0.7
FOUR = np.array(list("abcd"))[np.digitize(TARGET, [-1.0, 0.0, 1.0])]


def objective(model, X, y, cost, values):
    """``values(A, B)`` is the kernel."""
    coef, marks = to_dense(model.dual_coef_)[0], to_dense(model.landmarks_)
    problem = Reference(None, y, cost, model.p, getattr(model, "epsilon", None))
    slack = problem.slack(values(X, marks) @ coef + model.intercept_[0])
    return coef @ values(marks, marks) @ coef / 2.0 + np.sum(cost * slack**model.p)


def assert_encloses(certificate, optimum):
    assert certificate.dual <= optimum * (1.0 + 1e-9)
    assert optimum <= certificate.primal * (1.0 + 1e-7)


@pytest.mark.parametrize(
    ("kind", "kernel", "p", "storage"),
    [
        (mf.SVC, "rbf", 1, np.asarray),
        (mf.SVC, "laplacian", 2, sp.csr_array),
        (mf.SVC, "poly", 1.2, np.asarray),
        (mf.SVC, "linear", 3, sp.csc_matrix),
        (mf.SVR, "rbf", 1.5, sp.csr_array),
        (mf.SVR, "poly", 1, np.asarray),
    ],
)
def test_each_certificate_encloses_its_own_optimum(kind, kernel, p, storage):
    y, options = SIGNS if kind is mf.SVC else TARGET, {"gamma": 0.3, "coef0": 1.0, "degree": 3}
    model = kind(kernel=kernel, p=p, C=2.0, n_landmarks=25, **options).fit(storage(X), y, WEIGHTS)

    def values(A, B):
        return pairwise_kernels(A, B, kernel, filter_params=True, **options)

    marks, cost, epsilon = (
        to_dense(model.landmarks_),
        2.0 * WEIGHTS,
        getattr(model, "epsilon", None),
    )
    restricted = values(X, marks) @ np.linalg.solve(values(marks, marks), values(marks, X))
    own, exact = model.certificate_, model.exact_certificate(storage(X), y, WEIGHTS)
    assert (own.problem, exact.problem) == ("landmarks", "exact")
    assert_array_equal(marks, X[model.support_])
    assert len(marks) == (4 if kernel == "linear" else 25)
    assert WEIGHTS[model.support_].all()
    assert own.converged
    assert exact.converged == (kernel == "linear")
    assert own.primal == pytest.approx(objective(model, X, y, cost, values), rel=1e-9)
    assert exact.primal == pytest.approx(own.primal, rel=1e-9)
    assert_encloses(own, Reference(restricted, y, cost, p, epsilon).optimum())
    assert_encloses(exact, Reference(values(X, X), y, cost, p, epsilon).optimum())
    assert exact.dual > 0.0


@pytest.mark.parametrize("p", [1, 2])
def test_the_exact_certificate_is_for_the_rows_that_it_is_given(p):
    model = mf.SVC(p=p, n_landmarks=60, class_weight="balanced").fit(X, SIGNS)
    other, _, signs = curved(90, seed=1)
    gamma, cost = 1.0 / (4.0 * X.var()), model.class_weight_[(signs > 0).astype(int)]
    found = model.exact_certificate(2.0 * other, signs)
    ours = objective(model, 2.0 * other, signs, cost, lambda A, B: rbf_kernel(A, B, gamma))
    assert found.primal == pytest.approx(ours, rel=1e-9)
    assert_encloses(
        found, Reference(rbf_kernel(2.0 * other, gamma=gamma), signs, cost, p).optimum()
    )
    assert not found.converged


@pytest.mark.parametrize(("gamma", "cache"), [(1e-5, 1e-3), (1e-2, 1e-3), (1.0, 1e-3), (1.0, 200)])
def test_dependent_and_repeated_rows_are_not_taken(gamma, cache):
    rows, y = np.tile(X[:, :2], (4, 1)), np.tile(SIGNS, 4)  # enough rows for float32
    model = mf.SVC(gamma=gamma, C=100.0, p=1.5, n_landmarks=1000, cache_size=cache).fit(rows, y)
    exact = mf.SVC(gamma=gamma, C=100.0, p=1.5, tol=1e-7).fit(rows, y).certificate_
    assert len(np.unique(model.landmarks_, axis=0)) == len(model.landmarks_) <= 150
    assert model.certificate_.converged
    found = model.exact_certificate(rows, y)
    assert exact.dual <= found.primal
    assert 0.999 * exact.dual < found.dual <= exact.primal


@pytest.mark.parametrize(("p", "width"), [(1, 4), (2, 4), (2, 60)])
def test_many_rows_for_each_landmark(p, width):
    rows, _, y = curved(3000, width)
    model = mf.SVC(p=p, gamma=1 / width, n_landmarks=30).fit(rows, y)
    marks = model.landmarks_
    factor = np.linalg.cholesky(rbf_kernel(marks))
    features = np.linalg.solve(factor, rbf_kernel(marks, rows)).T
    assert model.certificate_.converged
    assert_encloses(
        model.certificate_, mf.LinearSVC(p=p, tol=1e-9).fit(features, y).certificate_.primal
    )


def test_the_matrix_of_rows_and_landmarks_is_not_held():
    rows, _, y = curved(40_000)
    model = mf.SVC(p=2, n_landmarks=250, tol=1e-2, n_jobs=1)
    clone(model).fit(rows[:600], y[:600])
    tracemalloc.start()
    model.fit(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * 4 * 40_000 * 250


def test_pairs_of_classes_share_the_landmarks():
    options = {"p": 2, "tol": 1e-9, "decision_function_shape": "ovo", "class_weight": {"a": 3.0}}
    model, exact = (mf.SVC(n_landmarks=m, **options).fit(X, FOUR) for m in (150, None))
    assert model.dual_coef_.shape == (6, len(model.landmarks_))
    assert_array_equal(model.n_support_, np.unique(FOUR[model.support_], return_counts=True)[1])
    assert_allclose(model.decision_function(X), exact.decision_function(X), atol=1e-3)
    assert_allclose(model.decision_function(X[:2]), model.decision_function(X)[:2])
    assert model.set_params(tol=1e-6).exact_certificate(X, FOUR).converged


def test_probabilities_are_as_good_as_the_exact_models():
    new, _, truth = curved(500, seed=2)
    model, exact = (mf.SVC(probability=True, n_landmarks=m).fit(X, SIGNS) for m in (100, None))
    losses = [log_loss(truth, each.predict_proba(new)) for each in (model, exact)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)


@pytest.mark.parametrize(
    ("model", "y"), [(mf.SVC(n_landmarks=20), FOUR), (mf.SVR(p=2, n_landmarks=20), TARGET)]
)
def test_paths_searches_and_warm_starts_reach_the_same_optimum(model, y):
    alone = clone(model).set_params(C=3.0, tol=1e-8).fit(X, y)
    path = mf.fit_path(model, X, y, grid=[0.1, 3.0])
    warm = clone(model).set_params(warm_start=True, n_landmarks=None).fit(X, y)
    warm.set_params(n_landmarks=20).fit(X, y).set_params(C=3.0).fit(X, y)
    for found in path.certificates[1], warm.certificate_:
        assert found.converged
        assert_encloses(found, alone.certificate_.primal)
    assert not hasattr(warm.set_params(n_landmarks=None).fit(X, y), "landmarks_")
    search = mf.PathCV(model, grid=4, cv=KFold(3)).fit(X, y)
    scores = cross_val_score(search.best_estimator_, X, y, cv=KFold(3))
    assert search.best_score_ == pytest.approx(scores.mean(), abs=0.02)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mf.SVC(n_landmarks=20, p=2), SIGNS),
        (mf.SVC(n_landmarks=20, p=2, probability=True), FOUR),
        (mf.SVC(n_landmarks=3, p=2, kernel="linear"), FOUR),
        (mf.SVR(n_landmarks=20, kernel="poly"), TARGET + 100.0),
    ],
)
def test_a_model_is_stored_exported_and_explained(model, y, tmp_path):
    bound = model.fit(X, y).exact_certificate(X, y)
    mf.save(model, tmp_path / "model.mfit")
    for copy in mf.load(tmp_path / "model.mfit"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert_array_equal(copy.landmarks_, model.landmarks_)
        assert copy.certificate_ == model.certificate_
        assert copy.exact_certificate(X, y).dual == pytest.approx(bound.dual)
    assert_same_in_onnx(model, X, tmp_path / "model.onnx")
    assert "data" not in mf.explain(model, X, y).notes


@needs_tools
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("y", [SIGNS, np.digitize(TARGET, [-1.0, 0.0, 1.0])])
def test_libsvm_predicts_the_same(y, kernel, tmp_path):
    model = mf.SVC(n_landmarks=20, kernel=kernel, p=2).fit(X, y)
    mf.export(model, tmp_path / "model", format="libsvm")
    found = run_tool("svm-predict", tmp_path / "model", write_rows(tmp_path / "rows", X))
    assert_array_equal(found, model.predict(X))


def test_the_seed_decides_the_landmarks():
    fits = [mf.SVR(n_landmarks=9, random_state=seed).fit(X, TARGET) for seed in (None, None, 1)]
    assert_array_equal(fits[0].dual_coef_, fits[1].dual_coef_)
    assert set(fits[0].support_) != set(fits[2].support_)


def test_a_constant_target_is_a_perfect_fit():
    model = mf.SVR(n_landmarks=5).fit(X, np.full(150, 7.0))
    assert model.certificate_.converged
    assert model.exact_certificate(X, np.full(150, 7.0)).converged
    assert_allclose(model.predict(X), 7.0)


@pytest.mark.parametrize("p", [1, 2])
def test_a_fit_that_stops_short_warns(p):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = mf.SVC(p=p, C=100.0, n_landmarks=40, max_iter=1).fit(X, SIGNS)
    assert model.certificate_.dual < model.certificate_.primal < np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"n_landmarks": bad}, "whole number") for bad in (0, 2.5, True, "9")],
        ({"kernel": rbf_kernel}, "named kernel"),
        ({"kernel": "poly", "coef0": -1.0}, "coef0 >= 0"),
        ({"kernel": "poly", "gamma": 0.0}, "No row can be a landmark"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mf.SVC(**{"n_landmarks": 5} | options).fit(X, SIGNS)


def test_the_exact_certificate_refuses_what_it_cannot_bound():
    frame = pd.DataFrame(X, columns=list("wxyz"))
    model = mf.SVC(n_landmarks=5).fit(frame, FOUR)
    with pytest.raises(ValueError, match="was fitted on"):
        model.exact_certificate(frame, np.where(FOUR == "a", "e", FOUR))
    with pytest.raises(ValueError, match="feature names"):
        model.exact_certificate(frame[list("zyxw")], FOUR)
    with pytest.raises(ValueError, match="already for the exact problem"):
        mf.SVC().fit(X, SIGNS).exact_certificate(X, SIGNS)
    with pytest.raises(ValueError, match="over the limit"):
        mf.SVR(n_landmarks=30_000).fit(np.ones((30_000, 1)), np.arange(30_000))


def test_machines_that_take_no_landmarks_have_no_exact_certificate():
    assert hasattr(mf.SVC(), "exact_certificate")
    assert not any(
        hasattr(kind(), "exact_certificate") for kind in (mf.NuSVC, mf.NuSVR, mf.OneClassSVM)
    )

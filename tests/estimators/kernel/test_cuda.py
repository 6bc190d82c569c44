"""``device="cuda"``: on a GPU if CuPy finds one, and otherwise on a stand-in."""

import pickle
import sys
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.cupy_stand_in import StandIn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.metrics.pairwise import pairwise_kernels

import marginfit as mf
from marginfit.matrix.gram import cuda
from marginfit.problem.kernel.functions import Kernel


@pytest.fixture
def stand_in(monkeypatch):
    def install(**options):
        monkeypatch.setitem(sys.modules, "cupy", StandIn(**options))
        return sys.modules["cupy"]

    return install


@pytest.fixture
def cupy(stand_in):
    if find_spec("cupy") and import_module("cupy").is_available():
        return import_module("cupy")
    return stand_in()


def data(n_rows=600, n_classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5)) * (random.random((n_rows, 5)) < 0.7)
    score = np.sin(2.0 * X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=n_rows)
    cuts = np.quantile(score, np.linspace(0.0, 1.0, n_classes + 1)[1:-1])
    return X, cuts.searchsorted(score), score


def assert_same_optimum(found, expected):
    assert found.converged
    assert max(found.dual, expected.dual) <= min(found.primal, expected.primal)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "kernel",
    [
        Kernel("rbf", 0.3, device="cuda"),
        Kernel("rbf", 20.0, device="cuda"),
        Kernel("laplacian", 0.3, device="cuda"),
        Kernel("poly", 0.3, 3, -0.5, device="cuda"),
    ],
)
def test_values_and_sums_are_within_the_stated_rounding(cupy, monkeypatch, kernel, storage):
    monkeypatch.setattr(cuda, "_TILE_SOURCES", 70)
    monkeypatch.setattr(cuda, "_TILE_TARGETS", 90)
    X, _, weights = data()
    options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    K = pairwise_kernels(X, metric=kernel.name, filter_params=True, **options)
    sources, targets = np.arange(600)[::-3], np.arange(600) % 500
    K, weights, matrix = K[np.ix_(sources, targets)], weights[sources], kernel.matrix(storage(X))
    assert_allclose(matrix.exact.block(sources, targets), K, rtol=1e-9, atol=1e-12)
    assert_allclose(matrix.exact.apply(sources, weights, targets), weights @ K, atol=1e-9)
    sums, errors = matrix.fast_sums(sources, weights, targets)
    assert (np.abs(sums - weights @ K) <= errors + 1e-11).all()


@pytest.mark.parametrize(
    "model",
    [
        mf.SVC(),
        mf.SVC(p=1.5, kernel="poly", probability=True),
        mf.SVC(kernel="linear"),
        mf.NuSVC(kernel="laplacian"),
        mf.SVR(p=2),
        mf.SVC(n_landmarks=30, p=2),
        mf.SVR(n_landmarks=30),
        mf.NuSVR(kernel="linear"),
        mf.OneClassSVM(),
    ],
    ids=repr,
)
def test_every_machine_reaches_the_optimum_of_the_host(cupy, model):
    X, labels, score = data(n_classes=3)
    y = score if "SVR" in repr(model) else labels
    expected = model.set_params(device="cpu").fit(X, y).certificate_
    assert_same_optimum(model.set_params(device="cuda").fit(X, y).certificate_, expected)
    method = "predict" if y is score else "decision_function"
    found = getattr(model, method)(X)
    assert_allclose(found, getattr(model.set_params(device="cpu"), method)(X), atol=1e-9)


def test_paths_and_searches_take_arrays_that_are_on_the_gpu(cupy):
    X, y, weights = data(300)
    arrays, grid = (X, y, np.abs(weights)), [0.3, 3.0]
    on_gpu = [cupy.asarray(each) for each in arrays]
    model = mf.SVC(device="cuda", tol=1e-7)
    path = mf.fit_path(model, *on_gpu[:2], sample_weight=on_gpu[2], grid=grid)
    expected = mf.fit_path(mf.SVC(), X, y, sample_weight=arrays[2], grid=grid)
    for certificates in zip(path.certificates, expected.certificates, strict=True):
        assert_same_optimum(*certificates)
    search = mf.PathCV(model, {"C": grid}, cv=3).fit(*on_gpu)
    expected = mf.PathCV(mf.SVC(tol=1e-7), {"C": grid}, cv=3).fit(*arrays)
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert_array_equal(search.predict(on_gpu[0]), expected.predict(X))


@pytest.mark.parametrize("kind", [mf.SVC, mf.SVR])
def test_scores_groups_and_reports_take_arrays_that_are_on_the_gpu(cupy, kind):
    X, y, weights = data(60)
    arrays, groups = (X, y, np.abs(weights)), np.arange(60) // 3
    on_gpu = [cupy.asarray(each) for each in arrays]
    search = mf.PathCV(kind(device="cuda"), grid=[1.0], cv=2)
    expected = search.fit(*arrays, groups=groups).best_score_
    assert search.fit(*on_gpu, groups=cupy.asarray(groups)).best_score_ == expected
    model = search.best_estimator_
    assert search.score(*on_gpu) == pytest.approx(model.score(*arrays))
    assert model.score(*on_gpu) == model.score(*arrays)
    assert_frame_equal(mf.explain(model, *on_gpu).margins, mf.explain(model, *arrays).margins)


def test_tensors_on_the_host_need_no_cupy(monkeypatch):
    class Tensor(np.ndarray):
        @property
        def __cuda_array_interface__(self):  # as in PyTorch
            raise AttributeError

    monkeypatch.setitem(sys.modules, "cupy", None)
    X, y, _ = data(40)
    found = mf.SVC().fit(X.view(Tensor), y.view(Tensor))
    assert_array_equal(found.dual_coef_, mf.SVC().fit(X, y).dual_coef_)


def test_sparse_rows_meet_columns_that_the_fit_never_saw(cupy):
    X, new = (sp.random_array((60, 3000), density=0.004, rng=seed).tocsr() for seed in (0, 1))
    model = mf.SVR(kernel="laplacian", gamma=0.1, device="cuda").fit(X, np.arange(60.0))
    K = pairwise_kernels(model.support_vectors_.toarray(), new.toarray(), "laplacian", gamma=0.1)
    assert_allclose(model.predict(new), (model.dual_coef_ @ K)[0] + model.intercept_)


def test_a_stored_model_predicts_and_is_explained_with_no_gpu(cupy, monkeypatch, tmp_path):
    X, y, _ = data(100)
    model = mf.SVC(device="cuda").fit(X, y)
    expected, pickled = model.decision_function(X), pickle.dumps(model)
    margins = mf.explain(model, X, y).margins
    mf.save(model, tmp_path / "model.mfit")
    monkeypatch.setitem(sys.modules, "cupy", None)
    for stored in (mf.load(tmp_path / "model.mfit"), pickle.loads(pickled)):
        assert_allclose(stored.decision_function(X), expected, atol=1e-12)
        assert_frame_equal(mf.explain(stored, X, y).margins, margins, atol=1e-9)


def test_the_named_gpu_does_the_work_of_a_table_model(stand_in):
    cupy, (X, y, _) = stand_in(), data(90)
    frame = pd.DataFrame(X).add_prefix("x")
    model = mf.TableClassifier(kernel="rbf", p=1, gamma=0.2, C=1, device="cuda:1").fit(frame, y)
    assert model.certificate_.converged
    assert cupy.used_devices == {1}
    assert mf.TableClassifier(C=1, p=2, device="cpu").fit(frame, y).certificate_.converged
    with pytest.raises(ValueError, match="`device` does not apply"):
        mf.TableClassifier(device="cuda").fit(frame, y)


@pytest.mark.parametrize(("tf32", "types"), [("0", {"float32", "float64"}), ("1", {"float64"})])
def test_float32_is_used_unless_its_products_are_shortened(stand_in, monkeypatch, tf32, types):
    monkeypatch.setenv("CUPY_TF32", tf32)
    cupy = stand_in()
    assert mf.SVC(device="cuda").fit(*data()[:2]).certificate_.converged
    assert cupy.used_types == types


@pytest.mark.parametrize(
    "damage",
    [lambda K: K.astype(np.float32), lambda K: K.astype(np.float16), lambda K: K * np.nan],
)
def test_a_gpu_that_gives_other_numbers_certifies_nothing(stand_in, damage):
    stand_in(damage=damage)
    with pytest.raises(RuntimeError, match="other kernel values than the host"):
        mf.SVC(device="cuda").fit(*data()[:2])


def test_what_is_missing_is_named(stand_in, monkeypatch):
    X, y, _ = data(100)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ValueError, match=r"needs CuPy.*marginfit\[cuda\]"):
        mf.SVC(device="cuda").fit(X, y)
    stand_in(n_devices=0)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        mf.SVC(device="cuda").fit(X, y)
    stand_in(memory=10_000)
    with pytest.raises(ValueError, match="this machine has 2"):
        mf.SVC(device="cuda:2").fit(X, y)
    with pytest.raises(ValueError, match="not the name of a GPU"):
        mf.SVC(device="gpu").fit(X, y)
    with pytest.raises(MemoryError, match="too little free memory"):
        mf.SVC(device="cuda").fit(X, y)
    with pytest.raises(MemoryError, match="this sparse X would need"):
        mf.SVC(device="cuda").fit(sp.eye_array(100, format="csr"), y)


def test_the_stand_in_refuses_to_mix_arrays(stand_in):
    on_gpu = stand_in().asarray(np.ones(3))
    with pytest.raises(TypeError, match="Unsupported type"):
        on_gpu + np.ones(3)
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(on_gpu)

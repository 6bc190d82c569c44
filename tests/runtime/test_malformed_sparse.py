"""A malformed sparse matrix is refused at every door, before compiled code reads its indices."""

import io
import zipfile
from functools import cache

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.orchard import run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import marginfit as mf

DENSE = np.random.default_rng(0).normal(size=(12, 4)) + np.arange(12)[:, None] % 2
GOOD, Y = sp.csr_array(DENSE), np.arange(12) % 2
FORMATS = ("csr", "csc", "coo", "bsr", "lil", "dia", "dok")


def with_entry(form, name, position, value):
    X = GOOD.tobsr((2, 2)) if form == "bsr" else GOOD.asformat(form, copy=True)
    getattr(X, name)[position] = value
    return X


def with_array(form, name, change):
    X = GOOD.asformat(form, copy=True)
    setattr(X, name, change(getattr(X, name)))
    return X


def malformed():
    for form, size in (("csr", 4), ("csc", 12), ("bsr", 2)):
        for index in (size, 10**8, -1, -(2**31)):
            yield with_entry(form, "indices", -1, index)
        for position, value in ((0, 1), (1, 10**8), (1, -1), (2, 0), (-1, 49)):
            yield with_entry(form, "indptr", position, value)
        yield with_array(form, "indptr", lambda indptr: indptr[:-1])
        yield with_array(form, "indices", lambda indices: indices + 0.5)
        yield with_array(form, "indices", lambda indices: indices.astype(np.int64) + 2**32)
    for form in ("csr", "csc", "bsr", "coo", "lil", "dia"):
        yield with_array(form, "data", lambda data: data[:-1])
    for axis, index in (("row", 12), ("row", -1), ("col", 4), ("col", -1)):
        yield with_entry("coo", axis, 3, index)
    for columns in ([0, 1, 2, 4], [-1, 1, 2, 3], [0, 1]):
        yield with_entry("lil", "rows", 3, columns)
    # SciPy's full check passes this one, as it has no entries.
    yield sp.csr_matrix(([], [], [0, 10**6, *[0] * 11]), shape=GOOD.shape)


@cache
def lasso():
    return mf.Lasso(0.01).fit(GOOD, Y)


@pytest.mark.parametrize("X", list(malformed()), ids=lambda X: X.format)
def test_each_fault_of_each_format(X):
    for call in (lambda: mf.Lasso().fit(X, Y), lambda: lasso().predict(X)):
        with pytest.raises(ValueError, match=f"X is a malformed {X.format.upper()} matrix"):
            call()


@pytest.mark.parametrize("form", FORMATS)
def test_sound_matrices_pass(form):
    assert_allclose(lasso().predict(GOOD.asformat(form)), lasso().predict(DENSE))
    assert_array_equal(
        lasso().predict(sp.csr_array((3, 4)).asformat(form)), [lasso().intercept_] * 3
    )


def test_entries_beyond_the_last_row_are_ignored_as_in_scipy():
    X = with_array("csr", "data", lambda data: np.append(data, np.nan))
    X.indices = np.append(X.indices, np.int32(10**8))
    assert_array_equal(mf.SVR().fit(X, Y).predict(X), mf.SVR().fit(GOOD, Y).predict(GOOD))
    assert len(X.data) == 49


BAD = with_entry("csr", "indices", -1, 10**8)
SCALED = make_pipeline(MaxAbsScaler(), mf.LogisticRegression())
MODELS = [
    *(mf.LinearSVC(), mf.LinearSVR(), mf.LogisticRegression(), mf.Ridge(), mf.ElasticNet()),
    *(mf.SVC(probability=True), mf.SVR(), mf.SVC(kernel=lambda X, Z: X @ Z.T)),
    *(mf.MAPRegressor(), mf.MAPClassifier(), mf.StabilitySelection(mf.Lasso(), n_subsamples=2)),
    *(mf.LassoCV(alphas=2), mf.RidgeCV(), mf.LogisticRegressionCV(Cs=2)),
    *(mf.PathCV(mf.SVC(), grid=2), mf.PathCV(SCALED, grid=2)),
]


def refused():
    return pytest.raises(ValueError, match="malformed")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_method_of_every_kind_of_estimator(model):
    with refused():
        clone(model).fit(BAD, Y)
    model = clone(model).fit(GOOD, Y)
    for name in ("predict", "predict_proba", "decision_function", "transform", "inverse_transform"):
        if hasattr(model, name):
            with refused():
                getattr(model, name)(BAD)
    if hasattr(model, "score"):
        with refused():
            model.score(BAD, Y)


@pytest.mark.parametrize(
    "model", [mf.Lasso(), mf.SVC(), SCALED], ids=["linear", "kernel", "scaled"]
)
def test_paths_and_explanations(model):
    with refused():
        mf.fit_path(model, BAD, Y)
    with refused():
        mf.explain(clone(model).fit(GOOD, Y), BAD, Y)


def test_kernels_that_the_user_computes():
    gram = sp.csr_array(DENSE @ DENSE.T)
    gram.indices[-1] = 10**8
    with refused():
        mf.SVC(kernel="precomputed").fit(gram, Y)
    with refused():
        mf.SVC(kernel=lambda X, Z: gram).fit(DENSE, Y)


def test_dask_blocks():
    def block(rows, block_id=None):
        return BAD if block_id[0] else GOOD

    X = da.zeros((24, 4), chunks=(12, 4)).map_blocks(block, meta=GOOD[:0])
    with refused():
        mf.Ridge().fit(X, np.tile(Y, 2))
    with refused():
        lasso().predict(X).compute()


def test_a_model_from_the_command_line(tmp_path):
    (tmp_path / "rows").write_text("".join(f"{k % 2} {1 + k % 4}:{k}\n" for k in range(1, 41)))
    assert run("fit", tmp_path / "rows", "-p", 2, "-C", 1, "-o", tmp_path / "model").status == 0
    with refused():
        mf.load(tmp_path / "model").predict(BAD)


@pytest.mark.parametrize(
    ("good", "bad"), [(GOOD.indices, BAD.indices), (GOOD.indptr, np.array([0, 10**6, *[0] * 11]))]
)
def test_model_files(tmp_path, good, bad):
    with refused():
        mf.save(BAD, tmp_path / "good")
    mf.save(GOOD, tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as old, zipfile.ZipFile(tmp_path / "bad", "w") as new:
        for name in old.namelist():
            contents = io.BytesIO(old.read(name))
            if name.endswith(".npy") and np.array_equal(np.load(contents), good):
                np.save(contents := io.BytesIO(), bad)
            new.writestr(name, contents.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        mf.load(tmp_path / "bad")

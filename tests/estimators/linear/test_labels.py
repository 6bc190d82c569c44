"""Several labels a row: each is the two-class problem of its column."""

import dask.array as da
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

import marginfit as mf

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")

rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(90, 5)), rng.integers(0, 3, 90).astype(float)
Y = (X[:, :3] + rng.normal(size=(90, 3)) > [0.0, 0.5, 1.0]).astype(int)
MODELS = [mf.LinearSVC(tol=1e-11), mf.LogisticRegression(tol=1e-11), mf.RidgeClassifier(tol=1e-11)]
BALANCED = [clone(model).set_params(class_weight="balanced") for model in MODELS[:2]]


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("model", [*MODELS, *BALANCED])
def test_each_label_is_its_own_fit(model, n_labels):
    y, offset = Y[:, :n_labels], X[:, -n_labels:]
    model = clone(model).fit(X, sp.csr_array(y), WEIGHTS, offset=offset)
    scores, predicted = model.decision_function(X, offset=offset), model.predict(X, offset=offset)
    for k, part in enumerate(model.certificate_.parts):
        alone = clone(model).fit(X, y[:, k], WEIGHTS, offset=offset[:, k])
        assert_allclose(scores[:, k], alone.decision_function(X, offset=offset[:, k]), atol=1e-4)
        assert_array_equal(predicted[:, k], alone.predict(X, offset=offset[:, k]))
        assert part.primal == pytest.approx(alone.certificate_.primal)
    assert model.score(X, y, offset=offset) == (predicted == y).all(axis=1).mean()
    assert model.fit(X, y[:, 0]).predict(X).shape == (90,)


@pytest.mark.parametrize("model", [*MODELS, mf.LinearSVC(fit_intercept=False, tol=1e-11)])
def test_many_labels_on_text(model):
    text = normalize(sp.random_array((1100, 1200), density=0.01, format="csr", rng=0))
    y = text @ np.random.default_rng(1).normal(size=(1200, 24)) > np.linspace(0, 2, 24)
    model = clone(model).set_params(n_jobs=1).fit(text, y)
    for k in (0, 23):
        alone = clone(model).fit(text, y[:, k])
        assert_allclose(model.coef_[k], alone.coef_.ravel(), atol=1e-4)
        assert model.certificate_.parts[k].dual <= alone.certificate_.primal * (1 + 1e-14)


def test_on_dask():
    model = clone(BALANCED[1]).fit(da.from_array(X, 40), da.from_array(Y, 40))
    right = clone(model).fit(X, Y)
    assert_allclose(model.predict_proba(da.from_array(X, 40)), right.predict_proba(X), atol=1e-5)
    assert model.score(da.from_array(X, 40), da.from_array(Y, 40)) == right.score(X, Y)


def test_a_path():
    model = mf.LogisticRegression(l1_ratio=1, tol=1e-11)
    path = mf.fit_path(model, X, Y, grid=5)
    assert not path.coef[0].any()
    assert_allclose(path.coef[2], model.set_params(C=path.grid[2]).fit(X, Y).coef_, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Label not 2 is present")
@pytest.mark.parametrize("scoring", [None, "f1_micro"])
def test_a_search_in_which_a_fold_lacks_a_label(scoring):
    y, grid = np.c_[Y[:, :2], np.arange(90) < 4], [0.01, 1.0]
    search = mf.PathCV(MODELS[0], grid=grid, scoring=scoring).fit(X, sp.csr_array(y))
    right = GridSearchCV(OneVsRestClassifier(MODELS[0]), {"estimator__C": grid}, scoring=scoring)
    scores = right.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(search.cv_results_["mean_test_score"], scores)
    assert_array_equal(search.predict(X), right.predict(X))


def test_a_search_takes_each_labels_own_log_loss():
    train, test = next(KFold(3).split(X))
    search = mf.PathCV(MODELS[1], grid=[1.0], scoring="neg_log_loss", cv=[(train, test)]).fit(X, Y)
    chances = clone(MODELS[1]).fit(X[train], Y[train]).predict_proba(X[test])
    assert search.best_score_ == pytest.approx(-log_loss(Y[test].ravel(), chances.ravel()))
    right = log_loss(Y.ravel(), search.predict_proba(X).ravel(), sample_weight=WEIGHTS.repeat(3))
    assert search.score(X, sp.csr_array(Y), WEIGHTS) == pytest.approx(-right)


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("model", MODELS)
def test_saved_exported_and_explained(model, n_labels, tmp_path):
    y = pd.DataFrame(Y, columns=["news", "sport", "art"]).iloc[:, :n_labels]
    mf.save(model := clone(model).fit(X, y), tmp_path / "m.mfit")
    mf.export(mf.load(tmp_path / "m.mfit"), tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    found = session.run(None, {session.get_inputs()[0].name: X})
    names = [
        name for name in ("predict", "predict_proba", "decision_function") if hasattr(model, name)
    ]
    for values, name in zip(found, names, strict=True):
        assert_allclose(values, getattr(model, name)(X))
    for name in ("m.liblinear", "m.sql"):
        with pytest.raises(ValueError, match="several labels"):
            mf.export(model, tmp_path / name)
    report = mf.explain(model, X, y)
    assert_allclose(report.coefficients.loc["sport", "weight"], model.coef_[1])
    assert "sport" in report.to_html()


def test_skl2onnx():
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    mf.register_skl2onnx()
    model = clone(MODELS[1]).fit(X, Y)
    converted = to_onnx(model, X, options={"zipmap": False}).SerializeToString()
    labels, chances = onnxruntime.InferenceSession(converted).run(None, {"X": X})
    assert_array_equal(labels, model.predict(X))
    assert_allclose(chances, model.predict_proba(X))


@pytest.mark.parametrize("model", [mf.LinearSVC(), mf.PathCV(mf.LinearSVC())])
def test_bad_labels_are_named(model):
    y = pd.DataFrame(Y, columns=["news", "sport", "art"])
    with pytest.raises(ValueError, match=r"label 'art' never occurs.*Drop that column"):
        model.fit(X, y.assign(art=0))
    with pytest.raises(ValueError, match="label 1 never occurs"):
        model.fit(X, Y, 1 - Y[:, 1])
    with pytest.raises(ValueError, match="label 'art' is in every row"):
        model.fit(X, y.assign(art=True))
    for cell in (2, pd.NA):
        faulty = y.astype("Int64")
        faulty.loc[7, "sport"] = cell
        with pytest.raises(ValueError, match=r"row 7 of label 'sport'.*only 0 and 1"):
            model.fit(X, faulty)


def test_what_labels_do_not_support_is_refused():
    with pytest.raises(ValueError, match="use LogisticRegression"):
        mf.LinearSVC(probability=True).fit(X, Y)
    with pytest.raises(ValueError, match="Use sample_weight"):
        mf.RidgeClassifier(class_weight="balanced").fit(X, Y)
    for model in (mf.SVC(), mf.LogisticRegressionCV()):
        with pytest.raises(ValueError, match="For several labels a row, use LinearSVC"):
            model.fit(X, Y)
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        mf.LinearSVC().fit(X, [["news", "art"], ["art"]] * 45)


def test_labels_of_nullable_types_are_scored():
    model, y = mf.LinearSVC().fit(X, Y), pd.DataFrame(Y).astype("boolean")
    assert model.score(X, y) == (model.predict(X) == Y).all(axis=1).mean()


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("metric", [brier_score_loss, log_loss])
def test_a_score_of_probabilities_is_the_mean_over_the_labels(metric, n_labels):
    y, name = Y[:, :n_labels], metric.__name__.removesuffix("_score_loss")

    def loss(chances):
        pairs = zip(y.T, np.broadcast_to(chances, y.shape).T, strict=True)
        return np.mean([metric(*pair, sample_weight=WEIGHTS) for pair in pairs])

    def search(scoring):
        every = np.arange(len(y))
        model = mf.PathCV(mf.LogisticRegression(), grid=[1], scoring=scoring, cv=[(every, every)])
        assert model.fit(X, y, WEIGHTS).score(X, y, WEIGHTS) == pytest.approx(model.best_score_)
        return model

    model = search({"brier": "neg_brier_score", "log_loss": "neg_log_loss"}[name])
    assert model.best_score_ == pytest.approx(-loss(model.predict_proba(X)))
    share = -model.best_score_ / loss(np.average(y, axis=0, weights=WEIGHTS))
    assert search(f"d2_{name}_score").best_score_ == pytest.approx(1 - share)


def test_a_search_scores_sparse_labels_by_a_scorer_that_needs_dense_ones():
    search = mf.PathCV(MODELS[0], grid=[1.0], scoring="roc_auc").fit(X, Y)
    assert search.score(X, sp.csr_array(Y)) == search.score(X, Y)

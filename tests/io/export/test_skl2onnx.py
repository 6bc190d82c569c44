"""Users' own pipelines convert with skl2onnx."""

import numpy as np
import pytest
from fixtures.exported import assert_close, data, quietly, session_of, wines
from fixtures.models import examples
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import marginfit as mf

# skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
OPSETS = {"": 17, "ai.onnx.ml": 3}


@pytest.fixture(autouse=True, scope="module")
def _registered():
    mf.register_skl2onnx()


def converted(model, X, target_opset=OPSETS, **options):
    proto = to_onnx(model, X[:1], target_opset=target_opset, options=options or None)
    feed = {name: X[[name]].to_numpy() for name in X} if hasattr(X, "columns") else {"X": X}
    return session_of(proto.SerializeToString()).run(None, feed)


def test_every_estimator():
    for name, (model, rows) in examples().items():
        if name.startswith(("Table", "Pipeline", "Stability", "SVC, precomputed")):
            continue
        X = rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)
        found, predicted = converted(model, X)[0], model.predict(rows)
        if predicted.dtype.kind == "f":
            assert_close(found, predicted.reshape(len(X), -1))
        else:
            assert np.ravel(found).tolist() == predicted.tolist(), name


@pytest.mark.parametrize("classes", ["two", "many"])
@pytest.mark.parametrize("inner", [mf.LogisticRegression(), mf.SVC(probability=True)], ids=repr)
def test_float64_inside_classifiers_of_scikit_learn(inner, classes):
    X, y = data(classes)
    both = [("a", inner), ("b", inner)]
    for model in (
        OneVsRestClassifier(inner),
        CalibratedClassifierCV(inner, cv=2),
        ensemble.VotingClassifier(both, voting="soft", flatten_transform=False),
        ensemble.BaggingClassifier(inner, 2, random_state=0),
        ensemble.StackingClassifier(both, inner, cv=2),
    ):
        found = converted(model.fit(X, y), X, zipmap=False)[1]
        assert_allclose(found, model.predict_proba(X), atol=1e-6, err_msg=repr(model))


@pytest.mark.parametrize("inner", [mf.Ridge(), mf.SVR()], ids=repr)
def test_float64_inside_regressors_of_scikit_learn(inner):
    X, y = data("quantity")
    both = [("a", inner), ("b", inner)]
    for model in (
        ensemble.VotingRegressor(both),
        ensemble.BaggingRegressor(inner, 2, random_state=0),
        ensemble.StackingRegressor(both, inner, cv=2),
    ):
        assert_close(converted(model.fit(X, y), X)[0].ravel(), model.predict(X))


def test_one_against_the_rest_is_refused_where_skl2onnx_would_misread_the_score():
    X, y = data("two")
    with pytest.raises(ValueError, match="Convert the LinearSVC alone"):
        converted(OneVsRestClassifier(mf.LinearSVC()).fit(X, y), X, zipmap=False)


@pytest.mark.parametrize("model", [mf.LogisticRegression(), mf.SVC(kernel="laplacian")], ids=repr)
def test_no_rows(model):
    X, y = data("many")
    proto = to_onnx(model.fit(X, y), X[:1], options={"zipmap": False})
    found = session_of(proto.SerializeToString()).run(None, {"X": X[:0]})
    assert [each.shape for each in found] == [(0,), (0, 5)]


def test_a_column_transformer_in_float32():
    frame = wines().astype(dict.fromkeys(["ash", "scores", "hue"], np.float32))
    frame = frame.assign(strength=frame.strength.fillna("none"))
    y = frame.pop("cultivar")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["ash", "scores", "hue"]),
        (OneHotEncoder(handle_unknown="ignore"), ["strength", "dark"]),
    )
    model = make_pipeline(columns, mf.SVC(p=1.5, probability=True)).fit(frame, y)
    frame.loc[3, "strength"] = "rosé"
    labels, by_label = converted(model, frame.astype({"strength": object, "dark": object}))
    assert labels.tolist() == model.predict(frame).tolist()
    found = [[row[label] for label in model.classes_] for row in by_label]
    assert_allclose(found, model.predict_proba(frame), atol=1e-5)


@pytest.mark.parametrize("target_opset", [13, 18, 21])
def test_a_search_over_a_pipeline_with_options(target_opset):
    X, y = data("two")
    tuned = make_pipeline(PCA(3), mf.SVC(kernel="laplacian", probability=True))
    search = quietly(mf.PathCV(tuned, grid=[1.0], cv=2).fit, X, y)
    assert_close(converted(search, X, target_opset, zipmap=False)[1], search.predict_proba(X))
    scores = converted(search, X, target_opset, zipmap=False, raw_scores=True)[1]
    assert_close(scores, np.outer(search.decision_function(X), [-1, 1]))


def test_stability_selection_as_a_step():
    X, y = data("quantity")
    model = make_pipeline(mf.StabilitySelection(mf.Lasso()), mf.Ridge()).fit(X, y)
    assert 0 < model[-1].n_features_in_ < X.shape[1]
    assert_close(converted(model, X)[0][:, 0], model.predict(X))


def test_an_old_opset_is_refused():
    model, X = examples()["LinearSVR"]
    with pytest.raises(ValueError, match="target_opset of at least 13"):
        converted(model, X, 12)

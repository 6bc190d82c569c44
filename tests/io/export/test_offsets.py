"""No format drops the offset that an estimator was fitted with."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from fixtures import linear
from fixtures.orchard import run
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import marginfit as mf

X, THREE = linear.classes(60, 4, 3)
OFFSETS = np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.parametrize(
    ("model", "y", "width"),
    [
        (mf.PoissonRegressor(), THREE, 1),
        (mf.Ridge(), X[:, :3], 1),
        (mf.Ridge(), X[:, :3], 3),
        (mf.LogisticRegression(), THREE, 3),
        (mf.LinearSVC(probability=True), THREE > 0, 1),
    ],
)
def test_onnx_takes_it_as_an_input(model, y, width, tmp_path):
    offset = OFFSETS[:, :width].copy()
    mf.export(model.fit(X, y, offset=offset), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    name = "probabilities" if is_classifier(model) else "prediction"
    expected = getattr(model, "predict_proba", model.predict)(X, offset=offset)
    assert_allclose(session.run([name], {"X": X, "offset": offset})[0], expected)


def test_a_table_of_weights_has_a_row_for_it(tmp_path):
    model = mf.LinearSVC(probability=True).fit(X, THREE > 0, offset=OFFSETS[:, 0])
    mf.save(model, tmp_path / "model.mfit")
    assert run("export", tmp_path / "model.mfit", "-o", tmp_path / "weights.csv").status == 0
    weights = pd.read_csv(tmp_path / "weights.csv", index_col=0).squeeze()
    assert weights.index[-1] == "(offset)"
    scores = np.column_stack([np.ones(60), X, OFFSETS[:, 0]]) @ weights
    assert_allclose(scores, model.decision_function(X, offset=OFFSETS[:, 0]))


def test_the_other_formats_refuse_it(tmp_path):
    model = mf.LinearSVC().fit(X, THREE, offset=OFFSETS)
    with pytest.raises(ValueError, match="fitted with an offset"):
        mf.export(model, tmp_path / "model.liblinear")
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    mf.register_skl2onnx()
    with pytest.raises(ValueError, match="fitted with an offset"):
        to_onnx(model, X[:1])

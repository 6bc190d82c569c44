"""What a format cannot hold is named, and no file is written or changed."""

import re
import sys
from functools import cache

import pytest
from fixtures.business import reviews, takings
from fixtures.exported import data, quietly, wines
from fixtures.models import examples
from fixtures.orchard import run
from sklearn import svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import marginfit as mf


class Shifted(mf.Ridge):
    def predict(self, X):
        return super().predict(X) + 1.0


@cache
def models():
    (X, y), text, dated, wine = data("many"), reviews(60), takings(60), wines()
    quick = {"alpha": 1, "folds": 2}
    return {name: model for name, (model, _) in examples().items()} | {
        "text": quietly(mf.TableRegressor(text="review", **quick).fit, text, text.pop("nights")),
        "dates": quietly(mf.TableRegressor(**quick).fit, dated, dated.pop("takings")),
        "categories": quietly(mf.TableRegressor(**quick).fit, wine, wine.pop("hue")),
        "offset": quietly(
            mf.TableRegressor(offset="scores", **quick).fit,
            wine[["ash", "scores"]],
            wine.ash.fillna(2).to_numpy() ** 2,
        ),
        "curves": quietly(mf.TableRegressor(model="gamma", terms="curves", **quick).fit, X, 2.0**y),
        "laplacian": mf.SVR(kernel="laplacian").fit(X, y),
        "callable": mf.SVR(kernel=lambda A, B: A @ B.T).fit(X, y),
        "weighted": mf.SVC(probability=True, class_weight={1: 3}).fit(X, y),
        "pairs": mf.SVC(kernel="linear").fit(X, y),
        "clipped": make_pipeline(MinMaxScaler(clip=True), mf.Ridge()).fit(X, y),
        "words": make_pipeline(TfidfVectorizer(), mf.Ridge()).fit(text.review, y[:60]),
        "zeros": make_pipeline(SimpleImputer(missing_values=0), mf.Ridge()).fit(X, y),
        "unfitted": make_pipeline(StandardScaler(), mf.SVC()),
        "no refit": quietly(mf.PathCV(mf.Ridge(), grid=[1.0], refit=False).fit, X, y),
        "foreign": svm.SVC().fit(X, y),
        "subclass": Shifted().fit(X, y),
    }


@pytest.mark.parametrize(
    ("name", "suffix", "message"),
    [
        ("text", "onnx", "'review' has free text"),
        ("text", "liblinear", "'review' has free text"),
        ("text", "sql", "'review' has free text"),
        ("SVR", "sql", "has the kernel"),
        ("pairs", "sql", "pairs of classes"),
        ("dates", "liblinear", "'when' has dates"),
        ("categories", "liblinear", "'strength' has categories"),
        ("offset", "liblinear", "'scores' has an offset"),
        ("SVC, precomputed", "onnx", "A precomputed kernel"),
        ("callable", "libsvm", "A callable kernel"),
        ("laplacian", "libsvm", "kernel 'laplacian'"),
        ("weighted", "libsvm", "weighted classes"),
        ("Ridge", "libsvm", "no support vectors"),
        ("SVR", "liblinear", "kernel 'poly'"),
        ("SVR", "csv", "table of weights cannot"),
        ("pairs", "liblinear", "pairs of classes"),
        ("PoissonRegressor", "liblinear", "exponential"),
        ("MultiTaskLasso", "liblinear", "several targets"),
        ("Pipeline", "onnx", "(?s)Nystroem.*register_skl2onnx"),
        ("clipped", "onnx", "MinMaxScaler"),
        ("words", "liblinear", "TfidfVectorizer"),
        ("zeros", "onnx", "SimpleImputer"),
        ("StabilitySelection", "onnx", "StabilitySelection cannot"),
        ("unfitted", "onnx", "not fitted"),
        ("no refit", "onnx", "refit=True"),
        ("foreign", "onnx", "marginfit's estimators"),
        ("subclass", "onnx", "Shifted cannot"),
        ("Ridge", "model", "does not tell the format"),
    ],
)
def test_refusal(name, suffix, message, tmp_path):
    (path := tmp_path / f"old.{suffix}").write_text("old")
    with pytest.raises(ValueError, match=message):
        mf.export(models()[name], path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "name", ["curves", "text", "dates", "PoissonRegressor", "MultiTaskLasso", "weighted", "pairs"]
)
def test_a_refusal_suggests_just_the_formats_that_hold_the_model(name, tmp_path):
    holding, suggested = set(), []
    for format in ("sql", "onnx", "libsvm", "liblinear", "weights"):
        try:
            quietly(mf.export, models()[name], tmp_path / "model", format=format)
            holding.add(format)
        except ValueError as error:
            suggested.append(re.search(r"Export it as (.*?)\.", str(error))[1].split(" or "))
    assert suggested
    assert all(set(each) == holding for each in suggested)


def test_a_model_is_not_written_without_its_range_file(tmp_path):
    (tmp_path / "model.libsvm.range").mkdir()
    model = make_pipeline(StandardScaler(), mf.SVC()).fit(*data("two", scaled=False))
    with pytest.raises(OSError, match=r"model\.libsvm\.range"):
        mf.export(model, tmp_path / "model.libsvm")
    assert [each.name for each in tmp_path.iterdir()] == ["model.libsvm.range"]


def test_the_command_without_the_extra_or_onto_its_own_input(tmp_path, monkeypatch):
    mf.save(models()["Ridge"], saved := tmp_path / "model.mfit")
    assert "named twice" in run("export", saved, "-o", saved, "--format", "weights").refusal()
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "marginfit[onnx]" in run("export", saved, "-o", tmp_path / "model.onnx").refusal()
    assert run("export", saved, "-o", tmp_path / "weights.csv").status == 0

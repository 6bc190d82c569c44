"""The pipelines that people build for raw tables come back whole."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from fixtures.business import reviews
from fixtures.orchard import orchard, run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, feature_selection, impute, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline, make_union

import marginfit as mf


def with_types(frame, seed):
    """Codes that look like numbers, truth values, whole numbers, and a category with gaps."""
    rng, n = np.random.default_rng(seed), len(frame)
    return frame.assign(
        plot=rng.choice(["007", "7", "12"], n),
        netted=rng.random(n) < 0.5,
        age=rng.choice([1, 2, 3, 9], n, p=[0.5, 0.4, 0.05, 0.05]),
        graft=pd.Series(rng.choice(np.array(["NA", "b", "c", np.nan], object), n), dtype=object),
    )


TREES = with_types(orchard(), 0)
NEW = with_types(orchard(30, seed=1).assign(soil=["peat", "clay", np.nan] * 10), 1)
NUMBERS = ["girth", "frost"]


def columns(*steps, **options):
    return make_column_transformer(*steps, **options)


def filled(*steps):
    scaled = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), *steps)
    return columns((scaled, NUMBERS))


STEPS = [
    columns(
        (impute.SimpleImputer(strategy="median", add_indicator=True), ["frost"]),
        (preprocessing.StandardScaler(), slice(2, 3)),
        (
            make_pipeline(
                impute.SimpleImputer(strategy="constant", fill_value="none"),
                preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=2),
            ),
            ["soil", "fenced"],
        ),
        (text.TfidfVectorizer(ngram_range=(1, 2), stop_words="english"), "owner"),
    ),
    columns(
        (impute.SimpleImputer(), make_column_selector(dtype_include=np.floating)),
        (preprocessing.OneHotEncoder(drop="if_binary", sparse_output=False), ["fenced"]),
        ("drop", ["owner", "soil"]),
        ("drop", ["plot", "graft"]),
        remainder="passthrough",
    ).set_output(transform="pandas"),
    columns(
        (preprocessing.OrdinalEncoder(), ["fenced"]),
        (preprocessing.TargetEncoder(), ["soil"]),
        (
            make_pipeline(
                text.CountVectorizer(), text.TfidfTransformer(), decomposition.TruncatedSVD()
            ),
            "owner",
        ),
    ),
    columns(
        (preprocessing.OneHotEncoder(drop="first"), ["plot", "netted", "graft"]),
        (preprocessing.OneHotEncoder(min_frequency=20, handle_unknown="ignore"), ["age", "owner"]),
        (preprocessing.OrdinalEncoder(max_categories=3, encoded_missing_value=-1), ["graft"]),
        (impute.SimpleImputer(strategy="constant"), ["age"]),
        (impute.MissingIndicator(), NUMBERS),
    ),
    make_pipeline(
        columns((impute.SimpleImputer(strategy="most_frequent"), ["plot", "age", "graft"])),
        columns((preprocessing.OneHotEncoder(), [0, 2]), remainder=preprocessing.StandardScaler()),
    ),
    filled(preprocessing.PolynomialFeatures(), feature_selection.VarianceThreshold()),
    filled(preprocessing.SplineTransformer(knots="quantile", extrapolation="linear")),
    filled(preprocessing.SplineTransformer(extrapolation="periodic", sparse_output=True)),
    filled(make_union(decomposition.PCA(), preprocessing.Normalizer())),
    filled(
        preprocessing.PowerTransformer(standardize=False),
        preprocessing.QuantileTransformer(n_quantiles=9),
    ),
    filled(preprocessing.KBinsDiscretizer(), feature_selection.SelectFromModel(mf.LinearSVC())),
]


@pytest.mark.parametrize("step", STEPS)
def test_a_pipeline_predicts_names_its_columns_and_refits(step, tmp_path):
    X, new = TREES.drop(columns="bears"), NEW.drop(columns="bears")
    model = make_pipeline(clone(step), mf.LogisticRegression()).fit(X, TREES.bears)
    mf.save(model, tmp_path / "model")
    loaded = mf.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    assert_array_equal(loaded[0].get_feature_names_out(), model[0].get_feature_names_out())
    assert re.sub("0x.*>", "", repr(loaded)) == re.sub("0x.*>", "", repr(model))
    assert clone(loaded).fit(X, TREES.bears)[-1].certificate_.converged
    assert '"_' not in zipfile.ZipFile(tmp_path / "model").read("model.json").decode()

    NEW.iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    written = run("predict", tmp_path / "model", tmp_path / "new.csv", "--probabilities").frame()
    assert_allclose(written.probability_yes, model.predict_proba(new)[:, 1], rtol=1e-12)


def test_the_shell_needs_only_the_columns_in_use_and_names_an_unseen_category(tmp_path):
    step = columns((preprocessing.OneHotEncoder(handle_unknown="ignore"), ["soil"]))
    model = make_pipeline(step, mf.LinearSVC()).fit(TREES, TREES.bears)
    mf.save(model, tmp_path / "model")
    NEW[["soil", "bears"]].to_csv(tmp_path / "new.csv", index=False)
    found = run(
        "evaluate", tmp_path / "model", tmp_path / "new.csv", "-t", "bears", "--json"
    ).json()
    assert found["scores"]["accuracy"] == model.score(NEW, NEW.bears)
    assert "'peat' in column 'soil', line 2" in found["warnings"][0]


def test_the_shell_finds_the_text_for_a_pipeline_of_texts(tmp_path):
    frame = reviews()[["mood", "review"]]
    model = make_pipeline(text.TfidfVectorizer(), mf.LinearSVC()).fit(frame.review, frame.mood)
    mf.save(model, tmp_path / "model")
    frame.to_csv(tmp_path / "new.csv", index=False)
    outcome = run("predict", tmp_path / "model", tmp_path / "new.csv", "--scores")
    assert_allclose(outcome.frame().score, model.decision_function(frame.review))
    assert "'review'" in outcome.err


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (text.TfidfVectorizer(tokenizer=str.split), "TfidfVectorizer.tokenizer, a function"),
        (text.TfidfVectorizer(input="filename"), "reads files"),
        (preprocessing.PowerTransformer(), "followed by a StandardScaler"),
        (preprocessing.FunctionTransformer(np.log1p), "FunctionTransformer.func"),
    ],
)
def test_a_step_that_holds_code_is_named(step, cause, tmp_path):
    with pytest.raises(TypeError, match=cause):
        mf.save(make_pipeline(step, mf.Ridge()), tmp_path / "model")


@pytest.mark.parametrize("extrapolation", ["periodic", "continue", "constant"])
@pytest.mark.parametrize("stored", [True, "periodic"])
def test_splines_extrapolate_alike_whichever_release_stored_them(extrapolation, stored, tmp_path):
    X = np.column_stack([np.linspace(0.0, 1.0, 20), np.ones(20)])
    step = preprocessing.SplineTransformer(extrapolation=extrapolation).fit(X)
    expected = step.transform(X * [2.3, 1.0])
    for spline in step.bsplines_:
        spline.extrapolate = stored
    mf.save(step, tmp_path / "model")
    assert_array_equal(mf.load(tmp_path / "model").transform(X * [2.3, 1.0]), expected)

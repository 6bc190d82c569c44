"""The pipelines that people build for raw tables come back whole."""

import numpy as np
import pytest
from fixtures.orchard import orchard
from numpy.testing import assert_array_equal
from sklearn import decomposition, feature_selection, impute, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline, make_union

import marginfit as mf

TREES, NEW = orchard(), orchard(30, seed=1).assign(soil=["peat", "clay", np.nan] * 10)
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
        (impute.KNNImputer(), make_column_selector(dtype_include=np.floating)),
        (preprocessing.OneHotEncoder(drop="if_binary", sparse_output=False), ["fenced"]),
        ("drop", ["owner", "soil"]),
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
    filled(preprocessing.PolynomialFeatures(), feature_selection.VarianceThreshold()),
    filled(make_union(decomposition.PCA(), preprocessing.Normalizer())),
    filled(preprocessing.PowerTransformer(), preprocessing.QuantileTransformer(n_quantiles=9)),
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
    assert clone(loaded).fit(X, TREES.bears)[-1].certificate_.converged


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (text.TfidfVectorizer(tokenizer=str.split), "TfidfVectorizer.tokenizer, a function"),
        (text.TfidfVectorizer(input="filename"), "reads files"),
        (preprocessing.FunctionTransformer(np.log1p), "FunctionTransformer.func"),
    ],
)
def test_a_step_that_holds_code_is_named(step, cause, tmp_path):
    with pytest.raises(TypeError, match=cause):
        mf.save(make_pipeline(step, mf.Ridge()), tmp_path / "model")

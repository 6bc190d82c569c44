"""The table estimators, with their intervals and reasons."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixtures.business import claims, reviews, takings
from fixtures.orchard import orchard, run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit as mf
from marginfit.tables.intervals import interval

TREES = orchard()
X, Y = TREES.drop(columns="bears"), TREES.bears


def inapplicable_checks(estimator):
    cause = "Copies of a row fall into several folds, and count in the columns' scales."
    return {"check_sample_weight_equivalence_on_dense_data": cause}


@pytest.mark.filterwarnings("ignore::marginfit.tables.messages.DataWarning")
@parametrize_with_checks(
    [mf.TableClassifier(p=2, C=1, folds=2), mf.TableRegressor(alpha=0.01, folds=2)],
    expected_failed_checks=inapplicable_checks,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_lone_column_of_text_and_an_array_in_place_of_a_frame():
    frame = reviews()
    model = mf.TableClassifier(p=2, C=1, folds=2).fit(frame.review, frame.mood)
    assert_array_equal(model.predict(pl.from_pandas(frame.review)), frame.mood)
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(model.predict(frame[["review"]].to_numpy()), frame.mood)


def test_counts_and_survival_are_scored_as_their_estimators_are():
    shop = takings(100)
    frame, y = (
        shop[["staff"]].assign(open=np.resize([1, 1, 0], 100)),
        shop.takings + 30 * shop.staff,
    )
    model = mf.TableRegressor(event="open", alpha=0.1, folds=2).fit(frame, y)
    inner, encoded = model.model_.estimator, model.model_.transform(frame)
    assert model.score(frame, y) == pytest.approx(inner.score(encoded, np.c_[y, frame.open]))
    model = mf.TableRegressor(model="poisson", alpha=0.1, folds=2).fit(frame, y)
    inner, encoded = model.model_.estimator, model.model_.transform(frame)
    assert model.score(frame, y, frame.staff) == pytest.approx(inner.score(encoded, y, frame.staff))


def test_pandas_polars_the_shell_and_a_file_agree(tmp_path):
    TREES.to_csv(tmp_path / "trees", index=False)
    flags = "-p", 2, "--threshold", "recall=0.9", "--group", "soil", "--class-weight", "no=2"
    found = run("fit", tmp_path / "trees", *flags, "-o", tmp_path / "m", "--json").json()
    model = mf.TableClassifier(p=2, threshold="recall=0.9", group="soil", class_weight={"no": 2})
    assert model.fit(X, Y).summary_["held_out"] == found["held_out"]
    mf.save(model, tmp_path / "python")
    frame = pl.from_pandas(X)
    polar = clone(model).fit(frame, pl.from_pandas(Y))
    for other in (
        mf.load(tmp_path / "m"),
        mf.load(tmp_path / "python"),
        polar,
        pickle.loads(pickle.dumps(model)),
    ):
        assert_allclose(other.predict_proba(frame), model.predict_proba(X))
        assert_array_equal(other.predict(X), model.predict(X))
    written = run("predict", tmp_path / "python", tmp_path / "trees").frame()
    assert_array_equal(written.prediction, model.predict(X))


@pytest.mark.parametrize("labels", [("a", "B"), ("10", "9"), (True, False), (7, -1)])
def test_classes_are_those_of_y_in_numpys_order(labels):
    y = np.where(Y == "yes", *labels)
    model = mf.TableClassifier(p=2, C=1).fit(X, y)
    assert_array_equal(model.classes_, np.unique(y), strict=True)
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))
    scores, effects = model.decision_function(X), model.reasons(X, 99).filter(like="_effect")
    assert_allclose(effects.sum(axis=1), scores - scores.mean(), atol=1e-9)
    assert cross_val_score(model, X, y, cv=2, scoring="roc_auc").min() > 0.85


def test_arrays_and_weights():
    numbers, weights = X[["girth"]].to_numpy(), np.resize([1, 0, 2], len(X))
    y = (Y == "yes").to_numpy(float)
    model = mf.TableRegressor(alpha=0).fit(numbers, y, weights)
    expected = mf.Ridge(0.0).fit(numbers, y, weights).predict(numbers)
    assert_allclose(model.predict(numbers), expected.clip(0.0))
    assert "data" not in mf.explain(model, numbers, y, weights).notes


@pytest.mark.parametrize(
    ("options", "frame", "cause"),
    [
        ({"kernel": "rfb"}, X, "kernel"),
        ({"folds": 1}, X, "folds"),
        ({"tol": 0}, X, "above 0"),
        ({"group": X.soil}, X, "name of one column"),
        ({"ignore": [1]}, X, "not positions"),
        ({"positive": "no"}, X, "not a truth value"),
        ({"metric": len}, X, "name of a scikit-learn scorer"),
        ({}, TREES, "holds the target"),
        ({}, X[1:], "119 rows"),
    ],
)
def test_mistakes_are_named(options, frame, cause):
    with pytest.raises(ValueError, match=cause):
        mf.TableClassifier(**options).fit(frame, Y)


def test_dask_collections_are_refused():
    array = pytest.importorskip("dask.array").from_array(X[["girth"]].to_numpy())
    with pytest.raises(TypeError, match="Dask collection"):
        mf.TableRegressor().fit(array, X.frost)


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "rbf", "p": 2, "C": 30, "gamma": 0.02, "epsilon": 0}]
)
def test_intervals_cover_new_rows(options):
    shop, new = takings(1500), takings(2000, seed=1)
    model = mf.TableRegressor(**options).fit(shop[["when", "staff"]], shop.takings)
    for level in (0.5, 0.9):
        lower, upper = model.predict_interval(new, level).T
        assert new.takings.between(lower, upper).mean() == pytest.approx(level, abs=0.06)


def test_an_interval_takes_the_conformal_rank():
    errors = np.arange(1.0, 20.0)
    assert interval(mf.Ridge(), errors, None, np.zeros(1), 0.9).tolist() == [[-18.0, 18.0]]
    with pytest.raises(ValueError, match=r"Ask for 0\.95 or less"):
        interval(mf.Ridge(), errors, None, np.zeros(1), 0.96)


@pytest.mark.parametrize(
    ("frame", "target"),
    [(takings(), "takings"), (reviews(), "mood"), (claims()[0], "verdict"), (TREES, "soil")],
)
def test_all_reasons_sum_to_the_score_less_its_mean(frame, target, tmp_path):
    frame.to_csv(tmp_path / "rows", index=False)
    assert run("fit", tmp_path / "rows", "-t", target, "-p", 2, "-o", tmp_path / "m").status == 0
    found = run("predict", tmp_path / "m", tmp_path / "rows", "--reasons", 99).frame()
    model = mf.load(tmp_path / "m")
    scores = getattr(model, "decision_function", model.predict)(frame)
    moved = scores - scores.mean(axis=0)
    if moved.ndim == 2:
        moved = moved[np.arange(len(frame)), scores.argmax(axis=1)]
    effects = found.filter(like="_effect")
    assert_allclose(effects.sum(axis=1), moved, atol=1e-9)
    assert (np.diff(effects.abs(), axis=1) <= 0.0).all()
    assert set(found.reason_1) <= set(frame)


@pytest.mark.parametrize("levels", [("a", "a", "b"), ("a", "a", "b", "c")])
def test_a_kernels_reason_compares_a_level_with_the_real_ones(levels):
    frame = X[["girth"]].assign(kind=np.resize(levels, len(X)))
    model = mf.TableClassifier(kernel="rbf", p=1, C=1, gamma=1, folds=2).fit(frame, Y)
    usual = np.mean([model.decision_function(frame.assign(kind=each)) for each in levels], axis=0)
    found = model.reasons(frame, 2)
    effects = np.where(found.reason_1 == "kind", found.reason_1_effect, found.reason_2_effect)
    assert_allclose(effects, model.decision_function(frame) - usual, atol=1e-12)


def test_a_kernels_reasons_and_refusals(tmp_path):
    model = mf.TableClassifier(kernel="rbf", p=1, C=1, gamma=0.1).fit(X, Y)
    widest = X.nlargest(3, "girth")
    found = model.reasons(widest, 1)
    assert found.reason_1.tolist() == ["girth"] * 3
    assert (found.reason_1_effect > 0.0).all()
    assert_allclose(pd.to_numeric(found.reason_1_value), widest.girth)
    mf.save(model, tmp_path / "m")
    X.to_csv(tmp_path / "rows", index=False)
    assert (
        "for a quantity"
        in run("predict", tmp_path / "m", tmp_path / "rows", "--interval", 0.9).refusal()
    )


@pytest.mark.filterwarnings("ignore:Column 'age' alone")
@pytest.mark.parametrize("right", [True, False])
@pytest.mark.parametrize("dtype", ["category", "interval"])
def test_bands_are_written_as_pandas_writes_them(right, dtype):
    ages = np.random.default_rng(0).uniform(0, 30, 200)
    bands = pd.DataFrame({"age": pd.cut(ages, [0, 9.5, 20], right=right).astype(dtype)})
    model = mf.TableRegressor(alpha=1e-6).fit(bands, 1.0 * (ages > 9.5) - 5.0 * (ages > 20))
    written = pd.read_csv(io.StringIO(bands.assign(row=0).to_csv()))
    assert set(model.effects()["value"][1:]) == {None, *written.age.dropna()}
    assert_allclose(model.predict(written), model.predict(bands))


def test_bands_find_the_levels_that_earlier_releases_stored():
    stored = pd.DataFrame({"age": ["{'left': 0, 'right': 10}", "{'left': 10, 'right': 20}"] * 6})
    model = mf.TableRegressor(alpha=1e-6).fit(stored, [-1.0, 2.0, -1.5, 2.5] * 3)
    bands = pd.DataFrame({"age": pd.cut([15, 5], [0, 10, 20])})
    assert_allclose(model.predict(bands), [2.25, -1.25], rtol=1e-5)
    schema = model.model_._schema  # whose old pickles hold the codes under the old keys alone
    vars(schema)["_codes"] = [{level: code for code, level in enumerate(schema.levels[0])}]
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(bands), [2.25, -1.25], rtol=1e-5)


def test_bands_of_durations_are_spelled_as_earlier_releases_stored_them():
    bands = pd.DataFrame({"wait": pd.cut(pd.to_timedelta([1, 9] * 6, "D"), 2)})
    model = mf.TableRegressor(alpha=1e-6).fit(bands, [-1.0, 2.0, -1.5, 2.5] * 3)
    assert all(level.startswith("{'left': ") for level in model.effects()["value"].dropna())


@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_a_missing_category_that_training_never_had_is_pointed_out(terms):
    rng = np.random.default_rng(0)
    sales = pd.DataFrame({"channel": rng.choice(["web", "shop", "trade"], 300, p=[0.8, 0.1, 0.1])})
    model = mf.TableRegressor(terms=terms).fit(sales, rng.normal(9.0 * (sales.channel == "trade")))
    with pytest.warns(UserWarning, match="no missing cell.*'channel', row 4"):
        predicted = model.predict(pd.DataFrame({"channel": ["web", "shop", "trade", None]}))
    assert predicted[3] == pytest.approx(predicted[:3].mean(), rel=1e-3)

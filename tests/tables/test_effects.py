"""``effects()``: the terms add up to the score, and their bands cover the truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator

import marginfit as mf

PLANS = ["<b>basic</b>", "gold", "plus"]


def shop(seed=0, n_rows=1500):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.uniform(20, 70, n_rows), "price": random.random(n_rows)})
    X["plan"] = random.choice(PLANS, n_rows, p=[0.2, 0.5, 0.3])
    score = np.sin(X["age"] / 8) + 2.0 * (X["plan"] == "gold") * X["price"]
    return X, score.to_numpy(), random


def summed(effects, X, column="effect"):
    """Each term's value in each row, read from the frame as a user would."""
    found = {"(base)": np.full(len(X), effects[column].iloc[0])}
    for term, lines in effects[1:].groupby("term", sort=False):
        names, grids, cells = term.split(" × "), [], []
        for name, key in zip(names, ["value", "value_2"], strict=False):
            nodes = list(lines[key].unique())
            grids.append(range(len(nodes)) if name == "plan" else nodes)
            cells.append(X[name].map(nodes.index) if name == "plan" else X[name])
        table = lines[column].to_numpy().reshape([len(grid) for grid in grids])
        found[term] = RegularGridInterpolator(grids, table)(np.column_stack(cells))
    return pd.DataFrame(found)


@pytest.fixture(scope="module")
def fitted():
    X, score, random = shop()
    return mf.TableRegressor(terms="pairs").fit(X, score + 0.3 * random.normal(size=len(X))), X


def test_effects_add_up_to_the_prediction_and_are_the_reasons(fitted):
    model, X = fitted
    parts = summed(model.effects(), X)
    assert_allclose(parts.sum(axis=1), model.predict(X), atol=1e-9)
    assert_allclose(parts.iloc[:, 1:].mean(), 0.0, atol=1e-9)
    reasons = model.reasons(X, 1)
    expected = [parts.loc[row, term] for row, term in reasons["reason_1"].items()]
    assert_allclose(reasons["reason_1_effect"], expected, atol=1e-9)


def test_a_pair_leaves_each_column_its_own_effect(fitted):
    model, X = fitted
    effects = model.effects()
    pair = summed(effects, X)["price × plan"]
    assert_allclose(pair.groupby(X["plan"]).mean(), 0.0, atol=0.03)  # it spans ±0.5
    price = effects.query("term == 'price'")  # half of the rows have a slope of 2
    assert_allclose(price["effect"], price["value"].astype(float) - 0.5, atol=0.1)
    assert_allclose(effects.groupby("term")["density"].sum(), 1.0)


def test_bands_cover_the_true_curve():
    covered, widths = [], []
    for seed in range(4):
        X, _, random = shop(seed, 600)
        truth = np.sin(X["age"].to_numpy() / 8)
        model = mf.TableRegressor(terms="curves", folds=2)
        age = model.fit(X, truth + 0.5 * random.normal(size=600)).effects().query("term == 'age'")
        expected = np.sin(age["value"].astype(float) / 8) - truth.mean()
        covered.append(expected.between(age["lower"], age["upper"]).mean())
        widths.append((age["upper"] - age["lower"]).median())
    assert np.mean(covered) > 0.85
    assert np.mean(widths) < 0.3


@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_relativities_multiply_to_the_rate(terms):
    X, score, random = shop()
    X = X.assign(age=(X["age"] // 10).astype(float), price=(4 * X["price"]).round())
    X["years"] = random.uniform(0.2, 1.0, len(X))
    model = mf.TableRegressor(model="poisson", exposure="years", terms=terms, folds=2)
    effects = model.fit(X, random.poisson(X["years"] * np.exp(score))).effects()
    rates = summed(effects, X, "relativity").prod(axis=1)
    assert_allclose(rates * X["years"], model.predict(X), rtol=1e-9)
    assert effects.query("value == 'gold'")["relativity"].item() == 1.0


@pytest.mark.parametrize("terms", ["linear", "curves"])
@pytest.mark.parametrize("labels", [["2", "10"], ["10", "2", "9"]])
def test_each_class_has_its_score(terms, labels):
    X, score, random = shop(n_rows=500)
    ranks = (score + 0.5 * random.normal(size=500)).argsort().argsort()
    y = np.array(labels)[ranks * len(labels) // 500]
    model = mf.TableClassifier(terms=terms, folds=2).fit(X, y)
    effects, scores = model.effects(), model.decision_function(X)
    if len(labels) == 3:
        effects, scores = effects[effects["class"] == model.classes_[0]], scores[:, 0]
    assert_allclose(summed(effects, X).sum(axis=1), scores, atol=1e-9)


def test_dates_and_missing_cells_are_in_the_users_terms(tmp_path):
    X, score, _ = shop(n_rows=400)
    X["day"] = pd.date_range("2020-01-01", periods=400)
    X.loc[::5, "age"] = np.nan
    model = mf.TableRegressor(terms="curves", folds=2).fit(X, score + X.index / 100)
    effects = model.effects()
    assert effects.query("term == 'day: trend'")["value"].tolist() == X["day"][[0, 399]].tolist()
    last = effects.query("term == 'age'").iloc[-1]
    assert (last["value"], last["density"]) == (None, pytest.approx(0.2))
    mf.save(model, tmp_path / "model.mfit")
    pd.testing.assert_frame_equal(mf.load(tmp_path / "model.mfit").effects(), effects)


def test_a_kernel_model_says_why_it_has_none():
    X, score, _ = shop(n_rows=60)
    with pytest.raises(ValueError, match="A kernel model has none"):
        mf.TableRegressor(kernel="rbf", C=1, p=2, gamma=1, epsilon=0.1).fit(X, score).effects()

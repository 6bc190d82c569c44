"""Targets that are never negative, the choice of a log link, and the spread of intervals."""

import numpy as np
import pandas as pd
import pytest
from fixtures.orchard import run
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import marginfit

pytestmark = pytest.mark.filterwarnings("ignore:Held near")

TARGETS = {
    "price": lambda z, rng: np.exp(z + 0.3 * rng.normal(size=len(z))),
    "claims": lambda z, rng: rng.poisson(np.exp(z - 1.5)) * rng.gamma(2, 50, len(z)),
    "hinge": lambda z, rng: np.maximum(z + 1.5 + 0.3 * rng.normal(size=len(z)), 0.0),
    "even": lambda z, rng: z + rng.normal(size=len(z)),
    "waisted": lambda z, rng: z + 0.3 * (0.1 + abs(z)) * rng.normal(size=len(z)),
}
FAR = pd.DataFrame({"a": [-50.0, 50.0], "b": [-50.0, 50.0]})


def table(kind, n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    return X, TARGETS[kind](X.to_numpy() @ [0.7, 0.4], rng)


@pytest.fixture(scope="module")
def prices():
    return marginfit.TableRegressor().fit(*table("price"))


def test_a_log_link_is_kept_only_where_it_wins(prices):
    assert isinstance(prices.model_.estimator, marginfit.TweedieRegressor)
    X, y = table("even")
    assert isinstance(marginfit.TableRegressor().fit(X, y + 6).model_.estimator, marginfit.Ridge)


@pytest.mark.parametrize("named", [{"model": "ridge"}, {"alpha": 1.0}, {"offset": "b"}])
def test_a_named_model_keeps_its_link(named):
    model = marginfit.TableRegressor(**named).fit(*table("price"))
    assert isinstance(model.model_.estimator, marginfit.Ridge)


@pytest.mark.filterwarnings("ignore:Some predictions")
def test_a_fold_that_chose_no_link_leaves_the_intervals_sound():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(3200, 2))
    y = np.maximum(X @ [1, 0.3] + 0.15 * X[:, 0].clip(0) ** 2 + rng.normal(size=3200), 0.0)
    model = marginfit.TableRegressor(terms="linear", folds=4).fit(X[:200], y[:200])
    assert isinstance(model.model_.estimator, marginfit.TweedieRegressor)
    lower, upper = model.predict_interval(X[200:], 0.99).T
    assert np.mean((lower <= y[200:]) & (y[200:] <= upper)) > 0.97
    assert np.median(upper - lower) < 2.0 * y.max()


def test_a_chosen_link_changes_no_score(prices):
    X, y = table("price", seed=1)
    assert prices.score(X, y - 1) == pytest.approx(r2_score(y - 1, prices.predict(X)))
    assert list(prices.summary_["held_out"]["scores"]) == ["rmse", "mae", "r2"]


def test_a_chosen_link_does_not_explode():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 2)), columns=FAR.columns
    )
    y = rng.gamma(50, np.exp(5 * (X.a - X.b)))
    model = marginfit.TableRegressor().fit(X, y)
    with pytest.warns(UserWarning, match="above every training target"):
        assert model.predict(pd.DataFrame({"a": [2.0], "b": [-2.0]})) == 2 * y.max()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "lasso"},
        {"model": "svm", "C": 1, "p": 2},
        {"quantile": 0.2, "alpha": 1e-3},
        {"model": "ridge", "metric": "neg_mean_squared_log_error"},
    ],
)
def test_nothing_is_negative_if_no_target_was(options, tmp_path):
    marginfit.save(marginfit.TableRegressor(**options).fit(*table("hinge")), tmp_path / "m.mfit")
    model = marginfit.load(tmp_path / "m.mfit")
    assert model.predict(FAR)[0] == model.predict_interval(FAR)[0, 0] == 0.0


def test_one_negative_target_lifts_the_floor():
    X, y = table("hinge")
    y[0] = -0.01
    assert marginfit.TableRegressor(model="ridge").fit(X, y).predict(FAR)[0] < 0.0


def test_the_shell_scores_what_it_predicts(tmp_path):
    X, y = table("price")
    X.assign(y=y).to_csv(rows := tmp_path / "rows.csv", index=False)
    run("fit", rows, "--model", "ridge", "-o", tmp_path / "m.mfit")
    run("predict", tmp_path / "m.mfit", rows, "--interval", "0.9", "-o", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert found["prediction"].min() == found["lower"].min() == 0.0
    assert_allclose(found["prediction"], marginfit.load(tmp_path / "m.mfit").predict(X))


@pytest.mark.parametrize("model", [None, "ridge"])
@pytest.mark.parametrize("kind", ["price", "claims", "even", "waisted"])
def test_intervals_cover_every_fifth_of_the_predictions(kind, model):
    fitted = marginfit.TableRegressor(model=model).fit(*table(kind, 5000))
    X, y = table(kind, 20_000, seed=1)
    lower, upper = fitted.predict_interval(X, 0.9).T
    covered = ((lower <= y) & (y <= upper))[np.argsort(fitted.predict(X))]
    assert_allclose(covered.reshape(5, -1).mean(axis=1), 0.9, atol=0.05)


def test_every_row_of_a_folder_decides_the_floor(tmp_path):
    X, y = table("hinge")
    y[0] = -0.01
    (folder := tmp_path / "rows").mkdir()
    X.assign(y=y).to_parquet(folder / "part.parquet")
    run("fit", folder, "--alpha", 1, "--tune-rows", 20, "--jobs", 1, "-o", tmp_path / "m.mfit")
    assert marginfit.load(tmp_path / "m.mfit").predict(FAR)[0] < 0.0

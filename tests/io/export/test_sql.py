"""SQLite and DuckDB give what the model's own methods give."""

import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from fixtures.exported import (
    ORDER_MODELS,
    assert_close,
    assert_same_in_onnx,
    data,
    new_orders,
    order_model,
    order_scores,
    orders,
    quietly,
)
from fixtures.orchard import run
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf

FIXTURES = Path(__file__).parents[2] / "fixtures"


def in_sqlite(query, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("input_rows", database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, X):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("input_rows", X)
        return database.sql(query).df()


@pytest.fixture
def query_of(tmp_path):
    def write(model, **options):
        mf.export(model, tmp_path / "model.sql", **options)
        return (tmp_path / "model.sql").read_text(encoding="utf-8")

    return write


def assert_same(model, X, query, databases=(in_sqlite, in_duckdb)):
    predicted = quietly(model.predict, X)
    for database in databases:
        found = database(query, X)
        if not hasattr(model, "classes_"):
            assert_close(found.filter(like="prediction").to_numpy(float).squeeze(), predicted)
            continue
        assert found["prediction"].tolist() == predicted.tolist()
        if hasattr(model, "predict_proba"):
            names = [f"probability_{label}" for label in model.classes_]
            assert_close(found[names].to_numpy(), quietly(model.predict_proba, X))
        else:
            scores = found.filter(like="score").to_numpy().squeeze()
            assert_close(scores, model.decision_function(X))


@pytest.mark.parametrize("terms", [False, True])
@pytest.mark.parametrize("kind", ORDER_MODELS)
def test_table_models(kind, terms, query_of):
    model = order_model(kind, terms)
    assert_same(model, new_orders(), query_of(model))


@pytest.mark.parametrize("has_classes", [False, True])
def test_pairs_that_the_recipe_found(has_classes, query_of, tmp_path):
    X, kind = orders(600), mf.TableClassifier if has_classes else mf.TableRegressor
    y = np.digitize(order_scores(X), [1, 2.5]) if has_classes else order_scores(X)
    model = quietly(kind(terms="pairs", missing=-999, folds=2).fit, X, y)
    assert_same(model, new_orders(), query_of(model))
    assert_same_in_onnx(model, new_orders(), tmp_path / "model.onnx")


def test_the_calendar_of_four_centuries(query_of):
    days, model = pd.date_range("1800", "2200", freq="1031h"), order_model("identity", False)
    X = new_orders().sample(len(days), replace=True, random_state=0).assign(when=days)
    assert_same(model, X, query_of(model))


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (mf.Lasso(alpha=0.1), "quantity"),
        (mf.GammaRegressor(), "quantity"),
        (mf.SVR(kernel="linear"), "quantity"),
        (mf.LinearSVC(), "two"),
        (mf.LinearSVC(), "many"),
        (mf.LogisticRegression(), "many"),
        (mf.SVC(kernel="linear", probability=True), "two"),
    ],
)
def test_estimators_behind_scalers(estimator, target, query_of):
    X, y = data(target, scaled=False)
    X = pd.DataFrame(X).add_prefix("x").mask(np.eye(*X.shape, dtype=bool))
    model = make_pipeline(SimpleImputer(), StandardScaler(), estimator).fit(X, y)
    assert_same(model, X, query_of(model))


def test_unnamed_columns_several_targets_and_an_offset(query_of):
    X, y = data("quantity")
    model = mf.Ridge().fit(X[:, :2], np.column_stack([y, -y]), offset=X[:, 2])
    rows = pd.DataFrame(X[:, :3], columns=["column1", "column2", "offset"])
    assert_close(
        in_sqlite(query_of(model), rows).to_numpy(), model.predict(X[:, :2], offset=X[:, 2])
    )


@pytest.mark.parametrize("version", [1, 2])
def test_the_shell_exports_files_of_every_release(version, tmp_path):
    stem, path = FIXTURES / f"version-{version}", tmp_path / "model.sql"
    X, then = pd.read_csv(f"{stem}-new.csv"), pd.read_csv(f"{stem}-predictions.csv")
    assert run("export", f"{stem}-command.mfit", "-o", path, "--keep", "row").status == 0
    found = in_sqlite(path.read_text(encoding="utf-8"), X.assign(row=X.index))
    assert found["row"].tolist() == X.index.tolist()
    assert found["prediction"].tolist() == then.pop("prediction").tolist()
    assert_close(found[then.columns].to_numpy(), then.to_numpy())


def test_many_columns(query_of):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20, 1900))).add_prefix("x")
    model = mf.Ridge().fit(X, rng.normal(size=20))
    assert_same(model, X, query_of(model), [in_sqlite])


def test_many_classes_and_levels(query_of):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "town": rng.integers(0, 150, 600).astype(str)})
    model = mf.TableClassifier(model="logistic", C=1, folds=2, categorical="town", tol=1e-2)
    quietly(model.fit, X, np.arange(600) % 55)
    assert_same(model, X[:20], query_of(model))


def test_a_row_that_cannot_be_read_gets_null(query_of):
    X = new_orders()[20:25].astype({"age": object, "when": str})
    X["age"], X["when"] = ["", "old", np.inf, 40, 40], ["2024-01-31"] * 3 + ["31/01/2024", ""]
    for kind in "floor", "two", "many":
        found = in_sqlite(query_of(order_model(kind, True)), X)
        assert found["prediction"].isna().tolist() == [False, True, True, True, False]


def test_an_exposure_must_be_above_zero(query_of):
    X = new_orders()[:3].assign(years=[1.0, 0.0, np.nan])
    for database in in_sqlite, in_duckdb:
        found = database(query_of(order_model("log", False)), X)
        assert found["prediction"].isna().tolist() == [False, True, True]


def test_an_absent_column_is_an_error_and_an_unseen_level_is_told(query_of):
    query = query_of(order_model("floor", False))
    assert in_sqlite(query, new_orders())["unseen"].to_numpy().nonzero()[0].tolist() == [2]
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(query, new_orders().drop(columns="plan"))


def test_a_few_dates_as_categories(query_of):
    X = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-05"] * 10)})
    model = quietly(mf.TableRegressor(alpha=1, folds=2).fit, X, X["day"].dt.month.to_numpy() - 2.5)
    assert_same(model, X, query_of(model))


def test_times_in_a_zone(query_of):
    X = pd.DataFrame({"when": pd.date_range("2024-03-01", periods=200, freq="7h", tz="UTC")})
    model = mf.TableRegressor(alpha=1, folds=2).fit(X, np.sin(X["when"].dt.hour.to_numpy()))
    assert_same(model, X, query_of(model), [in_sqlite])
    X["when"] = X["when"].dt.tz_convert("Europe/Paris")
    model.fit(X, np.sin(X["when"].dt.hour.to_numpy()))
    with pytest.warns(UserWarning, match="as a clock in Europe/Paris shows it"):
        query = query_of(model)
    assert in_sqlite(query, X)["prediction"].isna().all()
    assert_same(model, X.assign(when=X["when"].dt.tz_localize(None)), query)


def test_a_list_is_an_array(query_of):
    X, y = data("quantity")
    X = pd.DataFrame({"vector": X.tolist()})
    model = mf.TableRegressor(alpha=1, folds=2).fit(X, y)
    with pytest.warns(UserWarning, match="'vector' is an array"):
        query = query_of(model)
    assert_same(model, X, query, [in_duckdb])
    ragged = pd.DataFrame({"vector": [[1.0] * length for length in (9, 10, 11)]})
    assert in_duckdb(query, ragged)["prediction"].isna().tolist() == [True, False, True]


@pytest.mark.parametrize("suffix", ["csv", "liblinear"])
def test_other_formats_refuse_curves(suffix, tmp_path):
    with pytest.raises(ValueError, match="curves or pairs"):
        mf.export(order_model("floor", True), tmp_path / f"model.{suffix}")

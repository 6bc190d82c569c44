"""Applying the table to the user's own columns gives the model's scores."""

import re

import numpy as np
import pandas as pd
import pytest
from fixtures.business import takings
from fixtures.exported import assert_close, data, quietly, wines, with_shifts
from fixtures.models import examples
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf


def table_of(model, path):
    mf.export(model, path)
    read = {".csv": pd.read_csv, ".tsv": pd.read_table, ".parquet": pd.read_parquet}[path.suffix]
    return read(path).set_index("feature")


def scores_by(table, frame):
    """As a person would do it in a spreadsheet."""

    def values(feature):
        name, _, level = feature.partition(" = ")
        if level:
            gap = table.if_missing.fillna(0.0)[feature]
            return (frame[name] == level).astype(float).mask(frame[name].isna(), gap)
        if feature.endswith(" is missing"):
            return frame[feature.removesuffix(" is missing")].isna()
        if feature.startswith("log("):
            return np.log(frame[feature[4:-1]])
        return frame[name].fillna(table.if_missing[name])

    weights = table.filter(like="weight").to_numpy()
    columns = np.column_stack([values(feature) for feature in table.index[1:]])
    return np.squeeze(weights[0] + columns @ weights[1:])


@pytest.mark.parametrize("target", ["cultivar", "dark"])
@pytest.mark.parametrize("rare", [False, True])
def test_a_classifier_of_a_table(target, rare, tmp_path):
    frame = wines().replace({"yes": "Yes"})
    y = frame.pop(target)
    model = quietly(mf.TableClassifier(p=1, C=0.05, folds=2).fit, frame, y)
    table = table_of(with_shifts(model) if rare else model, tmp_path / "weights.csv")
    assert list(table)[-2] == f"weight_{model.classes_[-1]}"
    assert_close(scores_by(table, frame), model.decision_function(frame))


def test_a_rate_with_its_exposure(tmp_path):
    frame = wines()
    y = frame.pop("scores").clip(0)
    model = quietly(mf.TableRegressor(exposure="hue", alpha=0.1, folds=2).fit, frame, y)
    table = table_of(model, tmp_path / "weights.parquet")
    assert_close(np.exp(scores_by(table, frame)), model.predict(frame))


def test_a_threshold_is_told_as_a_score(tmp_path):
    frame = wines()
    y = frame.pop("dark")
    model = mf.TableClassifier(p=2, C=1, folds=2, threshold=0.1)
    quietly(model.fit, frame, y)
    with pytest.warns(UserWarning, match="predicts 'yes' where the score is above") as caught:
        scores = scores_by(table_of(model, tmp_path / "weights.tsv"), frame)
    least = float(re.search(r"above (\S+),", str(caught[0].message))[1])
    assert ((scores > least) == (model.predict(frame) == "yes")).all()
    assert ((scores > least) != (scores > 0)).any()


def test_a_trend_is_per_day(tmp_path):
    frame = takings()
    model = quietly(mf.TableRegressor(alpha=0.01, folds=2).fit, frame, frame.pop("takings"))
    weights = table_of(model, tmp_path / "weights.csv").weight
    assert weights["when: trend in days"] == pytest.approx(0.1, rel=0.05)
    assert weights["staff"] == pytest.approx(3.0, rel=0.05)


def test_pairs_of_classes_and_several_targets(tmp_path):
    X, y = data("many", scaled=False)
    model = make_pipeline(StandardScaler(), mf.SVC(kernel="linear", decision_function_shape="ovo"))
    table = table_of(model.fit(X, y), tmp_path / "weights.csv")
    assert (table.index[1], table.columns[1]) == ("feature 1", "weight_-2_against_4")
    assert_close(np.insert(X, 0, 1, axis=1) @ table.to_numpy(), model.decision_function(X))
    model, frame = examples()["MultiTaskLasso"]
    table = table_of(model, tmp_path / "weights.csv")
    assert_close((frame @ table[1:] + table.iloc[0]).to_numpy(), model.predict(frame))


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    X, y = data("two")
    frame = pd.DataFrame(X[:, :2], columns=["=1+1", "a,\nb"])
    table = table_of(mf.LinearSVC().fit(frame, y), tmp_path / "weights.csv")
    assert table.index.tolist() == ["(intercept)", "'=1+1", "a,\nb"]

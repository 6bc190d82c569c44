"""Strata and categories that are neither numbers nor text are saved as what they are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import marginfit as mf

RNG = np.random.default_rng(0)
X, CODES = RNG.normal(size=(60, 2)), np.arange(60) % 3
Y = np.column_stack([RNG.exponential(np.exp(X[:, 0] + CODES)), np.ones(60)])
DAYS = pd.Series(pd.Timestamp("2024-01-15") + pd.to_timedelta(90 * CODES, "D"))
LABELS = {
    "bins": pd.cut(pd.Series(CODES), 3),
    "whole bins": pd.cut(pd.Series(CODES), [0, 1, 2, 3], right=False),
    "bins of days": pd.cut(DAYS, 3),
    "periods": DAYS.dt.to_period("Q"),
    "dates": DAYS.dt.date,
    "days": DAYS,
    "days in a zone": DAYS.dt.tz_localize("Europe/Paris"),
    "bins of durations": pd.cut(DAYS - DAYS[0], 3),
}


def reloaded(model, folder):
    mf.save(model, folder / "model.mfit")
    return mf.load(folder / "model.mfit")


@pytest.mark.parametrize("kind", LABELS)
def test_strata(kind, tmp_path):
    model = mf.CoxRegression().fit(X, Y, strata=(strata := LABELS[kind]))
    loaded = reloaded(model, tmp_path)
    assert loaded.strata_.tolist() == model.strata_.tolist()
    assert_array_equal(*(each.predict_survival(X, strata=strata) for each in (loaded, model)))


def test_the_strata_of_a_table_model(tmp_path):
    frame = pd.DataFrame({"dose": X[:, 0], "age": LABELS["bins"], "died": 1})
    model = mf.TableRegressor(event="died", strata="age", alpha=0.01, folds=2).fit(frame, Y[:, 0])
    found = reloaded(model, tmp_path).predict_survival(frame)
    assert_array_equal(found, model.predict_survival(frame))
    assert len(model.model_.estimator.strata_) == 3


def test_the_categories_of_an_encoder(tmp_path):
    frame = pd.DataFrame({"age": LABELS["bins"]})
    model = make_pipeline(OneHotEncoder(), mf.Ridge()).fit(frame, Y[:, 0])
    assert_array_equal(reloaded(model, tmp_path).predict(frame), model.predict(frame))

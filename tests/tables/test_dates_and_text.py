"""Dates and free text as features."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.business import reviews, takings
from fixtures.orchard import read, run
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import marginfit as mf

SHOP = takings()
DAYS = (SHOP.when - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%d %b %Y %H:%M",
        "%B %d, %Y %H:%M",
    ],
)
def test_each_way_to_write_a_date_means_the_same(tmp_path, form):
    SHOP.assign(when=SHOP.when.dt.strftime(form)).to_csv(tmp_path / "shop", index=False)
    assert_allclose(read(tmp_path / "shop").X[:, 0], DAYS, rtol=0.0, atol=1e-9)


def test_the_order_of_day_and_month_is_kept_and_never_guessed(tmp_path):
    early = SHOP[SHOP.when.dt.day <= 12]
    early.assign(when=early.when.dt.strftime("%d/%m/%Y %H:%M")).to_csv(tmp_path / "s", index=False)
    assert "--date-order" in read(tmp_path / "s").roles[0].reason
    assert run("fit", tmp_path / "s", "--date-order", "dmy", "-o", tmp_path / "m").status == 0
    model = mf.load(tmp_path / "m")
    assert_allclose(
        run("predict", tmp_path / "m", tmp_path / "s").frame().prediction, model.predict(early)
    )
    with pytest.raises(ValueError, match=r"'01/13/2024'.*not a date with the day first"):
        model.predict(early[:1].assign(when="01/13/2024"))


def test_a_short_year_in_front_is_not_taken_for_the_day(tmp_path):
    SHOP.assign(when=SHOP.when.dt.strftime("%y-%m-%d")).to_csv(tmp_path / "shop", index=False)
    assert "seems to start with the year" in read(tmp_path / "shop").roles[0].reason


def test_a_date_gives_its_trend_weekday_and_hour():
    model = mf.TableRegressor().fit(SHOP[["when", "staff"]], SHOP.takings)
    assert model.summary_["data"]["dates"] == {"when": ["trend", "weekday", "month", "hour"]}
    times = ["2022-06-03 09:00", "2022-06-04 09:00", "2022-06-04 18:00", "2023-06-03 18:00", None]
    new = pd.DataFrame({"when": pd.to_datetime(times).tz_localize("Asia/Tokyo"), "staff": 1})
    found = model.predict(new)
    assert_allclose(np.diff(found[:4]), [20.1, 10.0, 36.4], atol=0.6)
    assert np.isfinite(found[4])


def test_text_is_scikit_learns_tf_idf_and_stays_sparse(tmp_path):
    frame = reviews()
    frame.to_csv(tmp_path / "reviews", index=False)
    outcome = run("fit", tmp_path / "reviews", "-p", 2, "-o", tmp_path / "m")
    assert "review (TF-IDF of 15 words)" in outcome.out
    model = mf.load(tmp_path / "m")
    X = model.transform(frame)
    assert sp.issparse(X)
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(frame.review)
    assert_allclose(X[:, 1:].toarray(), expected.toarray())
    new = pd.DataFrame({"review": ["So NOISY!", "Spotless.", None], "nights": 2})
    assert list(model.predict(new)[:2]) == ["cross", "glad"]
    assert model.reasons(new, 1).reason_1_value[:2].tolist() == ["noisy", "spotless"]
    assert len(model.predict(new[2:])) == 1

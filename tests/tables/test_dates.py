"""Dates as features: each spelling means the same moment, or the fit stops."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fixtures.business import takings
from fixtures.orchard import read, run
from numpy.testing import assert_allclose

import marginfit as mf
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.columns.checks import ColumnCounts
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.preparation import prepare

SHOP = takings()
EPOCH = dt.datetime(1970, 1, 1)
MONTHS = pd.date_range("1949-01-01", periods=144, freq="MS")


def days_of(moments):
    return [(each - EPOCH) / dt.timedelta(days=1) for each in moments]


def prepared(cells, name="when", **choices):
    y = np.random.default_rng(0).normal(size=len(cells))
    rows = rows_of_frame(pd.DataFrame({name: cells, "y": y}))
    return prepare(rows, ColumnOptions(**choices))


def read_by(data, cells):
    return data.schema.read(data.schema.rows_of(pd.DataFrame({"when": cells})))[:, 0]


def spread(first, last, n=300):
    return pd.date_range(f"{first}-01-01", f"{last}-12-31", periods=n).floor("D")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%Y-%m-%d %H:%M:%S,000 GMT+0100 (CET)",
        "%Y/%m/%d %H:%M",
        "%Y%m%dT%H%M%SZ",
        "%d/%m/%Y %H:%M",
        "%d/%m/%Y %I:%M:%S %p -05:00",
        "%m/%d/%y %I:%M\u202f%p",
        "%d.%m.%Y %H:%M:%S",
        "%d-%m-%y %H:%M",
        "%d %b %Y %H:%M EST",
        "%d-%b-%y %H:%M",
        "%b %d %Y  %I:%M%p",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S +0530",
        "%a %b %d %H:%M:%S UTC %Y",
    ],
)
def test_each_way_to_write_a_date_means_the_same(tmp_path, form):
    text = SHOP.when.dt.strftime(form)
    SHOP.assign(when=text).to_csv(tmp_path / "shop", index=False)
    assert_allclose(read(tmp_path / "shop").X[:, 0], days_of(SHOP.when), rtol=0.0, atol=1e-9)
    assert_allclose(read_by(prepared(SHOP.when), text), days_of(SHOP.when), rtol=0.0, atol=1e-9)


@pytest.mark.parametrize(
    "cells",
    [
        *map(MONTHS.strftime, ["%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%Y-%b", "%b 1 %Y", "%Y%m%d"]),
        MONTHS.strftime("%Y %b %d"),
        MONTHS.strftime("%d%b%Y").str.upper(),
        MONTHS.strftime("%Y%m%d").astype(int),
        MONTHS.to_period("M"),
        MONTHS.date,
        pd.Categorical(MONTHS),
        pd.Categorical(MONTHS.to_period("M")),
    ],
)
def test_months_and_typed_columns(cells):
    data = prepared(cells, time="when")
    assert_allclose(data.X[:, 0], days_of(MONTHS))
    assert_allclose(data.times, days_of(MONTHS))
    assert_allclose(prepared(cells).X, data.X)


def test_whole_years():
    years = pd.date_range("1950", periods=40, freq="YS")
    assert_allclose(prepared(years.strftime("%d/%m/%Y")).X[:, 0], days_of(years))
    assert_allclose(prepared(years.year, date=["when"]).X[:, 0], days_of(years))


@pytest.mark.parametrize(
    "form", ["%Y年%m月%d日", "%a %d/%m/%Y", "%Y_%m_%d_%H.%M", "%d %m %Y", "%d%b%Y:%H:%M:%S"]
)
def test_an_unusual_spelling_asks_for_its_format(form):
    cells = [f"{month:{form}}" for month in MONTHS]
    with pytest.raises(ValueError, match="--date-format"):
        prepared(cells)
    assert_allclose(prepared(cells, date_format=form).X[:, 0], days_of(MONTHS))


def test_a_week_as_text_is_its_first_day():
    weeks = pd.period_range("2020-01-06", periods=60, freq="W")
    assert_allclose(prepared(weeks.astype(str)).X[:, 0], days_of(weeks.start_time))


def test_quarters_as_periods_and_as_text():
    quarters = pd.period_range("1990Q1", periods=40, freq="Q")
    for cells in (quarters, quarters.astype(str), quarters.strftime("Q%q %Y")):
        assert_allclose(prepared(cells).X[:, 0], days_of(quarters.to_timestamp()))


@pytest.mark.parametrize("kind", [pa.table, pl.from_pandas])
def test_other_frames_give_the_same_model(kind):
    X = SHOP[["when", "staff"]].assign(when=SHOP.when.dt.tz_localize("Europe/Paris"))
    expected, found = (mf.TableRegressor(alpha=1).fit(x, SHOP.takings) for x in (X, kind(X)))
    assert found.feature_names_in_.tolist() == ["when", "staff"]
    assert_allclose(found.predict(kind(X)), expected.predict(X))


@pytest.mark.parametrize(
    "cells",
    [
        [f"10.{k % 9 + 1}.{k % 7 + 11}.5" for k in range(200)],
        [f"{k % 30 + 40}-{k % 30 + 50}-11" for k in range(200)],
        [f"{1980 + k % 40}-{(81 + k % 40) % 100:02}" for k in range(200)],
        [f"{2000 + k % 23}-{1 + k % 23:02}" for k in range(200)],
        [f"{k % 25 + 1}-abc-20" for k in range(200)],
        [f"2020-01-{k % 28 + 1:02} called the shop about the late parcel too" for k in range(200)],
        20_240_001 + np.arange(200) % 90 * 7,
    ],
)
def test_what_only_resembles_dates(cells):
    assert prepared(cells).roles[0].kind in ("categorical", "text", "numeric")


@pytest.mark.parametrize(
    "word", ["unknown", "today", "2022-02-30", "3", "9999", "May", "May 45", "2020.5", "32 Jan 21"]
)
@pytest.mark.parametrize("n", [12, 400])
def test_one_word_among_dates_stops_the_fit(word, n):
    cells = [word, *pd.date_range("2020-01-01", periods=n).strftime("%Y-%m-%d")]
    with pytest.raises(ValueError, match=rf"'{word}' in column 'when', row 1, is not a date"):
        prepared(cells)


def test_the_order_of_day_and_month_is_kept_and_never_guessed(tmp_path):
    early = SHOP[SHOP.when.dt.day <= 12]
    early.assign(when=early.when.dt.strftime("%d/%m/%Y %H:%M")).to_csv(tmp_path / "s", index=False)
    with pytest.raises(ValueError, match="--date-order"):
        read(tmp_path / "s")
    for flag in (("--date-order", "dmy"), ("--date-format", "%d/%m/%Y %H:%M")):
        assert run("fit", tmp_path / "s", *flag, "-o", tmp_path / "m").status == 0
        model = mf.load(tmp_path / "m")
        found = run("predict", tmp_path / "m", tmp_path / "s").frame().prediction
        assert_allclose(found, model.predict(early))
        with pytest.raises(ValueError, match=r"'01/13/2024'.*not a date with the day first"):
            model.predict(early[:1].assign(when="01/13/2024"))


def test_an_order_that_training_left_open_is_one_for_all_batches():
    data = prepared(SHOP.when)
    with pytest.raises(ValueError, match="the day or the month"):
        read_by(data, ["01/02/2024"])
    counts = ColumnCounts(data.schema)
    first, second = (
        data.schema.rows_of(pd.DataFrame({"when": [cell, "01/02/2024"]}))
        for cell in ("13/01/2024", "01/13/2024")
    )
    counts.add(first, data.schema.read(first))
    with pytest.raises(ValueError, match="others that start with the month"):
        counts.add(second, data.schema.read(second))


def test_cells_that_show_no_order_store_none():
    data = prepared([f"01/01/{year}" for year in range(1950, 1990)])
    found = read_by(data, ["13/02/2001", "02/03/2001"])
    assert_allclose(found, days_of(pd.to_datetime(["2001-02-13", "2001-03-02"])))


def test_a_code_for_a_gap_shows_no_order():
    rows = rows_of_frame(SHOP.assign(when=["99/99/9999", *SHOP.when[1:].dt.strftime("%m/%d/%Y")]))
    data = prepare(rows, ColumnOptions(missing=("99/99/9999",)))
    assert_allclose(data.X[:, 0], [np.nan, *np.floor(days_of(SHOP.when[1:]))])


def test_a_date_that_is_a_number_has_lost_its_first_zero():
    data = prepared(MONTHS.strftime("%d%m%Y").astype(int), date_format="%d%m%Y")
    assert_allclose(data.X[:, 0], days_of(MONTHS))


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d", "%y-%b-%d"])
def test_a_short_year_in_front_is_not_taken_for_the_day(form):
    with pytest.raises(ValueError, match="may start with the year"):
        prepared(SHOP.when.dt.strftime(form))


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y%m%d", "%d%m%Y", "%Y day %j", "%b-%y", "%Y%m"])
def test_a_named_format_is_stored(form):
    months = pd.date_range("2001-01-01", periods=100, freq="MS")
    data = prepared(months.strftime(form), date_format=form)
    assert_allclose(data.X[:, 0], days_of(months))
    assert_allclose(
        read_by(data, [f"{months[13]:{form}}", "2002-02-01"]), days_of(months[[13, 13]])
    )


@pytest.mark.parametrize(
    ("form", "cause"), [("%d/%m", "with a year"), ("%Q%Y", "strptime"), ("%d/%m/%Y", "No column")]
)
def test_a_format_that_cannot_be_meant(form, cause):
    with pytest.raises(ValueError, match=cause):
        prepared(MONTHS.strftime("%Y-%m-%d"), date_format=form)


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y", "%b %d, %y"])
@pytest.mark.parametrize(
    "years", [(1945, 1994), (1940, 1965), (1925, 2005), (1995, 2024), (2001, 2026)]
)
def test_two_digit_years_are_one_run(form, years):
    born = spread(*years)
    data = prepared(born.strftime(form), "born", time="born")
    assert_allclose(data.X[:, 0], days_of(born))
    assert_allclose(data.times, days_of(born))


@pytest.mark.parametrize(
    ("name", "years"),
    [("due", (2025, 2055)), ("due", (1998, 2050)), ("x", (1920, 2019)), ("dob", (1910, 1932))],
)
def test_a_century_in_doubt_stops_the_fit(name, years):
    with pytest.raises(ValueError, match=rf"(?s)'{name}'.*four digits"):
        prepared(spread(*years).strftime("%m/%d/%y"), name)


@pytest.mark.parametrize(("years", "meant"), [((1930, 1990), 1968), ((2030, 2060), 2068)])
def test_a_new_two_digit_year_is_the_one_nearest_to_training(years, meant):
    found = read_by(prepared(spread(*years)), ["15/03/68", "15-Mar-68", "Mar 15 '68"])
    assert_allclose(found, days_of([dt.datetime(meant, 3, 15)] * 3))


def test_the_year_9999_does_not_wrap():
    data, never = prepared(SHOP.when, date_order="mdy"), dt.datetime(9999, 12, 31)
    for cells in (["9999-12-31"], ["12/31/9999"], ["Dec 31 9999"], np.array([never], "M8[s]")):
        assert_allclose(read_by(data, cells), days_of([never]))


def test_the_same_instants_in_another_zone_are_the_same_days():
    when = pd.Series(pd.date_range("2024-01-01", periods=900, freq="7h", tz="America/New_York"))
    utc, tokyo = when.dt.tz_convert("UTC"), when.dt.tz_convert("Asia/Tokyo")
    for training, clock in ((when, when), (utc.astype(str), utc)):
        data = prepared(training)
        for cells in (when, utc, tokyo, utc.astype(str), when.astype(str)):
            assert_allclose(read_by(data, cells), days_of(clock.dt.tz_localize(None)), rtol=1e-12)
    with pytest.raises(ValueError, match="is in UTC, and training had local times"):
        read_by(prepared(when.astype(str)), utc)


@pytest.mark.parametrize("name", ["EST", "America/New_York"])
def test_a_zones_name_is_not_taken_for_utc(name):
    named, utc = (SHOP.when.dt.strftime(f"%Y-%m-%d %H:%M {zone}") for zone in (name, "UTC"))
    assert_allclose(read_by(prepared(named), named), days_of(SHOP.when))
    with pytest.raises(ValueError, match="cannot be converted to UTC"):
        read_by(prepared(utc), named)
    with pytest.raises(ValueError, match="is in UTC, and training had local times"):
        read_by(prepared(named), utc)


def test_a_date_gives_its_trend_weekday_and_hour():
    model = mf.TableRegressor().fit(SHOP[["when", "staff"]], SHOP.takings)
    assert model.summary_["data"]["dates"] == {"when": ["trend", "weekday", "month", "hour"]}
    times = ["2022-06-03 09:00", "2022-06-04 09:00", "2022-06-04 18:00", "2023-06-03 18:00", None]
    new = pd.DataFrame({"when": pd.to_datetime(times).tz_localize("Asia/Tokyo"), "staff": 1})
    found = model.predict(new)
    assert_allclose(np.diff(found[:4]), [20.1, 10.0, 36.4], atol=0.6)
    assert np.isfinite(found[4])

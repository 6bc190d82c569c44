"""The rows of one identifier, and duplicate rows, are held out together."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.business import visits
from fixtures.orchard import orchard, run
from sklearn.datasets import dump_svmlight_file

import marginfit
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.preparation import prepare
from marginfit.tables.recipe.splits import draw_folds, tuning_rows

pytestmark = pytest.mark.filterwarnings("ignore:Column .* (is used as|alone gives)")
WHO = np.random.default_rng(0).permutation(np.arange(600) % 100)


def table(**columns):
    x, y = np.random.default_rng(1).normal(size=(2, len(WHO)))
    return pd.DataFrame({"x": x} | columns).assign(y=columns.get("y", y))


def prepared(frame, **options):
    return prepare(rows_of_frame(frame), ColumnOptions(target="y", **options))


def is_never_split(data, labels):
    splits = [*draw_folds(data, 5, 0), tuning_rows(data, 100, 0).held_out]
    return not any(set(labels[train]) & set(labels[test]) for train, test in splits)


def named(prefix, codes=WHO):
    return [f"{prefix}{code}" for code in codes]


@pytest.mark.parametrize("as_folder", [False, True])
def test_a_repeated_identifier_does_not_pass_for_skill(tmp_path, as_folder):
    visits().to_parquet(path := tmp_path / "visits.parquet")
    path, page = tmp_path if as_folder else path, tmp_path / "page.html"
    outcome = run("fit", path, "--report", page)
    assert outcome.out.startswith("Verdict      The model does no better than the baseline")
    assert "no patient on both sides" in outcome.out
    assert "no patient on both sides" in page.read_text()
    found = run("fit", path, "--independent-rows", "--json").json()
    assert (found["held_out"]["scores"]["r2"] > 0.8, found["data"]["identifiers"]) == (True, [])


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("customer_id", WHO, {}),
        ("MRN", WHO, {}),
        ("name", named("Ann of no. "), {}),
        ("userId", WHO, {"categorical": ["userId"]}),
        ("patient", named("P"), {"ignore": ["patient"]}),
        ("subject_id", WHO % 8, {}),
        ("Subject", 308 + WHO % 18, {}),
        ("ref", named("AB-", np.arange(600) % 400), {}),
        ("contact", [f"a{code}@b.org" for code in WHO], {}),
    ],
)
def test_identifiers_are_found_whatever_their_type_or_role(name, cells, options):
    data = prepared(table(**{name: cells}), **options)
    assert data.split_by.identifiers == (name,)
    assert is_never_split(data, np.asarray(cells))


def test_names_that_fix_the_target_are_identifiers():
    frame = table(who=named("Ann of no. "))
    assert prepared(frame).groups is None
    assert prepared(frame.assign(y=np.cos(WHO))).split_by.identifiers == ("who",)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("postcode", named("SW")),
        ("zip", WHO + 10_000),
        ("age", WHO),
        ("product", named("SKU")),
        ("device", named("d", WHO % 6)),
    ],
)
def test_what_recurs_in_new_rows_is_no_identifier(name, cells):
    assert prepared(table(**{name: cells})).groups is None


def test_a_placeholder_or_a_gap_is_nobody():
    cells = np.where(WHO < 60, "guest", np.where(WHO < 65, None, named("C")))
    groups = prepared(table(customer=cells)).groups
    assert len(np.unique(groups)) == (WHO < 65).sum() + 35


def test_nested_identifiers_are_joined_and_of_crossed_ones_the_more_telling_is_kept():
    nested = prepared(table(order_id=WHO, account_id=WHO // 2))
    assert len(nested.split_by.identifiers) == 2
    assert is_never_split(nested, WHO // 2)
    with pytest.warns(UserWarning, match="--group 'film_id'"):
        crossed = prepared(table(film_id=np.arange(600) % 70, user_id=WHO, y=np.cos(WHO)))
    assert is_never_split(crossed, WHO)


def test_in_time_only_an_identifier_that_fixes_the_target_is_held_out():
    frame = table(customer_id=WHO, day=np.arange(600) // 10)
    assert prepared(frame, time="day").groups is None
    assert is_never_split(prepared(frame.assign(y=np.cos(WHO)), time="day"), WHO)


def test_an_identifier_is_joined_with_a_given_group_or_else_named():
    frame = table(customer_id=WHO // 2, visit=WHO, site=WHO < 70, day=np.arange(600) // 10)
    assert is_never_split(prepared(frame, group="visit"), WHO // 2)
    assert prepared(frame, group="site").split_by.identifiers == ()
    with pytest.warns(UserWarning, match="--group 'customer_id'"):
        assert len(np.unique(prepared(frame, group="day").groups)) == 60


def test_duplicates_are_joined_with_the_groups():
    frame = table(shop=WHO)
    copies = frame[:20].assign(shop=np.arange(100, 120))
    data = prepared(both := pd.concat([frame, copies], ignore_index=True), group="shop")
    assert data.split_by.duplicates == 20
    assert is_never_split(data, both.x.to_numpy())
    assert is_never_split(data, both.shop.to_numpy())


@pytest.mark.parametrize("form", ["numbers", "categories", "libsvm"])
def test_duplicates_do_not_pass_for_skill(tmp_path, form):
    rng, path = np.random.default_rng(2), tmp_path / "rows"
    X, y = sp.random(100, 200, 0.1, rng=rng).toarray()[WHO], rng.integers(2, size=100)[WHO]
    if form == "libsvm":
        dump_svmlight_file(X, y, str(path))
    else:
        cells = X if form == "numbers" else np.where(X > 0.0, "on", "off")
        pd.DataFrame(cells).add_prefix("x").assign(y=y).to_csv(path)
    flags = "fit", path, "-C", 1, "-p", 2, "--json"
    held, flattered = (
        run(*flags, *more).json()["held_out"] for more in ([], ["--independent-rows"])
    )
    assert held["scores"]["accuracy"] < 0.68 < 0.95 < flattered["scores"]["accuracy"]
    assert "500 duplicate rows" in held["method"]


def test_equal_rows_of_a_few_categories_are_no_duplicates():
    assert (
        prepared(orchard(600)[["soil", "fenced", "bears"]].rename(columns={"bears": "y"})).groups
        is None
    )
    places = pd.DataFrame({"town": named("town of "), "shire": named("shire of ", WHO // 5)})
    coins = np.random.default_rng(3).random(600) < 0.2 + 0.6 * (WHO % 2)
    assert prepared(places.assign(y=coins)).groups is None


def test_many_copies_of_a_wide_table_of_categories_are_duplicates():
    cells = np.random.default_rng(4).choice(["on", "off"], (40, 30))[WHO % 40]
    frame = pd.DataFrame(cells).add_prefix("x").rename(columns={"x0": "y"})
    assert prepared(frame).split_by.duplicates == 560


def test_a_class_of_one_row_and_its_copies_cannot_be_scored():
    frame = table(z=np.cos(np.arange(600)), y=np.arange(600) == 0)
    with pytest.raises(ValueError, match=r"too few different rows.*--independent-rows"):
        draw_folds(prepared(pd.concat([frame, *[frame[:1]] * 30], ignore_index=True)), 5, 0)


@pytest.mark.filterwarnings("ignore:The model does no better")
def test_python_can_say_that_rows_are_independent():
    frame = visits()
    X, y = frame.drop(columns="level"), frame.level
    together, apart = (
        marginfit.TableRegressor(alpha=1, independent_rows=each).fit(X, y) for each in (False, True)
    )
    assert together.summary_["held_out"]["scores"]["r2"] < 0.1
    assert apart.summary_["held_out"]["scores"]["r2"] > 0.8


@pytest.mark.parametrize("options", [{}, {"time": "day"}])
def test_every_fold_of_a_survival_model_has_its_share_of_events(options):
    frame = table(patient_id=WHO, day=WHO, ended=(WHO < 24) * 1).assign(y=lambda f: f.y.abs())
    data = prepared(frame, event="ended", **options)
    events = [data.events[test].sum() for _, test in draw_folds(data, 5, 0)]
    assert len(events) == 5
    assert min(events) >= 18

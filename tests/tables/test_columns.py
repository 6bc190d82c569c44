"""What is decided about each column, and what the encoder makes of it."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from fixtures.orchard import orchard
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from marginfit.tables import limits
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.columns.encoder import Encoder, SparseEncoder
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.preparation import prepare

pytestmark = pytest.mark.filterwarnings("ignore::marginfit.tables.messages.DataWarning")

N = 120
RNG = np.random.default_rng(0)


def prepared(choices=None, **columns):
    frame = orchard(N)[["girth", "bears"]].assign(**columns)
    choices = ColumnOptions(**{"target": "bears"} | (choices or {}))
    return prepare(rows_of_frame(frame), choices)


def cycle(*values):
    return np.resize(np.array(values, dtype=object), N)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("n", RNG.permutation(150)[:N], "row number"),
        ("n", [5, 5, 10**6, *range(6, N + 3)], "row number"),
        ("customerId", RNG.integers(10**6, 10**7, N), "identifier"),
        ("price", np.sort(RNG.choice(10**6, N, replace=False)), "numeric"),
        ("paid", RNG.integers(10**6, 10**7, N), "numeric"),
        ("shop_id", cycle(1, 2, 3), "categorical"),
        ("zipCode", cycle(10115, 20095, 80331), "categorical"),
        ("lines_of_code", cycle(120, 35, 990), "numeric"),
        ("NO", cycle(1, 2, 3), "numeric"),
        ("shop", pd.Categorical(cycle(10, 20, 30)), "categorical"),
        ("shop", pd.Categorical(cycle(10, 20, np.nan).astype(float)), "categorical"),
        ("band", pd.cut(np.arange(N), 3), "categorical"),
        ("visits", pd.arrays.SparseArray(cycle(0, 0, 2, 5).astype(int)), "numeric"),
        ("saison", range(1900, 1900 + N), "numeric"),
        ("AgeInYears", range(N), "numeric"),
        ("day_no", range(1, N + 1), "numeric"),
        ("dose (mg)", np.arange(N) * 7 % N, "numeric"),
        ("Sample No", range(1001, 1001 + N), "row number"),
        ("invoice", range(70001, 70001 + N), "row number"),
        ("code", [f"T-{k}" for k in range(N)], "identifier or free text"),
        ("remark", cycle(*(f"the tree was seen {k} times over" for k in range(30))), "text"),
        ("ticket", [k if k % 3 else f"A/{k}" for k in range(N)], "numbers mixed with text"),
        ("seen", pd.date_range("2020-01-01", periods=N), "date"),
        ("seen", cycle(*(f"{k}/1/2020" for k in range(1, 29))), "date"),
        ("note", [f"works well, {k} stars" for k in range(N)], "text"),
        ("guest", [f"Smith, Mrs. Ann Mary{k}" for k in range(N)], "identifier"),
        ("same", cycle("a", " A"), "constant"),
        ("void", cycle(None, "NA"), "empty"),
        ("children", cycle(0, 1, 2, "3+"), "categorical"),
        ("class", cycle("1st", "2nd", "3rd"), "categorical"),
        ("marked", cycle("x", None), "categorical"),
    ],
)
def test_role(name, values, expected):
    role = prepared(**{name: values}).roles[-1]
    assert (role.reason or role.kind).startswith(expected)


@pytest.mark.parametrize("values", [[*range(0, 3 * N - 3, 3), "x"], cycle(*range(15), *"xxxxx")])
def test_stray_words_stop_the_fit_until_the_user_decides(values):
    with pytest.raises(ValueError, match=r"'x' in column 'size', row (120|16),"):
        prepared(size=values)
    filled = prepared({"missing": ["X"]}, size=values)
    assert_array_equal(np.isnan(filled.X[:, 1]), np.array(values, dtype=str) == "x")
    assert "x" in prepared(choices={"categorical": ["size"]}, size=values).schema.levels[1]
    assert prepared(choices={"ignore": ["size"]}, size=values).schema.columns == ("girth",)


def test_numbers_that_become_categories_are_announced():
    with pytest.warns(UserWarning, match=r"'3\+' in column 'children', row 4"):
        prepared(children=cycle(0, 1, 2, "3+"))


def test_a_row_number_can_be_asked_for():
    assert "n" in prepared(choices={"numeric": ["n"]}, n=range(N)).schema.columns


@pytest.mark.parametrize("y", [(np.arange(N) - 60.0) ** 2, np.repeat(["a", "b", "c"], N // 3)])
def test_a_count_that_tells_the_target_stops_the_fit_unless_its_name_settles_it(y):
    with pytest.raises(ValueError, match=r"'lap' counts like a row number.*\n.*--numeric"):
        prepared(lap=range(N), bears=y)
    assert prepared(row=range(N), bears=y).roles[-1].reason == "row number"


def test_the_time_is_no_row_number():
    assert "lap" in prepared(choices={"time": "lap"}, lap=range(N)).schema.columns


def test_several_words_for_a_gap_do_not_drop_a_column_of_numbers():
    ages = np.where(np.arange(N) % 5, np.arange(N).astype(str), cycle(*"abcdef"))
    with pytest.raises(ValueError, match="'a' in column 'age', row 1, is not a number"):
        prepared(age=ages)


def test_an_arrow_table_keeps_what_pandas_noted(tmp_path):
    frame = orchard(N)[["girth", "bears"]].assign(shop=pd.Categorical(cycle(10, 20, 30)))
    frame.set_index(pd.Index(RNG.normal(size=N), name="tag")).to_parquet(tmp_path / "t")
    rows = rows_of_frame(pq.read_table(tmp_path / "t"))
    roles = prepare(rows, ColumnOptions(target="bears")).roles
    assert [role.kind for role in roles] == ["numeric", "categorical", "ignored"]


def test_a_code_for_missing():
    data = prepared({"missing": ["-999"]}, depth=cycle(1.5, -999.0, 2.5).astype(float))
    assert_array_equal(data.X[:3, 1], [1.5, np.nan, 2.5])


def test_spellings_merge_aloud_or_stay_apart():
    genes = cycle("AA", "AA", "Aa", "aa", "NA")
    with pytest.warns(UserWarning, match="'Aa' was taken to mean 'AA'.*--exact-text"):
        assert prepared(gene=genes).schema.levels[1] == ("", "AA")
    exact = {"missing": [""], "exact_text": True}
    assert prepared(exact, gene=genes).schema.levels[1] == ("AA", "Aa", "NA", "aa")


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (cycle("+1", "-1", "1.0", "+1"), ("-1", "+1")),
        (cycle("+", "-"), ("+", "-")),
        (cycle(2, 4), ("2", "4")),
        (cycle(0, 1, "-"), ("0", "1")),
        (cycle(10, 2, 1), ("1", "2", "10")),
        (cycle(*range(1, 13)), tuple(map(str, range(1, 13)))),
        (cycle(3, 4, 5, 6, 7, 8), ()),
        (RNG.poisson(5, N), ()),
        (cycle(0.5, 1.5, 2.5), ()),
    ],
)
def test_task_and_labels(values, labels):
    assert prepared(bears=values).target.labels == labels


@pytest.mark.parametrize("name", ["rating", "tumour_stage", "Severity"])
def test_rare_high_grades_are_not_taken_for_counts(name):
    grades = {name: np.repeat(range(5), [60, 40, 12, 5, 3])}
    assert prepared(choices={"target": name}, **grades).target.labels == tuple("01234")


def test_the_task_can_be_set():
    assert (
        len(prepared(choices={"task": "classification"}, bears=cycle(3, 4, 5)).target.labels) == 3
    )
    assert prepared(choices={"task": "regression"}, bears=cycle(0, 1)).target.labels == ()


@pytest.mark.parametrize(
    ("columns", "choices", "cause"),
    [
        ({}, {"target": "baers"}, "no column 'baers'. Nearest names: 'bears'"),
        ({}, {"target": "3"}, "count from 1 to 2"),
        ({"bears": "yes"}, {}, "same in every row"),
        ({"bears": ["yes"] + ["no"] * (N - 1)}, {}, "row 1, is the only row of its class"),
        ({"bears": [f"c{k}" for k in range(N)]}, {}, "120 different values"),
        ({"bears": [*RNG.normal(size=N - 1), "high"]}, {}, "'high' in column 'bears', row 120"),
        ({"w": cycle(1, -2)}, {"weight": "w"}, "'-2' in column 'w', row 2, is not a weight"),
        ({"w": cycle(1, None)}, {"weight": "w"}, "row 2, is not a weight"),
        ({}, {"ignore": ["girth"]}, "no column to predict 'bears' from"),
        ({}, {"ignore": ["girth"], "numeric": ["1"]}, "two roles"),
    ],
)
def test_refusals(columns, choices, cause):
    with pytest.raises(ValueError, match=cause):
        prepared(choices=choices, **columns)


def test_limits(monkeypatch):
    monkeypatch.setattr(limits, "ENCODED_COLUMNS", 5)
    with pytest.raises(ValueError, match=r"7 columns after encoding.*'letter'"):
        prepared(letter=cycle(*"abcdef"))
    monkeypatch.setattr(limits, "CLASSES", 5)
    with pytest.raises(ValueError, match="at most 5 "):
        prepared(bears=cycle(*"abcdef"))


def test_rows_without_a_target_or_a_weight_are_left_out():
    with pytest.warns(UserWarning, match=r"40 rows; the first has '\?' in column 'bears', row 3"):
        data = prepared(choices={"weight": "w"}, bears=cycle("a", "b", "?"), w=cycle(2, 1, 1, 0))
    kept = (np.arange(N) % 3 != 2) & (np.arange(N) % 4 != 3)
    assert_array_equal(data.X[:, 0], orchard(N).girth[kept])
    assert_array_equal(data.weights, cycle(2, 1, 1, 0)[kept])


def test_numbers_are_filled_and_scaled_as_scikit_learn_does():
    X = RNG.normal(5.0, [1.0, 1e4, 1e-4], size=(50, 3))
    X[[3, 9], [0, 2]] = np.nan
    before = X.copy()
    expected = StandardScaler().fit_transform(SimpleImputer(strategy="median").fit_transform(X))
    assert_allclose(Encoder(np.zeros(3, int)).fit_transform(X), expected, atol=1e-9)
    assert_array_equal(X, before)


def test_categories_flags_and_their_names():
    X = np.array([[0.1, 0, 0, 1], [0.1, 1, 1, np.nan], [0.1, 1, 2, 0], [0.1, 0, 2, 0]])
    encoder = Encoder(np.array([0, 2, 3, 0])).fit(X)
    features = encoder.features("abcd", [(), ("f", "m"), ("", "x", "y"), ()])
    names = ["a", "b = m", "d", "d is missing", "c is missing", "c = x", "c = y"]
    assert [feature.name for feature in features] == names
    new = np.array([[0.1, 1, 1, 1], [0.1, np.nan, np.nan, np.nan]])
    expected = [[0, 1, 1, 0, 0, 1, 0], [0, 0.5, 0, 1, 0, 0, 0]]
    assert_allclose(encoder.transform(new), expected, atol=1e-15)


def test_many_levels_stay_sparse():
    codes = np.arange(500.0)[:, None]
    assert (Encoder(np.array([500])).fit_transform(codes) != sp.eye(500)).nnz == 0


def test_sparse_columns_are_shrunk_and_never_stretched():
    X = sp.csr_matrix([[0.0, -8.0, 0.1], [0.5, 2.0, 0.0]])
    assert_array_equal(SparseEncoder().fit_transform(X).toarray(), [[0, -1, 0.1], [0.5, 0.25, 0]])

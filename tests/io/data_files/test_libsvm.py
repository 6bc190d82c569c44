"""The LIBSVM reader returns what was written, or names the line that it cannot read."""

import gzip

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from marginfit.io import read_libsvm
from marginfit.io.data_files import libsvm
from marginfit.tables import limits

seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
numbers = st.floats(allow_nan=False, allow_infinity=False)
rows = st.lists(
    st.tuples(numbers, st.dictionaries(st.integers(1, 30), numbers, max_size=6)),
    min_size=1,
    max_size=8,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("libsvm") / "data"


def lines_of(table, gap=" ", tail=""):
    return [
        gap.join([repr(label), *(f"{j}:{row[j]!r}" for j in sorted(row))]) + tail
        for label, row in table
    ]


@seeded
@given(
    table=rows,
    gap=st.sampled_from([" ", "\t", "  "]),
    tail=st.sampled_from(["", " ", " # 1:2 é"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_reads_back_exactly_what_was_written(path, table, gap, tail, end, encoding, pack):
    path.write_bytes(pack(end.join(lines_of(table, gap, tail)).encode(encoding)))
    X, y = read_libsvm(path, n_features=30)
    assert_array_equal(y, [label for label, _ in table])
    assert_array_equal(X.toarray(), [[row.get(j, 0) for j in range(1, 31)] for _, row in table])


@seeded
@given(
    table=rows,
    place=st.integers(0, 7),
    word=st.sampled_from(["x", "40", "40:", ":1", "40:a", "40:nan", "40:inf", "-1:2", "40:1,5"]),
)
def test_a_bad_word_is_named_with_its_line(path, table, place, word):
    lines, place = lines_of(table), place % len(table)
    lines[place] += f" {word}"
    path.write_text("\n".join(["# a comment", *lines]))
    with pytest.raises(ValueError, match=f"line {place + 2}: '{word}'"):
        read_libsvm(path)


@seeded
@given(text=st.text("0123456789 :.-e#qid\n\t,\0", max_size=40))
def test_any_text_gives_finite_numbers_or_a_value_error(path, text):
    path.write_text(text)
    try:
        X, y = read_libsvm(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        X.check_format(full_check=True)
        assert X.shape[0] == len(y)
        assert np.isfinite(X.data).all()


def test_lines_are_counted_across_batches(path, monkeypatch):
    monkeypatch.setattr(libsvm, "_BATCH_CHARACTERS", 20)
    path.write_text("1 1:1 2:2\n" * 9)
    assert read_libsvm(path)[0].sum() == 27
    path.write_text("1 1:1 2:2\n" * 9 + "1 2:1 1:2\n")
    with pytest.raises(ValueError, match=r"line 10: '1:2'.*rising"):
        read_libsvm(path)


@pytest.mark.parametrize("index", [limits.LIBSVM_INDEX + 1, 2**31, 10**30])
def test_an_index_past_the_limit_is_refused(path, index):
    path.write_text(f"1 1:1\n0 {index}:1\n")
    with pytest.raises(ValueError, match=r"line 2.*limit of 100,000,000"):
        read_libsvm(path)


def test_first_index_and_width(path):
    path.write_text("1 0:5 2:7\n")
    assert_array_equal(read_libsvm(path)[0].toarray(), [[5, 0, 7]])
    with pytest.raises(ValueError, match="index 0"):
        read_libsvm(path, zero_based=False)
    with pytest.raises(ValueError, match="3 columns, more than n_features=2"):
        read_libsvm(path, n_features=2)
    path.write_text("1 2:7\n")
    assert_array_equal(read_libsvm(path)[0].toarray(), [[0, 7]])
    assert_array_equal(read_libsvm(path, 4, zero_based=True)[0].toarray(), [[0, 0, 7, 0]])

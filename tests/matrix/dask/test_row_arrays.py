"""Sums that are taken ahead serve the same expression, and no other."""

import numpy as np
import pytest

from marginfit.matrix.dask.row_array import RowArray, apply, deferred_sums

pytest.importorskip("dask")

VALUES = np.arange(7.0)
_CALLS = []


def counted(block):
    _CALLS.append(len(block))
    return block


@pytest.fixture
def rows():
    _CALLS.clear()
    return apply(counted, RowArray((3, 4), (), blocks=[VALUES[:3], VALUES[3:]]))


def test_rehearsed_sums_share_one_reading(rows):
    with deferred_sums() as batch:
        assert np.isnan([rows.sum(), np.vdot(rows, 2.0 * rows)]).all()
    assert not _CALLS
    assert (np.vdot(rows, 2.0 * rows), rows.sum()) == (2.0 * VALUES @ VALUES, VALUES.sum())
    assert len(_CALLS) == 2
    del batch
    assert rows.sum() == VALUES.sum()
    assert len(_CALLS) == 4


def test_an_operand_that_differs_in_its_last_digit_is_summed_afresh(rows):
    factor = np.array(1.0)
    with deferred_sums() as _batch:
        (rows * factor).sum()
    assert (rows * factor).sum() == VALUES.sum()
    factor[()] = np.nextafter(1.0, 0.0) ** 8
    assert (rows * factor).sum() < VALUES.sum()


def test_the_same_call_on_other_rows_is_summed_afresh(rows):
    others = apply(counted, RowArray((3, 4), (), blocks=[-VALUES[:3], -VALUES[3:]]))
    with deferred_sums() as _batch:
        rows.sum()
    assert (rows.sum(), others.sum()) == (VALUES.sum(), -VALUES.sum())


def test_wanted_rows_are_kept_by_the_first_sum_that_needs_them(rows):
    doubled = (2.0 * rows).keep_when_computed()
    assert not _CALLS
    assert (doubled.sum(), doubled.max()) == (2.0 * VALUES.sum(), 2.0 * VALUES.max())
    assert len(_CALLS) == 2

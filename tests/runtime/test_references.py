"""Only some compiled loops count references, and none leaks an array or frees one too soon."""

import gc
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numba.core.runtime import _nrt_python, rtsys

import marginfit as mf
from marginfit.runtime.jit import compiled
from marginfit.runtime.vectors import own_sum

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 5))
SCORES = X[:, 0] + RANDOM.normal(size=200)
CLASSES = np.digitize(SCORES, [-1.0, 1.0])


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (mf.LogisticRegression(), X, CLASSES),
        (mf.LogisticRegression(), sp.csr_array(X * (X > 0.0)), CLASSES),
        (mf.LinearSVC(p=1.2), X, SCORES > 0.0),
        (mf.TweedieRegressor(power=1.5), X, np.exp(SCORES)),
        (mf.CoxRegression(), X, np.column_stack([np.exp(SCORES), CLASSES > 0])),
    ],
)
def test_a_fit_frees_what_its_loops_allocate(model, rows, y):
    model.fit(rows, y)  # which loads the loops
    gc.collect()
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        model.fit(rows, y)
        gc.collect()
        after = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert after.alloc - before.alloc == after.free - before.free


@compiled
def borrows(sums):
    own_sum(sums, 1)[0] = 1.0


@compiled
def allocates(sums):
    own_sum(sums, 1)[0] = own_sum(np.empty((2, 3)), 1)[0] + 1.0


@pytest.mark.parametrize("loop", [borrows, allocates])
def test_a_helpers_view_leaves_the_references_to_its_array_as_they_were(loop):
    sums = np.full((2, 2), 5.0)
    references = sys.getrefcount(sums)
    loop(sums)
    assert sys.getrefcount(sums) == references
    assert sums.tolist() == [[5.0, 5.0], [1.0, 0.0]]

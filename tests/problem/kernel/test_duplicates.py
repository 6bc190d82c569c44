"""Finding equal rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from marginfit.problem.kernel.duplicates import find_duplicates


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_rows_that_differ_only_beyond_their_fingerprint_are_not_duplicates(store):
    X = np.column_stack([np.full(2000, 1e30), np.arange(2000) % 7])
    assert_array_equal(X[find_duplicates(store(X))], X)

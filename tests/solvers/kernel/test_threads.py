"""Threads share tiles and pairs of classes, and change no number."""

import numpy as np
import pytest
from fixtures.kernel import curved

from marginfit import SVC


@pytest.mark.parametrize(("n_classes", "p"), [(2, 2), (6, 1)])
def test_a_fit_is_the_same_on_any_number_of_threads(eight_cores, n_classes, p):
    X, y, _ = curved(3300)
    labels = np.argsort(np.argsort(y)) * n_classes // len(y)
    alone, *shared = (SVC(C=5.0, p=p, n_jobs=n).fit(X, labels) for n in (1, 2, 8))
    assert alone.certificate_.converged
    for model in shared:
        assert np.array_equal(model.dual_coef_, alone.dual_coef_)

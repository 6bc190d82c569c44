"""Problems with a huge effective C, on which SMO makes no headway."""

import numpy as np
import pytest
from fixtures.kernel import Reference, curved
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from marginfit import SVC, SVR
from marginfit.matrix.gram.cholesky import PivotedCholesky
from marginfit.problem.kernel.functions import Kernel
from marginfit.runtime.threads import using_cores
from marginfit.solvers import tuning
from marginfit.solvers.kernel.newton.inverses import LowRankInverse, exact_inverse


def limit_memory(monkeypatch, entries):
    monkeypatch.setattr(tuning, "KERNEL_NEWTON_ENTRIES", entries)
    monkeypatch.setattr(tuning, "KERNEL_FACTOR_ENTRIES", entries)


@pytest.mark.parametrize("most_entries", [10**7, 700 * 450], ids=["Cholesky", "iterative"])
def test_a_steep_tube_on_a_target_in_dollars(monkeypatch, most_entries):
    limit_memory(monkeypatch, most_entries)
    X, y, _ = curved(700)
    y = 1e5 * y + 2e5
    model = SVR(p=3, gamma=0.25).fit(X, y)
    Reference(rbf_kernel(X, gamma=0.25), y, 1.0, 3.0, 0.1).confirm_model(model)


@pytest.mark.parametrize(("p", "most_entries"), [(5, 10**7), (4, 500 * 60)])
def test_a_tube_too_steep_to_certify_gives_a_good_model_and_names_the_target(
    monkeypatch, p, most_entries
):
    limit_memory(monkeypatch, most_entries)
    X, y, _ = curved(500, 3)
    with pytest.warns(ConvergenceWarning, match="Standardise the target"):
        model = SVR(p=p, gamma=0.25).fit(X, 1e5 * y)
    assert model.score(X, 1e5 * y) > 0.8


@pytest.mark.parametrize("p", [1, 1.01, 1.5, 2])
def test_a_large_C_on_overlapping_classes(p):
    X, _, y = curved(900, 3)
    model = SVC(C=1e6, p=p, gamma=0.1, tol=1e-6).fit(X, y)
    Reference(rbf_kernel(X, gamma=0.1), y, 1e6, p).confirm_model(model)


@pytest.mark.parametrize("epsilon", [0.0, 0.1])
def test_a_large_C_on_a_tube_with_repeated_rows(epsilon):
    X, y, _ = curved(500, 3)
    X[:50] = X[50:100]
    model = SVR(C=1e5, epsilon=epsilon, gamma=0.1, tol=1e-6).fit(X, y)
    Reference(rbf_kernel(X, gamma=0.1), y, 1e5, 1.0, epsilon).confirm_model(model)


def test_the_exact_inverse_is_right_across_bands_and_threads():
    X, right, _ = curved(900, 3)
    rows, root = np.arange(900), np.geomspace(0.01, 100.0, 900)
    with using_cores(2):
        x = exact_inverse(Kernel("rbf", 0.5).matrix(X).exact, rows, root)(right)
    assert_allclose(x + root * (rbf_kernel(X, gamma=0.5) @ (root * x)), right, atol=1e-8)


def test_the_low_rank_inverse_follows_rows_that_come_go_and_change():
    X, right, _ = curved(400, 3)
    matrix = Kernel("poly", 1.0, 2, 1.0).matrix(X)
    factor = PivotedCholesky(matrix.exact, np.arange(400), matrix.diagonal, 400)
    factor.grow(400)
    inverse, gram = LowRankInverse(factor), (X @ X.T + 1.0) ** 2
    for rows, scale in [
        (np.arange(300), 1.0),
        (np.arange(20, 330), 7.0),
        (np.arange(390, 400), 2.0),
    ]:
        root = scale * np.where(rows < 60, scale, 1.0)
        x = inverse.at(rows, root)(right[rows])
        assert_allclose(x + root * (gram[np.ix_(rows, rows)] @ (root * x)), right[rows], atol=1e-7)

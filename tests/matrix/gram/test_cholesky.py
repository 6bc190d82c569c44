"""The pivoted Cholesky factor."""

import numpy as np
from fixtures.kernel import curved
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from marginfit.matrix.gram.cholesky import PivotedCholesky
from marginfit.matrix.gram.stored import Stored


def factor_of(gram, most_rank):
    factor = PivotedCholesky(Stored(gram), np.arange(len(gram)), gram.diagonal(), most_rank)
    factor.grow(len(gram))
    return factor


def test_a_polynomial_kernel_is_factored_exactly_at_its_rank():
    gram = polynomial_kernel(curved(300, 3)[0], degree=2)
    factor = factor_of(gram, 300)
    assert factor.is_exact
    assert factor.rank == 10  # the monomials of three variables up to degree 2
    assert_allclose(factor.transposed.T @ factor.transposed, gram, atol=1e-11)


def test_a_partial_factor_leaves_a_small_semidefinite_remainder():
    gram = rbf_kernel(curved(300)[0], gamma=0.2)
    factor = factor_of(gram, 150)
    remainder = np.linalg.eigvalsh(gram - factor.transposed.T @ factor.transposed)
    assert factor.rank == 150
    assert -1e-12 < remainder[0] < remainder[-1] < 100 * np.linalg.eigvalsh(gram)[-151]

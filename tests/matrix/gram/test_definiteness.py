"""The test for negative eigenvalues."""

import numpy as np
from fixtures.kernel import curved
from sklearn.metrics.pairwise import rbf_kernel

from marginfit.matrix.gram.definiteness import indefiniteness
from marginfit.matrix.gram.stored import Stored


def test_a_negative_direction_across_a_large_matrix_is_found():
    gram = rbf_kernel(curved(2600, 30)[0], gamma=0.3)
    assert indefiniteness(Stored(gram), gram.diagonal(), 2e-16) < 1e-12
    gram[0, 1] = gram[1, 0] = 1.5
    assert indefiniteness(Stored(gram), gram.diagonal(), 2e-16) == np.inf

"""Small seeded data sets for the tests of paths and tuning."""

import numpy as np
import pytest


@pytest.fixture
def make_data():
    def make(kind, n_rows=60, n_columns=6, seed=0):
        """Correlated columns away from the origin, of which the first three matter."""
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, n_columns)) + 0.5 * rng.normal(size=(n_rows, 1))
        signal = X[:, :3] @ [2.0, -1.5, 1.0] + rng.normal(size=n_rows)
        targets = {
            "number": signal + 3.0,
            "numbers": np.column_stack([signal, X[:, 1] + 2.0 * rng.normal(size=n_rows)]),
            "binary": np.where(signal > 0.7, "yes", "no"),
            "classes": np.digitize(signal, [-1.0, 1.0]),
        }
        return X + 0.5, targets[kind]

    return make

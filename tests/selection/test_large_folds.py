"""On many held-out rows, the models of a path share their products."""

import numpy as np
import pytest
from sklearn.metrics import get_scorer

from marginfit import Lasso, LogisticRegression, PathCV


@pytest.mark.parametrize(
    ("model", "name"),
    [(Lasso(), "neg_mean_squared_error"), (LogisticRegression(l1_ratio=1.0), "neg_log_loss")],
    ids=["lasso", "logistic"],
)
def test_scores_are_those_of_each_model_alone(model, name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 40))
    y = 1.0 * (X[:, :5].sum(axis=1) + rng.normal(size=len(X)) > 0.0)
    grid = {"alpha" if isinstance(model, Lasso) else "C": np.geomspace(1e-3, 0.1, 20)}

    def scores(scoring):
        return PathCV(model, grid, cv=2, scoring=scoring).fit(X, y).cv_results_["mean_test_score"]

    assert scores(name) == pytest.approx(scores(lambda *given: get_scorer(name)(*given)), rel=1e-10)

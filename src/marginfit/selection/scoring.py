"""Scores on held-out rows, for one model of a path after another."""

from collections.abc import Callable
from typing import Any

from sklearn.metrics import check_scoring

from marginfit.selection.rows import Rows


def check_scorer(estimator: Any, scoring: Any) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring={scoring!r} is not one score. Give a name such as 'accuracy', or a function "
            "of (estimator, X, y); for more scores, run cross_validate on best_estimator_."
        )
    check_scoring(estimator, scoring)


def held_out_scorer(model: Any, scoring: Any, test: Rows) -> Callable[[Any], float]:
    scorer = check_scoring(model, scoring)
    weights = {} if test.weights is None else {"sample_weight": test.weights}
    return lambda fitted: float(scorer(fitted, test.X, test.y, **weights))

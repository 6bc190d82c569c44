"""The parameters of every linear model, and of those that tune their own penalty."""

from typing import Any

from marginfit.estimators.constructor import with_constructor


@with_constructor
class LinearParameters:
    fit_intercept: bool = True
    penalty_factor: Any = None
    feature_groups: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None
    positive: bool = False
    tol: float = 1e-6
    max_iter: int | None = 1000
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

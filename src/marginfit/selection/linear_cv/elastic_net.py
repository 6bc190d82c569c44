"""The elastic net and the lasso, with alpha chosen by cross-validation."""

from typing import Any

import numpy as np

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.least_squares import ElasticNet, Lasso
from marginfit.selection.grid import check_grid, check_l1_ratios
from marginfit.selection.linear_cv.base import TunedLinearRegressor
from marginfit.selection.search.rows import SearchRows

_EPS_CURE = "It is the ratio of the last alpha to the first, such as 1e-3."


@with_constructor
class _SquaredErrorCV(TunedLinearRegressor):
    alphas: Any = 100
    eps: float = 1e-3
    precompute: Any = "auto"
    copy_X: bool = True
    selection: str = "cyclic"
    random_state: Any = None

    def _tune(self, models: list[Any], rows: SearchRows) -> None:
        grid = check_grid(self.alphas, "alphas")
        grid = np.sort(grid)[::-1].copy() if isinstance(grid, np.ndarray) else grid
        depth = parameters.check_positive("eps", self.eps, _EPS_CURE)
        outcome = self._search(models, grid, "neg_mean_squared_error", rows, depth)
        best = self.best_estimator_
        self.alpha_, self.dual_gap_, self.n_iter_ = best.alpha, best.dual_gap_, best.n_iter_
        self.mse_path_ = np.squeeze(outcome.table(lambda fit: -fit.score))
        grids = np.array([path[0].candidate.grid for path in outcome.trials])
        self.alphas_ = grids[0] if len(models) == 1 or isinstance(grid, np.ndarray) else grids


@with_constructor
class ElasticNetCV(_SquaredErrorCV):
    """``ElasticNet`` with the alpha and l1_ratio of least held-out squared error.

    ``precompute``, ``copy_X``, ``selection`` and ``random_state`` are accepted and have no effect.

    Parameters
    ----------
    l1_ratio : float or list of float
        The shares of L1 to try, from 0 to 1.
    alphas : int or array-like
        The values to try, or how many to derive, from the one at which the first weight enters.
    eps : float
        The ratio of the last derived alpha to the first.
    cv : int, splitter or iterable, optional
        By default 5 folds.
    {shared_parameters}

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        Without the axes of length 1.
    coef_, intercept_, dual_gap_, n_iter_
        Those of ``best_estimator_``.
    {shared_attributes}
    """

    l1_ratio: Any = 0.5

    def _choose(self, rows: SearchRows) -> None:
        ratios = check_l1_ratios(self.l1_ratio, "l1_ratio")
        models = [ElasticNet(l1_ratio=ratio, **self._shared_settings()) for ratio in ratios]
        self._tune(models, rows)
        self.l1_ratio_ = self.best_estimator_.l1_ratio


class LassoCV(_SquaredErrorCV):
    """``Lasso`` with the alpha of least held-out squared error.

    It is ``ElasticNetCV`` with ``l1_ratio=1``, and has the same other parameters and attributes.
    """

    def _choose(self, rows: SearchRows) -> None:
        self._tune([Lasso(**self._shared_settings())], rows)

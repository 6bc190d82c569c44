"""Ridge regression, with alpha chosen by exact leave-one-out or by any other folds."""

from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from marginfit.estimators import inputs, parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.least_squares import Ridge
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.state import copy_with
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import using_cores
from marginfit.selection.grid import Grid, check_grid, derive_grid
from marginfit.selection.linear_cv.base import TunedLinearRegressor
from marginfit.selection.linear_cv.leave_one_out import Residuals, left_out_residuals
from marginfit.selection.path import as_path, fits_along
from marginfit.selection.search.curve import ValidationCurve, best_position, choose, warn_at_edge
from marginfit.selection.search.folds import tell_of_copies
from marginfit.selection.search.rows import SearchRows
from marginfit.selection.search.scoring import call_scorer, name_scoring

# Predictions have about half the digits of the gap.
_REFIT_TOL = 1e-12


class _Identity(RegressorMixin, BaseEstimator):
    """Lets a scorer score predictions that are already made, by passing them as X."""

    def predict(self, X: Any) -> Any:
        return X


@with_constructor
class RidgeCV(TunedLinearRegressor):
    """``Ridge`` with the alpha of best held-out score, by default in exact leave-one-out.

    ``gcv_mode`` is accepted and has no effect.

    Parameters
    ----------
    alphas : array-like or None
        The values to try. None derives them from the data.
    cv : int, splitter or iterable, optional
        By default each row is left out in turn, at the cost of one decomposition of X.
    scoring : str or callable, optional
        Any scikit-learn scorer. By default the squared error in leave-one-out, and otherwise R².
    store_cv_results : bool
        Whether to keep ``cv_results_``. Only in leave-one-out.
    alpha_per_target : bool
        Whether each column of y gets its own alpha. Only in leave-one-out.
    {shared_parameters}

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each left-out row's weighted squared error or, if ``scoring`` is given, its prediction.
    coef_, intercept_, n_iter_
        Those of ``best_estimator_``.
    {shared_attributes}
        None after leave-one-out with several targets, where it would cost more than the search.
    """

    alphas: Any = field(default=(0.1, 1.0, 10.0), kw_only=False)
    scoring: Any = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    max_iter: int | None = None
    gcv_mode: str | None = None

    _takes_several_targets = True

    def _choose(self, rows: SearchRows) -> None:
        grid = None if self.alphas is None else check_grid(np.ravel(self.alphas), "alphas")
        self._check_options(grid, rows.split_params.get("groups"))
        model = Ridge(**self._shared_settings())
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            with using_cores(parameters.check_n_jobs(self.n_jobs)):
                self._leave_one_out(model, grid, rows)
        else:
            curve = self._search([model], grid, self.scoring, rows).chosen.curve
            self.best_score_: Any = float(curve.mean[curve.chosen])
        self.alpha_, self.n_iter_ = self.best_estimator_.alpha, self.best_estimator_.n_iter_

    def _check_options(self, grid: Grid, groups: Any) -> None:
        for name in ("store_cv_results", "alpha_per_target"):
            if parameters.check_flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"{name}=True needs leave-one-out. Use cv=None, or {name}=False.")
        if self.cv is not None:
            return
        if parameters.check_flag("positive", self.positive):
            raise ValueError("Leave-one-out has no exact form with positive=True. Use cv=5.")
        if self.lower_bounds is not None or self.upper_bounds is not None:
            raise ValueError(
                "Leave-one-out has no exact form with lower_bounds or upper_bounds. Use cv=5."
            )
        if self.rule == "1se" and (self.scoring is not None or self.alpha_per_target):
            raise ValueError(
                "In leave-one-out, rule='1se' works with neither scoring nor alpha_per_target. "
                "Leave those out, or use cv=5."
            )
        if groups is not None:
            raise ValueError("Leave-one-out ignores groups. Use cv=LeaveOneGroupOut().")
        if isinstance(grid, np.ndarray) and not 0.0 < grid.min() <= grid.max() < np.inf:
            raise ValueError(
                f"alphas={self.alphas!r} has a value of 0 or infinity, which leave-one-out cannot "
                "take. Use a small alpha such as 1e-10 in place of 0."
            )

    def _leave_one_out(self, model: Ridge, grid: Grid, rows: SearchRows) -> None:
        originals, weights = rows.originals(), inputs.check_sample_weight(rows.weights, len(rows))
        tell_of_copies(originals)
        # A row takes the weight of its duplicates, which are so left out with it.
        merged = np.bincount(originals, weights, len(rows)).astype(np.float64)
        rows = replace(rows, weights=merged)
        task = model._prepare(rows.X, rows.y, rows.weights, rows.offset)
        alphas = grid if isinstance(grid, np.ndarray) else derive_grid(model, task, grid)
        per_target = self.alpha_per_target and len(task.centred_targets) > 1
        self.cv_results_: Floats
        if self.scoring is None:
            label = "neg_mean_squared_error"
            scores, error = self._squared_errors(model, task, alphas, rows)
            if self.store_cv_results:
                whole = merged[originals]
                shares = np.divide(weights, whole, out=np.zeros(len(rows)), where=whole > 0.0)
                self.cv_results_ = (shares * self.cv_results_[originals].T).T
        else:
            label = name_scoring(model, self.scoring)
            predictions = self._predictions(model, task, alphas, rows)[originals]
            if self.store_cv_results:
                self.cv_results_ = predictions.reshape(*rows.y.shape, len(alphas))
            scores = self._scores(predictions, rows, per_target)
            error = np.zeros(len(alphas))  # a score of all the rows at once has no spread
        mean = scores.mean(axis=0)
        chosen = choose("alpha", alphas, mean, error, self.rule)
        curve, path = ValidationCurve("alpha", alphas, mean, error, chosen, label), None
        if len(task.centred_targets) == 1:
            path = as_path(model, alphas, dict(fits_along(model, task, alphas)))
        if per_target:
            own = [best_position("alpha", alphas, row) for row in scores]
            model.alpha, self.best_score_ = alphas[own], scores[np.arange(len(own)), own]
        else:
            model.alpha, self.best_score_ = float(alphas[chosen]), float(mean[chosen])
            warn_at_edge(curve)
        self._adopt(path.estimator(chosen) if path else model._solve(task), path, curve)

    def _squared_errors(
        self, model: Ridge, task: LinearTask, alphas: Floats, rows: SearchRows
    ) -> tuple[Floats, Floats]:
        """Minus each target's mean of weight · error², and the standard error over the rows."""
        n_rows, kept = len(rows.y), _weighted_rows(rows)
        totals, squares = np.zeros((len(task.centred_targets), len(alphas))), np.zeros(len(alphas))
        if self.store_cv_results:
            self.cv_results_ = np.zeros((*rows.y.shape, len(alphas)))
        for block, residuals in _residuals(model, task, alphas, rows):
            errors = task.data.row_weights[block, None, None] * residuals**2
            totals += errors.sum(axis=0)
            squares += (errors.mean(axis=1) ** 2).sum(axis=0)
            if self.store_cv_results:
                self.cv_results_.reshape(n_rows, *totals.shape)[kept[block]] = errors
        variance = np.maximum(squares / n_rows - (totals.mean(axis=0) / n_rows) ** 2, 0.0)
        return -totals / n_rows, np.sqrt(variance / max(n_rows - 1, 1))

    def _predictions(
        self, model: Ridge, task: LinearTask, alphas: Floats, rows: SearchRows
    ) -> Floats:
        """Of each row when left out, in the shape (n_samples, n_targets, n_alphas)."""
        kept, targets = _weighted_rows(rows), rows.y.reshape(len(rows.y), -1)
        predictions = np.empty((*targets.shape, len(alphas)))
        for block, residuals in _residuals(model, task, alphas, rows):
            predictions[kept[block]] = targets[kept[block], :, None] - residuals
        unweighted = np.setdiff1d(np.arange(len(targets)), kept)  # no fit ever saw these
        if unweighted.size:
            for index, fitted in fits_along(model, task, alphas):
                predicted = _predict(fitted, rows.take(unweighted))
                predictions[unweighted, :, index] = predicted.reshape(len(unweighted), -1)
        return predictions

    def _scores(self, predictions: Floats, rows: SearchRows, per_target: bool) -> Floats:
        """A row of scores for each target, or one for all together."""
        scorer, by_alpha = get_scorer(self.scoring), np.moveaxis(predictions, -1, 0)

        def score(predicted: Floats, y: Floats) -> float:
            predicted = predicted.reshape(y.shape)
            return float(call_scorer(scorer, _Identity(), predicted, y, rows.score_params))

        if not per_target:
            return np.array([[score(each, rows.y) for each in by_alpha]])
        targets = enumerate(rows.y.T)
        return np.array([[score(each[:, k], y) for each in by_alpha] for k, y in targets])


def _residuals(
    model: Ridge, task: LinearTask, alphas: Floats, rows: SearchRows
) -> Iterator[Residuals]:
    """Those of leave-one-out. Where the formula has no digits left, the row is really left out."""
    kept, exact = _weighted_rows(rows), copy_with(model, tol=_REFIT_TOL)
    for block, residuals in left_out_residuals(task, alphas):
        unknown = np.isnan(residuals[:, 0])
        for place in np.flatnonzero(unknown.any(axis=1)):
            row, wanted = kept[block][place], np.flatnonzero(unknown[place])
            weights = inputs.check_sample_weight(rows.weights, len(rows.y))
            weights[row] = 0.0
            others = exact._prepare(rows.X, rows.y, weights, rows.offset)
            for index, fitted in fits_along(exact, others, alphas[wanted], quiet=True):
                # Only the user's own tol is worth a warning.
                if not fitted.certificate_.relative_gap <= model.tol:
                    fitted = copy_with(model, alpha=fitted.alpha)._solve(others)
                predicted = _predict(fitted, rows.take(np.array([row])))[0]
                residuals[place, :, wanted[index]] = rows.y[row] - predicted
        yield block, residuals


def _predict(model: Ridge, rows: SearchRows) -> Floats:
    return model.predict(rows.X, offset=rows.offset)


def _weighted_rows(rows: SearchRows) -> Any:
    """Where the task's rows, which all have weight, are among the user's."""
    return np.arange(len(rows.y)) if rows.weights is None else np.flatnonzero(rows.weights)

"""Logistic regression, with C and the share of L1 chosen by cross-validation."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.logistic import LogisticRegression
from marginfit.estimators.offsets import bind_offset
from marginfit.estimators.parameters import check_flag
from marginfit.runtime.arrays import Array, Floats
from marginfit.selection.grid import check_grid, check_l1_ratios
from marginfit.selection.linear_cv.base import TunedLinearModel
from marginfit.selection.search.curve import first_best
from marginfit.selection.search.rows import SearchRows
from marginfit.selection.search.run import Outcome
from marginfit.selection.search.scoring import score_of
from marginfit.selection.search.trials import Fit

# scikit-learn's grid, which its scripts rely on for the shape and meaning of ``scores_``.
_LEAST_C, _MOST_C, _N_POINTS = 1e-4, 1e4, 10
# "warn" and "deprecated" are scikit-learn's defaults, which arrive with its get_params().
_UNSET_WORDS = ("warn", "deprecated", "auto")
_UNSET = (None, *_UNSET_WORDS)


@with_constructor
class LogisticRegressionCV(ClassifierMixin, TunedLinearModel):
    """``LogisticRegression`` with the C and l1_ratio of best held-out score.

    ``dual``, ``solver``, ``intercept_scaling`` and ``random_state`` are accepted and have no
    effect.

    Parameters
    ----------
    Cs : int or array-like
        The values to try, or how many to take on a log scale from 1e-4 to 1e4.
    alphas : int or array-like, optional
        In place of ``Cs``, their inverses, as from scikit-learn 1.10.
    l1_ratios : array-like
        The shares of L1 to try, from 0 to 1.
    penalty : {"auto", "l2", "l1", "elasticnet"}
        With "auto" and "elasticnet", ``l1_ratios`` decides.
    cv : int, splitter or iterable, optional
        By default 5 stratified folds.
    scoring : str or callable
        Any scikit-learn scorer, which ``score`` uses too. None is accuracy.
    class_weight : dict or "balanced", optional
        Multiplies the sample weight of each row of a class, in the fits but not in the score.
    refit : bool
        If false, ``C_`` and ``l1_ratio_`` are the means of each fold's own best values.
    use_legacy_attributes : bool
        Whether the attributes take the shapes that they have in scikit-learn before 1.10.
    {shared_parameters}

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
    Cs_, alphas_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_scores, n_features + 1)
        The last column, the intercept's, is there only if it is fitted.
    coef_, intercept_, classes_
        Those of ``best_estimator_``.
    {shared_attributes}
    """

    Cs: Any = 10
    alphas: Any = None
    l1_ratios: Any = (0.0,)
    penalty: str = "auto"
    scoring: Any = "neg_log_loss"
    class_weight: Any = None
    refit: bool = True
    use_legacy_attributes: bool = False
    dual: bool = False
    solver: str = "lbfgs"
    intercept_scaling: float = 1.0
    random_state: Any = None

    _keeps_fold_models = True

    @property
    def alpha_(self) -> Any:
        if (alpha := self._best().alpha) is None:
            return _inverse(self.C_)
        return np.full(np.shape(self.C_), alpha)[()]

    @property
    def alphas_(self) -> Any:
        curve = self.validation_curve_
        return curve.grid if curve.parameter == "alpha" else _inverse(curve.grid)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """One score per class; for two classes, the score of ``classes_[1]`` alone."""
        return self._best().decision_function(X, offset=offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Each class's probability, in the order of ``classes_``."""
        return self._best().predict_proba(X, offset=offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithm of ``predict_proba``."""
        return self._best().predict_log_proba(X, offset=offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The chosen model's score, by ``scoring``."""
        given = {"sample_weight": sample_weight}
        return score_of(bind_offset(self._best(), offset), self._scoring(), X, y, given)

    def sparsify(self) -> Self:
        """Keep ``coef_`` as a sparse matrix, which saves memory when most weights are zero."""
        self.coef_ = self._best().sparsify().coef_
        return self

    def densify(self) -> Self:
        """Undo ``sparsify``."""
        self.coef_ = self._best().densify().coef_
        return self

    def _choose(self, rows: SearchRows) -> None:
        refit, ratios = parameters.check_flag("refit", self.refit), self._l1_ratios()
        if self.rule == "1se" and not refit:
            raise ValueError(
                "rule='1se' needs the spread over the folds, but with refit=False each fold "
                "chooses alone. Use refit=True, or rule='min'."
            )
        parameter, grid = self._grid()
        models = [self._model(ratio, parameter, 1.0) for ratio in ratios]
        outcome = self._search(models, grid, self._scoring(), rows)
        best = self.best_estimator_
        self.classes_, self.l1_ratios_ = best.classes_, np.array(ratios)
        self.Cs_ = grid if parameter == "C" else _inverse(grid)
        self._store_folds(outcome)
        if not refit:
            best = self._at_mean_of_choices(parameter, grid)
            best.fit(rows.X, rows.y, rows.weights, offset=rows.offset)
            self._adopt(best, self.path_, self.validation_curve_)
        self.C_: Any = best.C if parameter == "C" else float(_inverse(best.alpha))
        self.l1_ratio_: Any = best.l1_ratio
        legacy = self.use_legacy_attributes
        if str(legacy) not in _UNSET and check_flag("use_legacy_attributes", legacy):
            self._take_legacy_shapes()

    def _grid(self) -> tuple[str, Floats]:
        """The parameter that is searched, and its values."""
        has_Cs, has_alphas = (not _is_default(each) for each in (self.Cs, self.alphas))
        if has_Cs and has_alphas:
            raise ValueError("Both Cs and alphas give the grid. Give one of them; alpha is 1/C.")
        parameter = "C" if has_Cs or self.alphas is None else "alpha"
        grid = check_grid(getattr(self, f"{parameter}s"), f"{parameter}s")
        if not isinstance(grid, np.ndarray):
            ends = (_LEAST_C, _MOST_C) if parameter == "C" else (_MOST_C, _LEAST_C)
            grid = np.geomspace(*ends, grid or _N_POINTS)
        return parameter, grid

    def _scoring(self) -> Any:
        return "neg_log_loss" if self.scoring == "warn" else self.scoring

    def _l1_ratios(self) -> list[float]:
        if self.penalty not in (*_UNSET_WORDS, "elasticnet"):
            return [parameters.l1_share(self.penalty, None)]
        is_unset = isinstance(self.l1_ratios, str | None) and self.l1_ratios in _UNSET
        return [0.0] if is_unset else check_l1_ratios(self.l1_ratios, "l1_ratios")

    def _model(self, l1_ratio: float, parameter: str, value: float) -> LogisticRegression:
        settings = self._shared_settings()
        settings |= {"class_weight": self.class_weight, parameter: value}
        return LogisticRegression(l1_ratio=l1_ratio, **settings)

    def _store_folds(self, outcome: Outcome) -> None:
        def by_fold(entry: Callable[[Fit], Any]) -> Any:
            return np.moveaxis(outcome.table(entry), 2, 0)

        self.scores_ = by_fold(lambda fit: fit.score)
        self.n_iter_ = by_fold(lambda fit: fit.estimator.n_iter_[0])
        self.coefs_paths_ = by_fold(lambda fit: self._weights(fit.estimator))

    def _weights(self, model: LogisticRegression) -> Floats:
        """One fold's weights and intercepts. NaN for a class that it lacked."""
        weights, seen = np.asarray(model.coef_), model.classes_
        if self.fit_intercept:
            weights = np.column_stack([weights, model.intercept_])
        if len(seen) == len(self.classes_):
            return weights
        table = np.full((len(self.classes_), weights.shape[1]), np.nan)
        halves = np.array([[-0.5], [0.5]]) if len(seen) == 2 else 1.0
        table[np.searchsorted(self.classes_, seen)] = halves * weights
        return table

    def _at_mean_of_choices(self, parameter: str, grid: Floats) -> LogisticRegression:
        """The model at the mean of the folds' own choices."""
        winners = [first_best(scores.ravel()) for scores in self.scores_]
        ratios, points = np.unravel_index(winners, self.scores_.shape[1:])
        l1_ratio = float(self.l1_ratios_[ratios].mean())
        return self._model(l1_ratio, parameter, float(grid[points].mean()))

    def _take_legacy_shapes(self) -> None:
        labels = self.classes_[-len(self.coef_) :].tolist()
        has_axis = self.penalty == "elasticnet" or (
            self.penalty in _UNSET and not np.array_equal(self.l1_ratios_, [0.0])
        )

        def in_legacy_order(table: Array) -> Array:
            return table.swapaxes(1, 2) if has_axis else table[:, 0]

        self.scores_ = dict.fromkeys(labels, in_legacy_order(self.scores_))
        paths = np.moveaxis(in_legacy_order(self.coefs_paths_), -2, 0)
        self.coefs_paths_ = dict(zip(labels, paths, strict=True))
        self.n_iter_ = in_legacy_order(self.n_iter_)[None]
        self.C_ = np.full(len(labels), self.C_)
        self.l1_ratio_ = np.full(len(labels), self.l1_ratio_)


def _is_default(grid: Any) -> bool:
    return np.ndim(grid) == 0 and grid in (*_UNSET, _N_POINTS)


def _inverse(values: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.divide(1.0, values)

"""What LassoCV, ElasticNetCV, RidgeCV and LogisticRegressionCV share."""

from abc import ABCMeta, abstractmethod
from dataclasses import field, replace
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from marginfit._stored import Storable
from marginfit.estimators import inputs
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.columns import check_column_order
from marginfit.estimators.linear.parameters import LinearParameters
from marginfit.estimators.parameters import check_choice
from marginfit.estimators.state import all_or_nothing
from marginfit.selection.grid import Grid
from marginfit.selection.path import Path
from marginfit.selection.routing import router
from marginfit.selection.search.curve import RULES, ValidationCurve
from marginfit.selection.search.folds import draw_splits
from marginfit.selection.search.rows import SearchRows
from marginfit.selection.search.run import Outcome, Search
from marginfit.selection.search.trials import Candidate

_PASSED_ON = (
    "fit_intercept", "penalty_factor", "feature_groups", "lower_bounds", "upper_bounds",
    "positive", "tol", "max_iter", "n_jobs",
)  # fmt: skip
_SHARED_ATTRIBUTES = """best_estimator_ : estimator
        The chosen model, fitted on all rows.
    certificate_ : Certificate
        That of ``best_estimator_``.
    validation_curve_ : ValidationCurve
        The score along the winning path, for ``plot_validation_curve``.
    path_ : Path
        The winning path on all rows, for ``plot_path``."""
_SHARED_PARAMETERS = """rule : {"min", "1se"}
        "min" takes the best mean score. "1se" then takes the strongest penalty whose score is
        within one standard error of the best.
    fit_intercept, tol, max_iter
        As for the model that is tuned.
    penalty_factor, feature_groups, lower_bounds, upper_bounds, positive
        Likewise.
    n_jobs : int, optional
        The cores to use. By default all, or a joblib worker's share.
    verbose : int
        Whether to show a progress bar."""


@with_constructor
class TunedLinearModel(LinearParameters, BaseEstimator, Storable, metaclass=ABCMeta):
    """A linear model that chooses its own penalty, and then predicts with the chosen model."""

    cv: Any = None
    rule: str = "min"
    warm_start: bool = field(default=False, init=False)

    _takes_several_targets: ClassVar[bool] = False
    _keeps_fold_models: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        text = (cls.__doc__ or "").replace("{shared_parameters}", _SHARED_PARAMETERS)
        cls.__doc__ = text.replace("{shared_attributes}", _SHARED_ATTRIBUTES)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty, and fit on all rows. ``groups`` goes to the splitter.

        ``offset`` is split with the rows. ``params`` are for a splitter or a scorer that requests
        them by metadata routing.
        """
        check_choice("rule", self.rule, RULES)
        given = {"sample_weight": sample_weight, "groups": groups, "offset": offset, **params}
        with all_or_nothing(self):
            X = inputs.check_features(self, X, reset=True)  # once, and not in each fold
            check_column_order(self, getattr(self, "feature_names_in_", None))
            rows = SearchRows.of(self, X, y, given)
            if not is_classifier(self):
                y = inputs.check_targets(self, rows.X, rows.y, several=self._takes_several_targets)
                rows = replace(rows, y=y)
            self._choose(rows)
        return self

    def get_metadata_routing(self) -> Any:
        """The requests of this estimator, and of its splitter and scorer."""
        return router(self, super().get_metadata_routing(), None, getattr(self, "scoring", None))

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The predictions of the chosen model."""
        return self._best().predict(X, offset=offset)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several_targets
        return tags

    @abstractmethod
    def _choose(self, rows: SearchRows) -> None:
        """Run the search, and set the fitted attributes."""

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _shared_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PASSED_ON}

    def _search(
        self,
        models: list[Any],
        grid: Grid,
        scoring: Any,
        rows: SearchRows,
        depth: float | None = None,
    ) -> Outcome:
        """Cross-validate each model's path, and adopt the winner."""
        splits = draw_splits(rows, self.cv)
        search = Search(rows, splits, scoring, self.n_jobs, self.rule, self._keeps_fold_models)
        candidates = [Candidate(model, search.grid(model, grid, depth)) for model in models]
        outcome = search.run(type(self).__name__, candidates, self.verbose)
        assert outcome.path is not None
        best = outcome.path.estimator(outcome.chosen.position)
        self._adopt(best, outcome.path, outcome.chosen.curve)
        return outcome

    def _adopt(self, best: Any, path: Path | None, curve: ValidationCurve) -> None:
        if hasattr(self, "feature_names_in_"):
            for model in (best, *(path._estimators if path else ())):
                model.feature_names_in_ = self.feature_names_in_
        self.best_estimator_, self.path_, self.validation_curve_ = best, path, curve
        self.coef_, self.intercept_ = best.coef_, best.intercept_
        self.certificate_ = best.certificate_


class TunedLinearRegressor(RegressorMixin, TunedLinearModel):
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The chosen model's R²."""
        return float(self._best().score(X, y, sample_weight, offset=offset))

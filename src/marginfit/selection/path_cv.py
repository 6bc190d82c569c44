"""PathCV: a grid search in which C or alpha is a warm-started path."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import field
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from marginfit._stored import Storable
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.families.base import family_of
from marginfit.estimators.linear.relaxation import BLENDS
from marginfit.estimators.parameters import check_choice, check_flag
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.runtime.arrays import Array
from marginfit.selection.grid import Grid, check_grid
from marginfit.selection.pipelines import (
    bound,
    final_model,
    model_prefix,
    path_parameter,
    preprocess,
)
from marginfit.selection.routing import router
from marginfit.selection.search.curve import RULES
from marginfit.selection.search.folds import draw_splits
from marginfit.selection.search.rows import SearchRows
from marginfit.selection.search.run import Search
from marginfit.selection.search.scoring import score_of
from marginfit.selection.search.trials import Candidate, Trial


def _best_has(name: str) -> Callable[[PathCV], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), name)


def _has_events(search: PathCV) -> bool:
    return family_of(search.estimator).has_events


@with_constructor
class PathCV(MetaEstimatorMixin, BaseEstimator, Storable):
    """Choose C or alpha, and any other parameters, by cross-validation.

    For each fold and each combination in ``param_grid``, one path is fitted and scored.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Any model of marginfit, or a pipeline that ends in one. Its preprocessing is fitted on
        the training rows of each fold.
    param_grid : dict or list of dicts, optional
        As for ``GridSearchCV``. Values of C or alpha that are listed here become the path.
    grid : array-like or int, optional
        The values of C or alpha, or how many to derive from the data, as for ``fit_path``.
    scoring : str or callable, optional
        Any scikit-learn scorer. By default a family's deviance, likelihood or pinball loss, and
        otherwise accuracy or R².
    cv : int, splitter or iterable, optional
        As for ``GridSearchCV``. By default 5 folds. Given a number, the search shares out classes
        or events, and keeps together the rows of a group, or else duplicate rows.
    rule : {"min", "1se"}
        "min" takes the best mean score. "1se" then goes along the same path to the strongest
        penalty whose score is within one standard error of the best.
    relax : bool
        Whether to also choose an L1 model's ``blend`` from 1, 0.75, 0.5, 0.25 and 0: the relaxed
        lasso, which blends each fit with a refit of the columns that it chose.
    refit : bool
        Whether to fit the winning path on all rows, which prediction needs.
    n_jobs : int, optional
        The cores to use. By default the model's own ``n_jobs``.
    verbose : int
        Whether to show a progress bar.

    Attributes
    ----------
    best_estimator_ : estimator
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    gamma_ : float
        With ``relax``, the chosen blend: 1 is the penalised fit, and 0 the refit.
    cv_results_ : dict of arrays
        As in ``GridSearchCV``, with ``max_relative_gap``, the worst certificate among the folds.
    validation_curve_ : ValidationCurve
        The score along the winning path, for ``plot_validation_curve``.
    path_ : Path
        The winning path on all rows, for ``plot_path``.
    certificate_ : Certificate
        That of ``best_estimator_``.
    n_splits_ : int
    """

    estimator: Any = field(kw_only=False)
    param_grid: Any = field(default=None, kw_only=False)
    grid: Any = None
    scoring: Any = None
    cv: Any = None
    rule: str = "min"
    relax: bool = False
    refit: bool = True
    n_jobs: int | None = None
    verbose: int = 0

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
        """Run the search. Weights go to the model and the scorer, ``groups`` to the splitter.

        ``offset``, and Cox's ``strata``, are split with the rows, for the fits and their scores.
        Other ``params`` are for the steps of a pipeline, as ``step__name``, or for whatever
        requests them by metadata routing.
        """
        check_choice("rule", self.rule, RULES)
        refit = check_flag("refit", self.refit)
        n_jobs = final_model(self.estimator).n_jobs if self.n_jobs is None else self.n_jobs
        given = {"sample_weight": sample_weight, "groups": groups, "offset": offset, **params}
        rows = SearchRows.of(self, X, y, given)
        settings, splits = self._settings(), draw_splits(rows, self.cv)
        search, candidates = Search(rows, splits, self._scoring(), n_jobs, self.rule), []
        blends = self._blends(settings)
        for setting, grid in settings:
            estimator = clone(self.estimator).set_params(**clone(setting, safe=False))
            candidates.append(Candidate(estimator, search.grid(estimator, grid), setting, blends))
        outcome = search.run(type(self).__name__, candidates, self.verbose, refit)

        trials = list(chain(*outcome.trials))
        self.cv_results_, self.best_index_ = _tabulate(trials), trials.index(outcome.chosen)
        self.validation_curve_, self.n_splits_ = outcome.chosen.curve, len(splits)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        for name in ("path_", "best_estimator_", "certificate_", "gamma_"):
            self.__dict__.pop(name, None)
        if blends:
            self.gamma_ = final_model(outcome.chosen.candidate.estimator).blend
        if outcome.path is not None:
            self.path_ = outcome.path
            self.best_estimator_ = outcome.path.estimator(outcome.chosen.position)
            self.certificate_ = final_model(self.best_estimator_).certificate_
        return self

    def predict(self, X: Any, *, offset: Any = None, **params: Any) -> Any:
        """The predictions of ``best_estimator_``, which gets ``params`` such as ``survival_at``."""
        return self._best_for(X, offset).predict(X, **params)

    @available_if(_best_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The decision values of ``best_estimator_``."""
        return self._best_for(X, offset).decision_function(X)

    @available_if(_best_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The probabilities of ``best_estimator_``."""
        return self._best_for(X, offset).predict_proba(X)

    @available_if(_best_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The log-probabilities of ``best_estimator_``."""
        return self._best_for(X, offset).predict_log_proba(X)

    @available_if(_has_events)  # type: ignore[untyped-decorator]
    def predict_survival(
        self, X: Any, times: Any = None, *, offset: Any = None, strata: Any = None
    ) -> Any:
        """The survival curves of ``best_estimator_``, behind any preprocessing."""
        best = self._best_for(X, offset)
        return final_model(best).predict_survival(preprocess(best, X), times, strata=strata)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, **params: Any
    ) -> float:
        """The score of ``best_estimator_``, by ``scoring``."""
        strata = params.pop("strata", None) if _has_events(self) else None
        best, given = self._best_for(X, offset, strata), {"sample_weight": sample_weight, **params}
        return score_of(best, self._scoring(), X, y, given)

    def get_metadata_routing(self) -> Any:
        """The requests of this search, and of its estimator, splitter and scorer."""
        return router(self, super().get_metadata_routing(), self.estimator, self.scoring)

    @property
    def classes_(self) -> Any:
        return self._best().classes_

    @property
    def coef_(self) -> Any:
        """The weights of a linear ``best_estimator_``, so that ``SelectFromModel`` finds them."""
        return self._best().coef_

    @property
    def intercept_(self) -> Any:
        """That of ``best_estimator_``. Like ``coef_``, it is absent if that is a pipeline."""
        return self._best().intercept_

    @property
    def n_features_in_(self) -> Any:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.target_tags = inner.target_tags
        return tags

    def _best(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise AttributeError(
                "This PathCV was fitted with refit=False, so it holds no model. "
                "Use refit=True, or fit the estimator with best_params_."
            )
        return self.best_estimator_

    def _best_for(self, X: Any, offset: Any, strata: Any = None) -> Any:
        check_sparse(X)
        return bound(self._best(), offset, strata)

    def _scoring(self) -> Any:
        """One for all candidates, so that they can be compared even if their losses differ."""
        return family_of(self.estimator).scorer if self.scoring is None else self.scoring

    def _blends(self, settings: list[tuple[dict[str, Any], Grid]]) -> Sequence[float]:
        if not check_flag("relax", self.relax):
            return ()
        model, name = final_model(self.estimator), f"{model_prefix(self.estimator)}blend"
        if not hasattr(model, "blend"):
            raise ValueError(
                f"relax=True refits the columns that L1 chose, but {type(model).__name__} chooses "
                "none. Use a linear model with an L1 penalty."
            )
        if model.blend != 1.0 or any(name in setting for setting, _ in settings):
            raise ValueError(f"relax=True chooses {name}, which is also given. Drop one.")
        return BLENDS

    def _settings(self) -> list[tuple[dict[str, Any], Grid]]:
        """Each combination of the other parameters, with the grid of its path."""
        own, prefix, settings = path_parameter(self.estimator), model_prefix(self.estimator), []
        for block in ParameterGrid(self.param_grid or {}).param_grid:
            others = dict(block)
            if f"{prefix}C" in block and f"{prefix}alpha" in block:
                raise ValueError("Both C and alpha are in param_grid. Drop one; alpha is 1/C.")
            name = next((key for key in (own, f"{prefix}C", f"{prefix}alpha") if key in block), own)
            if name not in others:
                grid = check_grid(self.grid)
            elif self.grid is None:
                grid = check_grid(others.pop(name), f"param_grid[{name!r}]")
            else:
                raise ValueError(f"Both grid and param_grid give values of {name}. Drop one.")
            if name != own:  # logistic regression's path is in whichever of the two is set
                others[name] = [np.inf]
            settings += [(setting, grid) for setting in ParameterGrid(others)]
        rules = {setting.get(f"{prefix}ties") for setting, _ in settings}
        if self.scoring is None and len(rules - {None}) > 1:
            raise ValueError(
                "Likelihoods under different rules for ties cannot be compared. Leave ties out of "
                "param_grid; 'efron' is the more accurate."
            )
        return settings


def _tabulate(trials: Sequence[Trial]) -> dict[str, Any]:
    """One entry for each trial, under ``GridSearchCV``'s keys."""

    def by_fold(field: str) -> Array:
        return np.column_stack([list(map(attrgetter(field), trial.fits)) for trial in trials])

    params = [
        {**trial.candidate.setting, path_parameter(trial.candidate.estimator): trial.value}
        for trial in trials
    ]
    results: dict[str, Any] = {}
    for kind in ("fit", "score"):
        seconds = by_fold(f"{kind}_seconds")
        results[f"mean_{kind}_time"], results[f"std_{kind}_time"] = seconds.mean(0), seconds.std(0)
    for name in sorted({name for each in params for name in each}):
        results[f"param_{name}"] = _column(params, name)
    scores = by_fold("score")
    means = scores.mean(axis=0)
    ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
    return results | {
        "params": params,
        **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=0),
        "rank_test_score": ranks.astype(np.int32),
        "max_relative_gap": by_fold("certificate.relative_gap").max(axis=0),
    }


def _column(params: Sequence[Mapping[str, Any]], name: str) -> Array:
    """A parameter's values, masked for the candidates that do not set it."""
    values = [each[name] for each in params if name in each]
    is_numeric = all(isinstance(value, int | float | np.number) for value in values)
    given = np.array(values) if is_numeric else np.fromiter(values, object, len(values))
    column, is_set = np.zeros(len(params), given.dtype), np.array([name in each for each in params])
    column[is_set] = given
    return np.ma.MaskedArray(column, ~is_set)

"""What all linear estimators share: the steps of a fit, and prediction."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from marginfit._stored import Storable
from marginfit.estimators import inputs, labels, offsets
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask import inputs as dask_inputs
from marginfit.estimators.dask import outputs as dask_outputs
from marginfit.estimators.dask.outputs import over_blocks
from marginfit.estimators.inputs import is_dask
from marginfit.estimators.linear.no_minimum import warn_if_no_minimum
from marginfit.estimators.linear.parameters import LinearParameters
from marginfit.estimators.linear.path import solve_along
from marginfit.estimators.linear.relaxation import relax
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.parameters import check_flag, check_max_iter, check_n_jobs, check_tol
from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.estimators.progress import gap_bar, warn_if_short
from marginfit.estimators.state import all_or_nothing
from marginfit.matrix.rows import PerRow
from marginfit.problem.certificate import combine, times
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Array, Floats, to_dense
from marginfit.runtime.threads import using_cores
from marginfit.solvers.linear.solve import Start

_SHARED_PARAMETERS = """fit_intercept : bool
        Whether to fit ``b``, which is never penalised.
    penalty_factor : array of shape (n_features,), optional
        Multiplies each column's penalty; 0 leaves the column unpenalised, and ``np.inf`` out.
    blend : float
        Under 1, a relaxed L1 fit: this share of the penalised weights, and the rest from a refit
        of their columns. ``certificate_.parts`` are for those two fits.
    feature_groups : array of shape (n_features,), optional
        A label for each column. An L1 part keeps or drops the columns of one label together.
    lower_bounds, upper_bounds : float or array of shape (n_features,), optional
        The least and the greatest weight of each column. The interval need not hold zero.
    positive : bool
        Whether to keep every weight at or above zero.
    tol : float
        The relative duality gap to reach.
    max_iter : int
        The most outer iterations. The default is enough.
    warm_start : bool
        Whether a new fit starts from the last one's weights.
    n_jobs : int, optional
        The cores to use. By default all, or a joblib worker's share.
    verbose : int
        Whether to show a progress bar that follows the gap."""


@with_constructor
class LinearModel(LinearParameters, BaseEstimator, Storable, metaclass=ABCMeta):
    """A fit is ``_solve(_prepare(...))``. A path prepares once, and solves many times."""

    blend: float = 1.0

    _path_parameter: ClassVar[str] = "C"
    _shares_hessian: ClassVar[bool] = False
    _takes_offset: ClassVar[bool] = True
    _separation: ClassVar[str] = (  # how columns can leave this model's loss no minimum
        "The classes are separable by unpenalised columns in some rows or in all, as when a level "
        "lacks a class"
    )
    _had_offset = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared_parameters}", _SHARED_PARAMETERS)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model and certify it. A weight of k counts as k copies of the row.

        ``offset`` is a known addition to each row's score. With several classes or targets it may
        have a column for each. A model that is fitted with one needs one to predict; 0 means none.
        """
        return self._fit(X, y, sample_weight, offset)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, *data: Any) -> Self:
        with all_or_nothing(self), using_cores(check_n_jobs(self.n_jobs)):
            task = self._prepare(*data)
            relax(self._solve(task), task)
        return self

    @abstractmethod
    def _prepare(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> LinearTask:
        """Check the data, and record its columns and classes."""

    @abstractmethod
    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        """Check the parameters, and state one problem per target or class."""

    @abstractmethod
    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        """Set the fitted attributes in scikit-learn's shapes, from one row per score."""

    def _solve(self, task: LinearTask, *, quiet: bool = False) -> Self:
        """A ``quiet`` fit leaves it to the caller to warn if it stops short."""
        problems, name = self._problems(task), type(self).__name__
        tol, max_iter = check_tol(self.tol), check_max_iter(self.max_iter)
        warm_start = check_flag("warm_start", self.warm_start)
        if warm_start and task.starts is None and hasattr(self, "coef_"):
            task.starts = self._warm_starts(problems)
        with gap_bar(name, tol, len(problems), shown=bool(self.verbose)) as reporters:
            solutions, budgets = task.solve(
                problems, tol, max_iter, reporters, share_hessian=self._shares_hessian
            )
        self._accept(task, solutions, [budget.iterations for budget in budgets])
        if warn_if_no_minimum(self, task, problems, solutions) or quiet:
            return self
        if any(budget.is_spent for budget in budgets):
            advice = f"It used all of max_iter={max_iter}: raise that, or loosen tol."
        else:
            advice = (
                "The gap stopped falling, which points to the limits of float64. Loosen tol, "
                "strengthen the penalty, standardise the columns or drop near-duplicate ones."
            )
        warn_if_short(name, self.certificate_, tol, advice)
        return self

    def _why_no_minimum(self, task: LinearTask) -> str:
        """The cause and the cure, if the target alone leaves the loss no minimum."""
        return ""

    def _accept(
        self, task: LinearTask, solutions: Sequence[Solution], n_iter: list[int], C: float = 1.0
    ) -> None:
        """The model's objective is ``C`` times the one that was solved."""
        if len(solutions) == 1:  # as at each point of most paths, where stacking would be slow
            (only,) = solutions
            coef, certificate = only.coef, only.certificate
            self.certificate_ = certificate if C == 1.0 else times(certificate, C)
            coef = coef[None] if coef.ndim == 1 else coef.T.copy()
            intercept = np.array(only.intercept, ndmin=1)
        else:
            self.certificate_ = combine([times(each.certificate, C) for each in solutions])
            coef = np.vstack([each.coef.T for each in solutions])
            intercept = np.hstack([each.intercept for each in solutions])
        self.__dict__.pop("_had_offset", None)
        self.__dict__.pop("_penalised", None)
        if task.has_offset:
            self._had_offset = True
        if self.penalty_factor is not None:  # with no penalty, rounding may move those left out
            coef[:, left_out_columns(self)] = 0.0
        self._store(task, coef, intercept, n_iter)

    def _refitted(
        self, task: LinearTask, refit: Callable[[list[LinearProblem]], list[Solution]]
    ) -> list[Solution]:
        """The refit of a relaxed model, with whatever is estimated beside the weights."""
        return refit(self._problems(task))

    def _after_blending(self, task: LinearTask) -> None:
        """Estimate again whatever else follows from the weights."""

    def _default_grid(self, task: LinearTask, n_points: int) -> Floats | None:
        """None, since a path derives its grid from ``_problems``."""
        return None

    def _solve_path(self, task: LinearTask, values: Floats, *, quiet: bool) -> Iterator[Self]:
        return solve_along(self, task, values, quiet=quiet)

    def _warm_starts(self, problems: list[LinearProblem]) -> list[Start] | None:
        """The fitted weights, unless the data has changed shape since."""
        coef = np.atleast_2d(to_dense(self.coef_))
        score_shape = problems[0].loss.score_shape
        n_scores = score_shape[0] if score_shape else len(problems)
        if coef.shape != (n_scores, problems[0].design.n_features):
            return None
        intercept = np.broadcast_to(getattr(self, "intercept_", 0.0), n_scores)
        if score_shape:
            return [Start(coef.T, intercept)]
        return [Start(row, shift) for row, shift in zip(coef, intercept, strict=True)]

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X, weights = inputs.check_features(self, X, reset=False), self.coef_.T
        is_few = sp.issparse(X) and X.format == "csr" and 8 * X.nnz < X.shape[1]
        if is_few and isinstance(weights, np.ndarray) and weights.ndim == 2:
            # SciPy would first copy all the weights into the order that it wants.
            own = X.data, np.arange(X.nnz, dtype=X.indptr.dtype), X.indptr
            X, weights = sp.csr_array(own, shape=(X.shape[0], X.nnz)), weights[X.indices]
        product = X @ weights
        scores: Floats = to_dense(product) + self.intercept_
        return scores

    def _scores_with_offset(self, X: Any, offset: Any) -> Floats:
        return offsets.add_offset(self._scores(X), offsets.offset_for(self, offset))


@with_constructor
class LinearClassifier(ClassifierMixin, LinearModel):
    class_weight: Any = None

    multilabel_ = False

    @over_blocks
    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """One score per class; for two classes, the score of ``classes_[1]`` alone."""
        scores = self._scores_with_offset(X, offset)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    @over_blocks
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The class with the highest score; or for each label, 1 if its score is above 0."""
        scores = self.decision_function(X, offset=offset)
        if self.multilabel_:
            return (scores > 0.0).astype(np.intp)
        winners = (scores > 0.0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        classes: Array = self.classes_[winners]
        return classes

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of the rows, by weight, whose class or whole set of labels is predicted."""
        offset = offsets.offset_for(self, offset)
        if is_dask(X):
            return dask_outputs.accuracy(self, X, y, sample_weight, offset)
        y = labels.check_indicators(y, np.shape(X)[0]) if self.multilabel_ else y
        return float(ClassifierMixin.score(offsets.bind_offset(self, offset), X, y, sample_weight))

    def sparsify(self) -> Self:
        """Keep ``coef_`` as a sparse matrix, which saves memory when most weights are zero."""
        check_is_fitted(self)
        self.coef_: Any = sp.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo ``sparsify``."""
        check_is_fitted(self)
        self.coef_ = to_dense(self.coef_)
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> LinearTask:
        self.__dict__.pop("multilabel_", None)
        if labels.has_labels(self, y):
            return self._prepare_labels(X, y, sample_weight, offset)
        if is_dask(X):
            data = dask_inputs.line_up(self, X, y, sample_weight, offset)
            self.classes_, _, data = dask_inputs.weigh_labels(data, self.class_weight)
            return LinearTask.on_dask(self, data)
        X = inputs.check_features(self, X, reset=True, finite=False)
        classes, codes = inputs.encode_labels(self, X, y)
        weights = inputs.check_sample_weight(sample_weight, X.shape[0])
        if self.class_weight is not None:
            weights *= inputs.weigh_classes(self.class_weight, classes, codes, weights)[codes]
        classes, codes = inputs.weighted_classes(classes, codes, weights)
        X = self._best_storage(X, len(classes))
        task = LinearTask.of(self, X, codes, weights, offsets.check_offset(offset, X.shape[0]))
        self.classes_ = classes
        return task

    def _best_storage(self, X: Any, n_classes: int) -> Any:
        return X

    def _prepare_labels(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> LinearTask:
        if is_dask(X):
            data = dask_inputs.line_up(self, X, to_dense(y), sample_weight, offset)
            task = LinearTask.on_dask(self, data.map(labels.with_checked_labels))
        else:
            X = inputs.check_features(self, X, reset=True, finite=False)
            n_rows = X.shape[0]
            weights = inputs.check_sample_weight(sample_weight, n_rows)
            offset = offsets.check_offset(offset, n_rows)
            task = LinearTask.of(self, X, labels.check_indicators(y, n_rows), weights, offset)
        labels.check_labels_vary(y, task.label_totals)
        self.classes_, self.multilabel_ = np.arange(len(task.label_totals)), True
        return task

    def _against_rest(self, task: LinearTask, factor: float) -> list[tuple[int, PerRow]]:
        """For each problem, the class or label that it tells from the rest, and the rows' costs."""
        if self.multilabel_ and self.class_weight is not None:
            by_label = enumerate(factor * labels.weigh_labels(self.class_weight, task.label_totals))
            return [(k, task.rows.keep(labels.cost_of_label, k, each)) for k, each in by_label]
        is_binary, cost = len(self.classes_) == 2 and not self.multilabel_, task.cost(factor)
        return [(code, cost) for code in ([1] if is_binary else range(len(self.classes_)))]


class LinearRegressor(RegressorMixin, LinearModel):
    @over_blocks
    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """``X @ coef_.T + intercept_ + offset``."""
        return self._scores_with_offset(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², the share of the variance of y, less any offset, that the predictions explain."""
        offset = offsets.offset_for(self, offset)
        if is_dask(X):
            return dask_outputs.r_squared(self, X, y, sample_weight, offset)
        if offset is None:
            return float(RegressorMixin.score(self, X, y, sample_weight))
        rest = offsets.subtract_offset(
            inputs.check_targets(self, np.asarray(y), y, several=True), offset
        )
        return float(RegressorMixin.score(offsets.bind_offset(self, 0.0), X, rest, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._shares_hessian
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> LinearTask:
        if is_dask(X):
            data = dask_inputs.line_up(self, X, y, sample_weight, offset)
            data = dask_inputs.check_targets(
                data, self._check_targets, several=self._shares_hessian
            )
            return LinearTask.on_dask(self, data)
        X = inputs.check_features(self, X, reset=True, finite=False)
        targets = inputs.check_targets(self, X, y, several=self._shares_hessian)
        weights = inputs.check_sample_weight(sample_weight, X.shape[0])
        self._check_targets(targets, weights)
        return LinearTask.of(self, X, targets, weights, offsets.check_offset(offset, X.shape[0]))

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_, self.intercept_ = coef[0], intercept[0]
        self.n_iter_: Any = n_iter[0]

    def _check_targets(self, y: Any, sample_weight: Any, first_row: int = 0) -> None:
        """Refuse values that the loss has no meaning for. Rows still have the user's numbers."""

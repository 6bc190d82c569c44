"""What the kernel machines share: the steps of a fit, its fitted state, and decision values."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from marginfit._stored import Storable
from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.kernel.inputs import call_kernel, check_rows, count_rows
from marginfit.estimators.kernel.scores import (
    Finish,
    batches,
    expansion,
    grams_for,
    shared_expansion,
)
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.estimators.progress import gap_bar, warn_if_short
from marginfit.estimators.state import all_or_nothing, copy_with
from marginfit.matrix.gram.base import KernelValues
from marginfit.matrix.gram.stored import Stored
from marginfit.problem.certificate import combine
from marginfit.problem.kernel.functions import Kernel
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.runtime.arrays import EPSILON, Floats, Indices, to_dense
from marginfit.runtime.cuda import CPU, device_or_cpu
from marginfit.runtime.threads import using_cores
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.solve import WarmStart

# A default path runs from a C at which all rows together hardly move the model, to one at which
# a single row can move its own score by many margins.
_LEAST_TOTAL_DUAL, _MOST_SINGLE_DUAL = 10.0, 300.0
_LARGE_FACTOR = 100.0
_SHARED_PARAMETERS = """C : float
        The weight of the loss; a smaller C gives a smoother model.
    p : float
        The slack exponent, any real number from 1.
    n_landmarks : int, optional
        Restricts the model to a sum over at most so many rows, so that the time grows only in
        proportion to the rows. ``certificate_`` is then for the best such model, and
        ``exact_certificate`` for the exact problem. X may be a Dask collection.
    warm_start : bool
        Whether a new fit on the same rows starts from the last one's coefficients.
    {kernel_parameters}"""
_KERNEL_PARAMETERS = """kernel : {"rbf", "poly", "linear", "laplacian", "precomputed"} or callable
        A callable takes two sets of rows and returns their matrix of kernel values.
    degree : int
        Of the polynomial kernel ``(gamma x·x′ + coef0) ** degree``.
    gamma : float, "scale" or "auto"
        ``"scale"`` is ``1 / (n_features * X.var())`` and ``"auto"`` is ``1 / n_features``.
    coef0 : float
        The polynomial kernel's constant.
    tol : float
        The relative duality gap to reach.
    cache_size : float
        The megabytes in which kernel values may be kept.
    max_iter : int
        The most outer iterations. The default, -1, is enough.
    device : str
        "cpu", or a GPU: "cuda", or "cuda:1" for the second. Without it, predictions use "cpu".
    n_jobs : int, optional
        The cores to use. By default all, or a joblib worker's share.
    verbose : bool
        Whether to show a progress bar that follows the gap."""


class Equivalent(NamedTuple):
    """A problem with one intercept that a fitted model solves.

    The certified objective is ``scale`` times this problem's, plus ``shift``.
    """

    part: Part
    scale: float = 1.0
    shift: float = 0.0


@with_constructor
class KernelModel(BaseEstimator, Storable, metaclass=ABCMeta):
    """A fit is ``_solve(_prepare(...))``. A path prepares once, and solves for many C."""

    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-4
    cache_size: float = 200
    max_iter: int = -1
    warm_start: bool = False
    device: str = CPU
    n_jobs: int | None = None
    verbose: bool = False
    shrinking: bool = True

    _path_parameter: ClassVar[str] = "C"
    _solves_on_features: ClassVar[bool] = True  # if the kernel is linear

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__:
            cls.__doc__ = cls.__doc__.replace("{shared_parameters}", _SHARED_PARAMETERS)
            cls.__doc__ = cls.__doc__.replace("{kernel_parameters}", _KERNEL_PARAMETERS)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model and certify it. A weight of k counts as k copies of the row."""
        with all_or_nothing(self), using_cores(parameters.check_n_jobs(self.n_jobs)):
            return self._solve(self._prepare(X, y, sample_weight))

    @property
    def coef_(self) -> Any:
        """The weights of a linear kernel, one row for each problem."""
        if not self.__sklearn_is_fitted__() or self._coef is None:
            raise AttributeError("coef_ exists only after a fit with kernel='linear'.")
        return like(self.support_vectors_, self._coef)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @abstractmethod
    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> KernelTask:
        """Check the data and the kernel, and record the columns and classes."""

    @abstractmethod
    def _parts(self, task: KernelTask) -> list[Part]:
        """Check the other parameters, and state the problems."""

    def _in_stored_form(
        self, task: KernelTask, parts: list[Part], solutions: list[KernelSolution]
    ) -> tuple[list[Part], list[KernelSolution]]:
        """A ν machine stores the solution of an equivalent problem with one intercept."""
        return parts, solutions

    def _equivalents(self, task: KernelTask) -> list[Equivalent]:
        return [Equivalent(part) for part in self._parts(task)]

    def _store(
        self,
        task: KernelTask,
        parts: list[Part],
        solutions: list[KernelSolution],
        n_iter: list[int],
    ) -> None:
        """Set the fitted attributes in scikit-learn's shapes: here, for one problem on all rows."""
        duals = solutions[0].duals
        support = np.flatnonzero(duals)
        self._store_support(task, support, duals[None, support])
        self.n_support_ = np.array([len(support)], np.int32)
        self.n_iter_: Any = n_iter[0]

    def _duals_from_table(self, task: KernelTask, parts: list[Part], table: Floats) -> list[Floats]:
        """Each problem's coefficients, from ``dual_coef_`` spread out to a column for each row."""
        return [table[0]]

    def _score_size(self, task: KernelTask) -> float:
        """The size of the scores that the targets ask for."""
        return 1.0

    def _solve_path(self, task: KernelTask, values: Floats, *, quiet: bool) -> Iterator[Self]:
        task.is_for_path = len(values) > 1
        for value in values.tolist():
            yield copy_with(self, **{self._path_parameter: value})._solve(task, quiet=quiet)

    def _default_grid(self, task: KernelTask, n_points: int) -> Floats:
        """Rising values of C, from a nearly constant model to a nearly hard margin."""
        p, weights = parameters.check_exponent(self.p), task.row_weights
        unit = self._score_size(task) ** (2.0 - p) / (p * (abs(task.feature_variance()) or 1.0))
        ends = _LEAST_TOTAL_DUAL / weights.sum(), _MOST_SINGLE_DUAL / task.mean_weight
        grid: Floats = unit * np.geomspace(*ends, n_points)
        return grid

    def _solve(self, task: KernelTask, *, quiet: bool = False) -> Self:
        """A ``quiet`` fit leaves it to the caller to warn if it stops short."""
        C, name = parameters.check_cost(self.C), type(self).__name__
        parts = self._parts(task)
        tol = parameters.check_tol(self.tol)
        max_iter = parameters.check_max_iter(self.max_iter)
        starts = task.starts(C)
        if parameters.check_flag("warm_start", self.warm_start) and starts is None:
            starts = self._warm_starts(task, parts, C)
        with gap_bar(name, tol, len(parts), shown=bool(self.verbose)) as reporters:
            budgets = [Budget(max_iter, reporter) for reporter in reporters]
            solutions = task.solve_all(parts, tol, budgets, starts)
        task.last = C, solutions
        parts, solutions = self._in_stored_form(task, parts, solutions)
        self.certificate_ = combine([solution.certificate for solution in solutions])
        self.fit_status_ = int(not self.certificate_.converged)
        self.shape_fit_ = task.shape
        self.intercept_ = np.array([solution.intercepts.mean() for solution in solutions])
        is_linear = task.kernel.name == "linear"
        self._coef = np.array([each.coef for each in solutions]) if is_linear else None
        self._kernel, self._fitted_C = replace(task.kernel, device=CPU), C
        self._store(task, parts, solutions, [budget.iterations for budget in budgets])
        if not (quiet or self.certificate_.converged):
            warn_if_short(name, self.certificate_, tol, self._advice(task, solutions, budgets, tol))
        return self

    def _advice(
        self,
        task: KernelTask,
        solutions: Sequence[KernelSolution],
        budgets: Sequence[Budget],
        tol: float,
    ) -> str:
        """The likely cause, should the fit have stopped short."""
        matrix = task.matrix
        if matrix is not None and not matrix.semidefinite:
            cure = "Use coef0 >= 0." if task.kernel.name == "poly" else "Check how it is computed."
            return (
                "The kernel is not positive semidefinite, so the problem is not convex and no fit "
                f"can be certified. {cure}"
            )
        if any(budget.is_spent for budget in budgets):
            return f"It used all of max_iter={budgets[0].max_iter}: raise that, or loosen tol."
        return self._stall_advice(task, max(each.rounding for each in solutions), tol)

    def _stall_advice(self, task: KernelTask, rounding: float, tol: float) -> str:
        matrix, size, C, p = task.matrix, self._score_size(task), float(self.C), float(self.p)
        if (factor := np.float64(size) ** (p - 2.0)) > _LARGE_FACTOR:
            return (
                f"The target's standard deviation is {size:.2g}, which at p={p:g} acts as a C "
                f"that is {factor:.1g} times larger. Standardise the target, for example with "
                "TransformedTargetRegressor, and give epsilon in the new units."
            )
        scale = "Scale the columns, for example with StandardScaler, lower C or loosen tol."
        if matrix is not None and max(rounding, EPSILON * C * matrix.diagonal.max()) > 0.1 * tol:
            return (
                f"Kernel values reach {matrix.diagonal.max():.1g}, and at this C their rounding in "
                f"float64 is more than tol allows. {scale}"
            )
        return f"The gap stopped falling: C is too large for so badly conditioned a kernel. {scale}"

    def _store_support(self, task: KernelTask, rows: Indices, dual_coef: Floats) -> None:
        support = task.kept[rows]
        self.support_ = support.astype(np.int32)
        if task.kernel.name == "precomputed":
            self.support_vectors_ = np.empty((0, 0))
        elif task.kernel.name == "callable":
            self.support_vectors_ = _safe_indexing(task.X, support)
        else:
            self.support_vectors_ = task.X[support].astype(np.float64, copy=False)
        self.dual_coef_ = like(self.support_vectors_, dual_coef)

    def _warm_starts(self, task: KernelTask, parts: list[Part], C: float) -> list[WarmStart] | None:
        """The fitted model, unless the data has changed shape since."""
        if getattr(self, "shape_fit_", None) != task.shape or len(self.intercept_) != len(parts):
            return None
        fitted = self._fitted_duals(task, parts)
        coefs = [None] * len(parts) if self._coef is None else self._coef
        models = zip(fitted, self.intercept_[:, None], coefs, strict=True)
        return [WarmStart(*model, C / self._fitted_C) for model in models]

    def _fitted_duals(self, task: KernelTask, parts: list[Part]) -> list[Floats]:
        """Each problem's coefficients as fitted, for a task with as many rows as the fit had."""
        table = np.zeros((self.dual_coef_.shape[0], self.shape_fit_[0]))
        table[:, self.support_] = to_dense(self.dual_coef_)
        return self._duals_from_table(task, parts, table[:, task.kept])

    def _squared_norms(self) -> Floats | None:
        """‖w‖² of each problem, or None if its dual variables and scores give that."""
        return None

    def _scores(self, X: Any, finish: Finish = np.asarray) -> Floats:
        """The decision values of each problem, one column each, or what ``finish`` makes of them.

        It is given a batch of rows at a time, since there may be far more pairs than classes.
        """
        check_is_fitted(self)
        X = check_rows(self, X, reset=False)
        parts: Iterable[Floats]
        if self._coef is not None:
            parts = (rows @ self._coef.T for rows in batches(X, len(self.intercept_)))
        elif len(self.support_) == 0:
            zeros = np.broadcast_to(0.0, (count_rows(X), len(self.intercept_)))
            parts = batches(zeros, len(self.intercept_))
        else:
            with using_cores(parameters.check_n_jobs(self.n_jobs)):
                return self._scores_from(self._grams(X), finish)
        return np.concatenate([finish(part + self.intercept_) for part in parts])

    def _scores_from(
        self, grams: Iterable[tuple[KernelValues, int]], finish: Finish = np.asarray
    ) -> Floats:
        """From K[support vectors, batch] and the batch's length, for each batch of rows."""

        def finished(sums: Floats) -> Floats:
            return finish(sums + self.intercept_)

        dual_coef = to_dense(self.dual_coef_)
        if len(dual_coef) == len(self.intercept_) > 1:  # as on landmarks
            return np.concatenate([shared_expansion(*each, dual_coef, finished) for each in grams])
        parts = [expansion(*each, dual_coef, self.n_support_, finished) for each in grams]
        return np.concatenate(parts)

    def _grams(self, X: Any) -> Iterable[tuple[KernelValues, int]]:
        if self._kernel.name not in ("precomputed", "callable"):
            return grams_for(self._kernel_here(), self.support_vectors_, X)
        return map(self._given_gram, batches(X, len(self.support_)))

    def _kernel_here(self) -> Kernel:
        """The fitted kernel, on ``device`` if this machine has it."""
        return replace(self._kernel, device=device_or_cpu(self.device))

    def _given_gram(self, X: Any) -> tuple[KernelValues, int]:
        if self._kernel.name == "precomputed":
            values = X[:, self.support_]
        else:
            values = call_kernel(self.kernel, X, self.support_vectors_)
        return Stored(np.ascontiguousarray(values.T, dtype=np.float64)), len(values)


def like(vectors: Any, values: Floats) -> Any:
    """Coefficients are sparse if the training rows were, as in scikit-learn."""
    return type(vectors)(values) if sp.issparse(vectors) else values

"""What ``n_landmarks`` adds to SVC and SVR."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask.blocks import as_matrix
from marginfit.estimators.dask.inputs import Data, count_weighted
from marginfit.estimators.inputs import is_dask
from marginfit.estimators.kernel.base import KernelModel, like
from marginfit.estimators.kernel.inputs import check_rows, state_kernel
from marginfit.estimators.kernel.landmarks.dask import DaskTask
from marginfit.estimators.kernel.landmarks.task import LandmarkTask, check_kernel, seed_of
from marginfit.estimators.kernel.task import KernelTask, Part, check_cache_size
from marginfit.estimators.state import copy_with
from marginfit.matrix.rows import PerRow
from marginfit.problem.certificate import Certificate, certify, combine
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.problem.landmarks.exact import exact_lower_bound
from marginfit.problem.landmarks.landmarks import Landmarks
from marginfit.problem.landmarks.problem import LandmarkProblem
from marginfit.problem.linear.solution import best_duals
from marginfit.runtime.arrays import Array, Floats, to_dense
from marginfit.runtime.threads import using_cores
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.solve import WarmStart
from marginfit.solvers.landmarks.solve import solve_on_landmarks

# Several matrices with this side are held and factorised: 3.2 GB each.
_MOST_LANDMARKS = 20_000


@with_constructor
class LandmarkModel(KernelModel):
    """With ``n_landmarks``, all problems share the landmarks, and have a row of ``dual_coef_``."""

    n_landmarks: int | None = None
    random_state: Any = None

    @property
    def landmarks_(self) -> Any:
        """The rows that the model is a sum over."""
        if not self._is_on_landmarks:
            raise AttributeError("landmarks_ exists only after a fit with n_landmarks.")
        return self.support_vectors_

    @available_if(lambda model: "n_landmarks" in model.get_params())  # type: ignore[untyped-decorator]
    def exact_certificate(self, X: Any, y: Any, sample_weight: Any = None) -> Certificate:
        """Bound this model on landmarks against the optimum of the exact kernel problem.

        That problem is on the rows given, which are usually those of the fit. It has the fit's C
        and kernel, but the present ``p``, ``epsilon`` and ``class_weight``. The time grows with
        the square of the rows that have slack, and X may be a Dask collection.
        """
        check_is_fitted(self)
        if not self._is_on_landmarks:
            raise ValueError(
                "This model was fitted without n_landmarks, so its certificate_ is already for the "
                "exact problem. Use that."
            )
        tol = parameters.check_tol(self.tol)
        with using_cores(parameters.check_n_jobs(self.n_jobs)), np.errstate(all="ignore"):
            task, parts = self._restated(X, y, sample_weight)

            def certify_one(index: int) -> Certificate:
                problem = task.problem(parts[index])
                weights = self._weights(problem, index)
                point = problem.primal_point(weights, tol)
                dual = exact_lower_bound(problem, self._duals(problem, index), weights[-1])
                return certify(point.value, dual, tol, "landmarks", is_perfect=point.is_perfect)

            return combine(task.for_each(parts, certify_one))

    @property
    def _is_on_landmarks(self) -> bool:
        return hasattr(self, "certificate_") and self.certificate_.problem == "landmarks"

    def _task(
        self, X: Any, targets: Array, sample_weights: Floats, row_weights: Floats
    ) -> KernelTask:
        if self.n_landmarks is None:
            return KernelTask.of(self, X, targets, sample_weights, row_weights)
        kept = np.flatnonzero(row_weights)
        count, seed = _check_count(self.n_landmarks, len(kept)), seed_of(self.random_state)
        kernel = check_kernel(state_kernel(self, X, sample_weights * (row_weights > 0.0)))
        rows = X, kept, targets[kept], sample_weights[kept], row_weights[kept]
        memory = check_cache_size(self.cache_size)
        return LandmarkTask(*rows, kernel, None, memory, n_landmarks=count, seed=seed)

    def _takes_blocks(self, X: Any) -> bool:
        return is_dask(X) and self.n_landmarks is not None

    def _task_on_dask(self, data: Data, class_weights: Floats | None = None) -> DaskTask:
        check_cache_size(self.cache_size)
        count = _check_count(self.n_landmarks, data.sum(count_weighted))
        return DaskTask.of_blocks(self, data, class_weights, count, seed_of(self.random_state))

    def _as_fitted(self) -> Self:
        """A copy whose parameters state the fitted model's problem on any rows."""
        here = self._kernel_here()
        kernel = {"kernel": here.name, "gamma": here.gamma, "device": here.device}
        model: Self = copy_with(self, C=self._fitted_C, n_landmarks=len(self.support_), **kernel)
        return model

    def _restated(self, X: Any, y: Any, sample_weight: Any) -> tuple[LandmarkTask, list[Part]]:
        """The fitted model's problems on these rows."""
        model = self._as_fitted()
        check_columns = as_matrix if is_dask(X) else check_rows
        check_columns(model, X, reset=False)
        task = model._prepare(X, y, sample_weight)
        assert isinstance(task, LandmarkTask)
        given, fitted = (np.asarray(getattr(m, "classes_", ())).tolist() for m in (model, self))
        if given != fitted:
            raise ValueError(
                f"y has the classes {given}, but the model was fitted on {fitted}. "
                "Give rows of just those classes."
            )
        self._give_landmarks(task)
        return task, model._parts(task)

    def _give_landmarks(self, task: LandmarkTask) -> None:
        task.kernel = replace(self._kernel, device=task.kernel.device)
        task.landmarks = Landmarks.of(task.computed_kernel, self.support_vectors_)

    def _duals(self, problem: LandmarkProblem, index: int) -> PerRow:
        """The optimal ones on the landmarks, from a solve that starts at the fitted model."""
        tol, max_iter = parameters.check_tol(self.tol), parameters.check_max_iter(self.max_iter)
        start = self._weights(problem, index)
        return best_duals(problem, solve_on_landmarks(problem, tol, Budget(max_iter), start)[0])

    def _weights(self, problem: LandmarkProblem, index: int) -> Floats:
        coefficients = to_dense(self.dual_coef_[index : index + 1])[0]
        return np.append(coefficients, self.intercept_[index] - problem.origin)

    def _store(
        self,
        task: KernelTask,
        parts: list[Part],
        solutions: list[KernelSolution],
        n_iter: list[int],
    ) -> None:
        if not isinstance(task, LandmarkTask):
            super()._store(task, parts, solutions, n_iter)
            return
        self.support_ = task.landmark_rows[0].astype(np.int32 if task.shape[0] < 2**31 else np.intp)
        self.support_vectors_ = task.landmarks.rows
        self.dual_coef_ = like(self.support_vectors_, np.array([s.duals for s in solutions]))
        self.n_support_, self.n_iter_ = np.array([len(self.support_)], np.int32), n_iter[0]

    def _warm_starts(self, task: KernelTask, parts: list[Part], C: float) -> list[WarmStart] | None:
        """On landmarks, the fitted model is a start only if they are the same rows again."""
        if not isinstance(task, LandmarkTask):
            return None if self._is_on_landmarks else super()._warm_starts(task, parts, C)
        if not (self._is_on_landmarks and len(self.intercept_) == len(parts)):
            return None
        if not np.array_equal(self.support_, task.landmark_rows[0]):
            return None
        models = zip(to_dense(self.dual_coef_), self.intercept_[:, None], strict=True)
        return [WarmStart(np.empty(0), intercepts, coef, 1.0) for coef, intercepts in models]

    def _fitted_duals(self, task: KernelTask, parts: list[Part]) -> list[Floats]:
        """The model does not hold them, so they are solved for again."""
        if not isinstance(task, LandmarkTask):
            return super()._fitted_duals(task, parts)
        self._give_landmarks(task)
        return task.for_each(parts, lambda k: self._duals(task.problem(parts[k]), k))

    def _squared_norms(self) -> Floats | None:
        if not self._is_on_landmarks:
            return None
        coefficients = to_dense(self.dual_coef_)
        at_landmarks = self._scores_from(self._grams(self.support_vectors_)) - self.intercept_
        return np.asarray(np.vecdot(coefficients, at_landmarks.T))


def _check_count(n_landmarks: Any, n_rows: int) -> int:
    most = parameters.check_count("n_landmarks", n_landmarks, "Try 1000, or None for an exact fit.")
    if (count := min(most, n_rows)) > _MOST_LANDMARKS:
        raise ValueError(
            f"n_landmarks={n_landmarks} is over the limit of {_MOST_LANDMARKS:,}: memory grows "
            "with its square, and time with its cube. Use fewer, or None for the exact fit."
        )
    return count

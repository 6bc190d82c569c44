"""Classification by ridge regression of the labels ±1."""

from typing import Any

import numpy as np

from marginfit.estimators import parameters
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.linear.base import LinearClassifier
from marginfit.estimators.linear.task import LinearTask, squared_error
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats


class RidgeClassifier(LinearClassifier):
    """A classifier that minimises ``Σ sᵢ (yᵢ - xᵢ·w - b)² + alpha ‖w‖²`` for labels y = ±1.

    ``s`` holds the sample and class weights. Three classes or more are fitted one against the
    rest, with one factorisation. ``solver``, ``copy_X`` and ``random_state`` are accepted and have
    no effect.

    Parameters
    ----------
    alpha : float
        The strength of the penalty, from 0.
    class_weight : dict or "balanced", optional
        Multiplies the sample weight of each row of a class.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : ndarray of shape (1,) or (n_classes,)
    solver_ : str
    certificate_ : Certificate
    """

    _path_parameter = "alpha"
    _shares_hessian = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        class_weight: Any = None,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        solver: str = "auto",
        copy_X: bool = True,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.feature_groups = feature_groups
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.solver = solver
        self.copy_X = copy_X
        self.random_state = random_state

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        penalty = task.penalty(2.0 * parameters.check_alpha(self.alpha), 0.0)
        positives = [1] if len(self.classes_) == 2 else range(len(self.classes_))
        cost, problems = task.cost(1.0), []
        for index, code in enumerate(positives):
            signs = task.rows.map(DataBlock.one_class, code, index, len(positives))
            rows, mean = task.centred(signs)
            problems.append(LinearProblem(rows.map(squared_error, cost), penalty, mean))
        return problems

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_, self.intercept_ = coef[0] if len(coef) == 1 else coef, intercept
        self.n_iter_, self.solver_ = np.array(n_iter), self.certificate_.solver

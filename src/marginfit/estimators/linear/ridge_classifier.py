"""Classification by ridge regression of the labels ±1."""

from dataclasses import field
from typing import Any

import numpy as np

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.linear.base import LinearClassifier
from marginfit.estimators.linear.task import LinearTask, squared_error
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats


@with_constructor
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
    multilabel_ : bool
        Whether y had a column of 0 and 1 for each label. ``classes_`` then numbers the labels.
    n_iter_ : ndarray of shape (1,) or (n_classes,)
    solver_ : str
    certificate_ : Certificate
    """

    alpha: float = field(default=1.0, kw_only=False)
    max_iter: int | None = None
    solver: str = "auto"
    copy_X: bool = True
    random_state: Any = None

    _path_parameter = "alpha"
    _shares_hessian = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        penalty = task.penalty(2.0 * parameters.check_alpha(self.alpha), 0.0)
        if self.multilabel_ and self.class_weight is not None:
            raise ValueError(
                "RidgeClassifier's labels share one weight for each row, so class_weight is not "
                "supported with several. Use sample_weight, or LinearSVC."
            )
        parts, problems = self._against_rest(task, 1.0), []
        for index, (code, cost) in enumerate(parts):
            signs = task.rows.map(DataBlock.one_class, code, index, len(parts))
            rows, mean = task.centred(signs)
            problems.append(LinearProblem(rows.map(squared_error, cost), penalty, mean))
        return problems

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_, self.n_iter_ = intercept, np.array(n_iter)
        self.solver_ = self.certificate_.solver

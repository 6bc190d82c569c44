"""``standard_errors``: how much each weight would vary from one sample of rows to the next."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy import stats
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.pipeline import Pipeline

from marginfit.estimators import inputs
from marginfit.estimators.families.base import family_of
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.parameters import check_flag, check_n_jobs
from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.estimators.survival.inputs import number_labels
from marginfit.insight.contrasts import Contrasts, of_table
from marginfit.insight.covariance import errors_of
from marginfit.insight.outputs import prepared
from marginfit.insight.subject import Subject
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices, Mask, to_dense
from marginfit.runtime.threads import using_cores
from marginfit.tables.model import TableModel, table_model_in

_MOST_WEIGHTS = 10_000
# A weight that tol left this many standard errors from its optimum would change a p-value.
_SHORT = 0.05
_TAIL = 0.025


def standard_errors(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    strata: Any = None,
    robust: bool = False,
    groups: Any = None,
) -> pd.DataFrame:
    """The standard error of each weight of a fitted linear model, and of its intercept.

    The loss must be smooth, with no penalty or an L2 one. Under a penalty the errors are those of
    the shrunk weights, and say nothing of their bias.

    Parameters
    ----------
    model : estimator
        A fitted linear model of marginfit, or a ``Pipeline`` or refitted search that ends in one.
        Or a table model, whose weights are then per unit of each column, and for a level, against
        the first of its category: in sorted order, or in that of pandas' ``Categorical``.
    X, y, sample_weight, offset, strata
        The data that ``fit`` was given. A weight of k counts as k independent rows, or for
        shares as the k trials of one row.
    robust : bool
        Whether to give the sandwich estimate (HC0), which needs only independent rows. The plain
        one also trusts the model's variance. Its dispersion is Pearson's for least squares and for
        Gamma and Tweedie models, and otherwise 1.
    groups : array of shape (n_samples,), optional
        A label for each row, such as its subject. The errors are then robust, and need only
        independent groups, of which there should be several dozen. By default they are those
        that a table model held out together. The small-sample factor is that of statsmodels,
        which has none for Cox's model. A column that is 0 in all groups but one has NaN errors.

    Returns
    -------
    DataFrame
        By column, then for any "(intercept)": ``weight``, ``standard_error``, the 95% interval's
        ``lower`` and ``upper``, and the two-sided ``p_value`` of a weight of 0, which is NaN under
        a penalty. They use Student's t for plain errors of least squares and for groups, and
        else the normal. With several classes or targets the index has an outer level, ``output``.
        Where the loss has no minimum, the weights that grow without end have an infinite error.
        If ``tol`` left a weight 0.05 errors from its optimum, all take one more Newton step.
    """
    _check_no_selector(getattr(model, "best_estimator_", model))
    if isinstance(table := table_model_in(getattr(model, "best_estimator_", model)), TableModel):
        if offset is not None or strata is not None:
            raise TypeError("A table model reads its offset and strata from X. Leave them out.")
        subject, contrasts, groups = _of_table(model, table, X, y, sample_weight, groups)
    else:
        subject = Subject.of(model, X, y, sample_weight, offset, None, None, "standard_errors")
        subject, contrasts = replace(subject, strata=strata), Contrasts.of_columns(subject)
    robust = check_flag("robust", robust) or groups is not None
    if not isinstance(model := subject.model, LinearModel):
        raise TypeError(f"{type(model).__name__} is a kernel model. Use a linear one.")
    with using_cores(check_n_jobs(model.n_jobs)):
        X = inputs.check_features(model, subject.X, reset=False, finite=False)
        task = prepared(subject, X)
        problems, coefs = model._problems(task), np.atleast_2d(to_dense(model.coef_))
        intercepts = np.resize(model.intercept_, len(coefs))
        fits = _joined(problems, coefs, intercepts)
        for problem, weights in fits:
            _check_supported(model, problem, weights, robust)
        _check_same_data(model, fits)
        rows_of_task, family = _counts_and_groups(subject, task, groups), family_of(model)
        found = [errors_of(family, task, *fit, *rows_of_task, contrasts, robust) for fit in fits]
    values = contrasts.matrix @ np.column_stack([coefs, intercepts]).T[: task.design.n_columns]
    errors = np.vstack([each.errors for each in found])
    steps = np.vstack([each.newton_steps for each in found])
    freedoms = [each.freedom for each in found for _ in each.errors]
    if model.certificate_.converged and (np.abs(steps) > _SHORT * errors).any():
        values = values + steps.T
    if groups is not None:
        errors[_rests_on_one_group(contrasts, X, groups) & np.isfinite(errors)] = np.nan
    l2 = sum(problem.penalty.l2 for problem in problems)
    is_penalised = bool(np.delete(l2, left_out_columns(model), axis=0).any())
    tables = [
        _table(*each, is_penalised).set_axis(contrasts.names)
        for each in zip(values.T, errors, freedoms, strict=True)
    ]
    if len(tables) == 1:
        return tables[0]
    return pd.concat(tables, keys=subject.output_names(len(tables)), names=["output"])


def _of_table(
    model: Any, table: TableModel, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[Subject, Contrasts, Any]:
    """With the signs of the model's ``decision_function``."""
    model = getattr(model, "best_estimator_", model)
    X = X if model is table else model._new_rows(X)
    subject, contrasts, groups = of_table(table, X, y, sample_weight, groups)
    if list(getattr(model, "codes_", ())) == [1, 0]:
        contrasts = contrasts._replace(matrix=-contrasts.matrix)
    return subject, contrasts, groups


def _table(weights: Floats, errors: Floats, freedom: float, is_penalised: bool) -> pd.DataFrame:
    distribution = stats.t(freedom) if freedom < math.inf else stats.norm()
    half = distribution.isf(_TAIL) * errors
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
        p_values = 2.0 * distribution.sf(np.abs(weights) / errors)
    return pd.DataFrame(
        {
            "weight": weights,
            "standard_error": errors,
            "lower": weights - half,
            "upper": weights + half,
            "p_value": np.where(is_penalised | np.isinf(errors), np.nan, p_values),
        }
    )


def _joined(
    problems: list[LinearProblem], coefs: Floats, intercepts: Floats
) -> list[tuple[LinearProblem, Floats]]:
    if problems[0].loss.score_shape:
        return [(problems[0], problems[0].join(coefs.T, intercepts))]
    given = zip(problems, coefs, intercepts, strict=False)
    return [(problem, problem.join(coef, intercept)) for problem, coef, intercept in given]


def _check_no_selector(model: Any) -> None:
    for step in model.get_params().values() if isinstance(model, Pipeline) else ():
        if isinstance(step, SelectorMixin) and not isinstance(step, VarianceThreshold):
            raise ValueError(
                f"The step {type(step).__name__} chose the columns on these rows, so standard "
                "errors would mislead. Choose them on other rows, and fit a model to those columns."
            )


def _check_supported(model: Any, problem: LinearProblem, weights: Floats, robust: bool) -> None:
    name, loss, penalty = type(model).__name__, problem.loss, problem.penalty
    if not (penalty.is_smooth or (penalty.groups and not penalty.groups.l1.any())):
        raise ValueError(
            f"This {name} has an L1 penalty, which chose its columns on these rows, so standard "
            "errors would mislead. Use StabilitySelection to see how firmly each column is chosen."
        )
    if np.any(penalty.at_bounds(weights) or False):
        raise ValueError(
            f"A weight of this {name} lies on its bound, where a standard error has no meaning. "
            "Fit without the bound, or move that column's part of the score into the offset."
        )
    if loss.slacks and loss.slacks.p < 2.0:
        raise ValueError(
            f"At p={loss.slacks.p:g} the loss of this {name} has no bounded curvature to compute "
            "standard errors from. Use p=2, or refit on resampled rows."
        )
    if weights.size > _MOST_WEIGHTS:
        raise ValueError(
            f"This {name} has {weights.size:,} weights, and their covariance is computed for at "
            f"most {_MOST_WEIGHTS:,}. Select or combine columns first."
        )
    if loss.is_quadratic:  # that of a normal y, whichever estimator states it
        has_likelihood = not (is_classifier(model) or loss.score_shape)
    else:
        is_reweighted = getattr(model, "class_weight", None) is not None
        has_likelihood = family_of(model).is_likelihood and not is_reweighted
    if not (robust or has_likelihood):
        raise ValueError(
            f"The loss of this {name}, with any class weights, is not a likelihood of y, which "
            "plain standard errors need. Use robust=True."
        )


def _check_same_data(model: Any, fits: list[tuple[LinearProblem, Floats]]) -> None:
    objective = sum(problem.objective(w, problem.design.matvec(w)) for problem, w in fits)
    idle = sum(problem.loss.value(problem.zero_scores()) for problem, _ in fits)
    if not math.isclose(objective, model.certificate_.primal, rel_tol=1e-5, abs_tol=1e-9 * idle):
        raise ValueError(
            f"This is not the data that the model was fitted on: its objective here is "
            f"{objective:.6g}, not {model.certificate_.primal:.6g}. Give the X, y, sample_weight, "
            "offset and strata that fit was given."
        )


def _counts_and_groups(
    subject: Subject, task: LinearTask, groups: Any
) -> tuple[Floats, Indices | None]:
    """Of the task's rows: the sample weights, without any class weights, and the groups."""
    counts = inputs.check_sample_weight(subject.sample_weight, len(subject.rows))
    rows = task.data.targets if family_of(subject.model).has_events else counts > 0.0
    if getattr(subject.model, "class_weight", None) is not None and not task.target_shape:
        rows &= np.isin(np.ravel(subject.y), subject.model.classes_)
    if groups is None:
        return counts[rows], None
    codes = number_labels("groups", groups, len(counts))[1][rows]
    if codes.min() == codes.max():
        raise ValueError("All rows have one label in groups. Give each independent group its own.")
    return counts[rows], codes


def _rests_on_one_group(contrasts: Contrasts, X: Any, groups: Any) -> Mask:
    """A column that is 0 in all other groups fits that group's noise, which hides its error."""
    codes = number_labels("groups", groups, X.shape[0])[1]
    members = sp.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    is_lone = np.ravel((members @ abs(X) > 0.0).sum(axis=0)) == 1
    return np.asarray(abs(contrasts.matrix)[:, : len(is_lone)] @ is_lone > 0.0)

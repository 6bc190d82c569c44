"""``standard_errors``: how much each weight would vary from one sample of rows to the next.

The covariance is A⁻¹MA⁻¹, where A is the objective's Hessian and M the variance of its gradient.
The model's likelihood gives a plain M, and the rows' own gradients a robust one (White, 1980).
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy import stats
from scipy.linalg import eigh
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.pipeline import Pipeline

from marginfit.estimators import inputs
from marginfit.estimators.families.base import Family, family_of
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.parameters import check_flag, check_n_jobs
from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.estimators.survival.inputs import number_labels
from marginfit.estimators.survival.residuals import Residuals
from marginfit.insight.contrasts import Contrasts, of_table
from marginfit.insight.outputs import prepared
from marginfit.insight.subject import Subject
from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.recession import recession_direction
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.runtime.arrays import Floats, Indices, Mask, to_dense
from marginfit.runtime.threads import using_cores
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve
from marginfit.tables.model import TableModel, table_model_in

_MOST_WEIGHTS, _ROWS_AT_ONCE = 10_000, 1024
# With a unit diagonal, a smaller eigenvalue than this leaves the errors under three digits.
_SINGULAR = 1e-12
# Weights that grow without end have next to no curvature, and are given this much.
_DAMPING = 1e-10
# A weight is not among them if it has a smaller share than this in their direction.
_STILL = 1e-7
# A contrast with a smaller share than this in a singular direction has it from rounding.
_UNSEEN = 1e-4
# A weight that tol left this many standard errors from its optimum would change a p-value.
_SHORT = 0.05
_TAIL = 0.025
_TOL, _STEPS = 1e-6, 100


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
        found = [_errors(family, task, *fit, *rows_of_task, contrasts, robust) for fit in fits]
    values = contrasts.matrix @ np.column_stack([coefs, intercepts]).T[: task.design.n_columns]
    errors, steps = (np.vstack([each[part] for each in found]) for part in (0, 1))
    freedoms = [freedom for by_score, _, freedom in found for _ in by_score]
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


def _errors(
    family: Family,
    task: LinearTask,
    problem: LinearProblem,
    weights: Floats,
    counts: Floats,
    groups: Indices | None,
    contrasts: Contrasts,
    robust: bool,
) -> tuple[Floats, Floats, float]:
    """The contrasts' errors and Newton steps, a row for each score; and the freedom of their t."""
    design, loss = problem.design, problem.loss
    scores = design.matvec(weights)
    _, duals, curvature = loss.expand(scores)
    if not (robust or family.has_canonical_link):
        offset = 0.0 if task.data.offset is None else task.data.offset
        information = family.information(scores + problem.origin + offset)
        curvature = DiagonalCurvature(loss.cost * information)
    hessian = curvature.hessian(design)
    direction, freedom = _direction_without_end(problem, weights), math.inf
    matrix = _on_centred_columns(contrasts.matrix, design)
    contrasted, taken = _inverse(problem, hessian, contrasts._replace(matrix=matrix), direction)
    if robust:
        copies = np.ones(len(counts)) if family.has_trials else counts
        spread = _gradient_squares(family, task, problem, scores, duals, copies, groups)
        if groups is not None and not family.has_events:  # CR1, which Cox's model usually lacks
            n_groups, n_rows = len(np.unique(groups)), max(copies.sum(), len(copies))
            spread *= n_groups / (n_groups - 1.0) * (n_rows - 1.0) / _rows_left(n_rows, taken)
    elif family.dispersion is not None:
        # The loss is this multiple of half the deviance; a square has no factor of a half.
        multiple = loss.cost[0] / counts[0] * (2.0 if loss.is_quadratic else 1.0)
        spread = hessian * multiple * family.dispersion
    else:
        freedom = _rows_left(counts.sum(), taken)
        spread = hessian * (duals**2 / curvature.diagonal).sum() / freedom
    variances = np.einsum("ij,ij->i", contrasted @ spread, contrasted)
    variances = variances.reshape(len(contrasts.names), -1)
    descent = design.rmatvec(duals).ravel() - problem.penalty.l2.ravel() * weights.ravel()
    steps = (contrasted @ descent).reshape(variances.shape)
    if direction is not None:
        units = abs(contrasts.matrix) @ design.positive_squares**-0.5
        variances[_is_moving(matrix @ direction / units[:, None])] = np.inf
    if groups is not None:  # the normal would make far too much of a few groups
        freedom = len(np.unique(groups)) - 1.0
    elif not loss.is_quadratic:
        freedom = math.inf
    return np.sqrt(np.maximum(variances, 0.0)).T, steps.T, freedom


def _rows_left(n_rows: float, taken: float) -> float:
    if not n_rows - taken > 1e-6:
        raise ValueError(
            "The weights use up every row, so the dispersion of y cannot be estimated. "
            "Give more rows, fewer columns or a stronger penalty."
        )
    return n_rows - taken


def _on_centred_columns(matrix: Any, design: Design) -> Any:
    """Contrasts of the solvers' weights, whose intercept is that of the centred columns."""
    if not design.intercept:
        return matrix
    return matrix - matrix[:, [-1]] @ sp.csr_array([np.append(design.matrix.offsets, 0.0)])


def _direction_without_end(problem: LinearProblem, weights: Floats) -> Floats | None:
    """One in which the loss falls for ever, with a column for each score."""
    design, direction = problem.design, None
    if len(problem.penalty.free_columns) > design.intercept:  # the search needs a dual point
        solution = solve(problem, _TOL, Budget(_STEPS), Start(weights, weights, weights=weights))
        direction = recession_direction(problem, solution)
    if direction is None:
        return None
    direction = direction.reshape(design.n_columns, -1)
    if problem.loss.ignores_common_shift:
        direction -= direction.mean(axis=1, keepdims=True)
    return direction


def _is_moving(reach: Floats) -> Mask:
    return np.asarray(np.abs(reach) > _STILL * np.abs(reach).max())


def _inverse(
    problem: LinearProblem, hessian: Floats, contrasts: Contrasts, direction: Floats | None
) -> tuple[Floats, float]:
    """The contrasts times A⁻¹, and how many degrees of freedom the weights take.

    A may be singular in directions that no contrast sees, such as all the levels of a category.
    """
    l2, n_scores = problem.penalty.l2, math.prod(problem.loss.score_shape)
    whole = hessian + np.diag(l2.ravel())
    if problem.loss.ignores_common_shift:  # the weights of a free column sum to 0 over the classes
        sizes = np.diag(whole).reshape(-1, n_scores).mean(axis=1) * (l2[:, 0] == 0.0)
        whole += np.kron(np.diag(sizes), np.ones((n_scores, n_scores)))
    scale = np.sqrt(np.where(np.diag(whole) > 0.0, np.diag(whole), 1.0))
    whole = whole / scale / scale[:, None]
    if direction is not None:
        whole += np.diag(_DAMPING * _is_moving(direction * problem.design.norms[:, None]).ravel())
    values, vectors = eigh(whole)
    vectors /= scale[:, None]
    matrix = sp.kron(contrasts.matrix, sp.eye_array(n_scores), format="csr")
    seen, is_flat = matrix @ vectors, values <= _SINGULAR
    shares = np.linalg.norm(seen[:, is_flat], axis=1) / np.linalg.norm(seen, axis=1)
    shares = shares.reshape(-1, n_scores).max(axis=1)
    if not shares.max() < _UNSEEN:
        shown = contrasts.names[shares >= 0.1 * shares.max()].drop("(intercept)", errors="ignore")
        raise ValueError(
            f"The data does not settle the weights of {shown.tolist()[:8]}: those columns are "
            "constant or depend on each other. Drop one, such as a level of each category, or add "
            "a penalty."
        )
    divided = vectors * np.divide(1.0, values, out=np.zeros(len(values)), where=~is_flat)
    taken = np.count_nonzero(~is_flat) - l2.ravel() @ np.einsum("ij,ij->i", divided, vectors)
    if problem.loss.ignores_common_shift:
        taken -= len(problem.penalty.free_columns)
    return seen @ divided.T, float(taken)


def _gradient_squares(
    family: Family,
    task: Any,
    problem: LinearProblem,
    scores: Floats,
    duals: Floats,
    counts: Floats,
    groups: Indices | None,
) -> Floats:
    """Σ ggᵀ, where g is the gradient of the loss of one group, or else of one copy of a row."""
    design = problem.design

    def weigh(values: Floats) -> Any:
        return values / counts if groups is None else np.bincount(groups, values)[groups]

    if family.has_events:
        return Residuals(task, scores).squares(weigh)
    if groups is not None:
        total = np.eye(problem.penalty.l2.size)
        for line in total:
            parts = duals * design.matvec(line.reshape(problem.penalty.l2.shape))
            sums = weigh(parts.reshape(len(duals), -1).sum(axis=1))
            line[:] = design.rmatvec(np.ascontiguousarray((duals.T * sums).T)).ravel()
        return total
    if duals.ndim == 1:
        return design.gram(duals**2 / counts)
    duals, total = duals / np.sqrt(counts)[:, None], np.zeros((problem.penalty.l2.size,) * 2)
    for start in range(0, design.n_rows, _ROWS_AT_ONCE):
        rows = design.dense_rows(start, min(start + _ROWS_AT_ONCE, design.n_rows))
        products = rows[:, :, None] * duals[start : start + len(rows), None]
        gradients = products.reshape(len(rows), -1)
        total += gradients.T @ gradients
    return total

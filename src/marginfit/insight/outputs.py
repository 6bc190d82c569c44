"""A fitted model, restated on its data: one output for each target, class or pair of classes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from marginfit.estimators import inputs
from marginfit.estimators.kernel.base import KernelModel
from marginfit.estimators.kernel.pairs import table_places
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.svm import LinearSVC, LinearSVR
from marginfit.estimators.state import copy_with
from marginfit.estimators.survival.inputs import strata_for
from marginfit.insight.subject import Subject
from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem, svm_problem
from marginfit.problem.losses.base import Loss
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.runtime.arrays import EPSILON, Floats, Indices, to_dense
from marginfit.selection.pipelines import prepare
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve

# Under this exponent a slack near zero does not settle its multiplier, so the dual is solved for.
SETTLING_EXPONENT = 1.5
_DUAL_MAX_ITER, _COLUMNS_AT_ONCE = 100, 64


@dataclass(frozen=True)
class Weights:
    """The weights of one output. ``penalty`` also covers the design's intercept.

    Where the model's penalty ``is_grouped``, this is the L1 penalty that acts as it does here.
    """

    design: Design
    coef: Floats
    penalty: ElasticNetPenalty
    is_grouped: bool = False


@dataclass(frozen=True)
class Output:
    """``rows`` are positions in X. ``objective`` is this output's share of the certified one.

    A p = 1 loss has no ``curvature``, and a kernel other than the linear one has no ``weights``.
    """

    name: str
    rows: Indices
    row_weights: Floats
    loss: Loss
    scores: Floats
    duals: Floats
    curvature: Floats | None
    objective: float
    weights: Weights | None
    coupled: Curvature | None = None  # the whole of it, where the loss ties rows together

    @property
    def is_least_squares(self) -> bool:
        return self.loss.is_quadratic

    def column_squares(self, row_factors: Floats) -> Floats:
        """Σᵢ dᵢ (xᵢⱼ − mⱼ)² for each column, where m is what an intercept would take up."""
        assert self.weights is not None
        design = self.weights.design
        squares = design.matrix.gram_diagonal(row_factors)
        if not ((design.intercept or self.coupled) and row_factors.any()):
            return squares
        centred = squares - design.matrix.rmatvec(row_factors) ** 2 / row_factors.sum()
        return np.where(centred > 1e-12 * squares, centred, 0.0)

    def column_curvatures(self) -> Floats:
        """The diagonal of the loss's Hessian, or NaN if it has none."""
        assert self.weights is not None
        design, width = self.weights.design, len(self.weights.coef)
        if self.coupled is None:
            rows = self.curvature
            return np.full(width, np.nan) if rows is None else self.column_squares(rows)
        runs = np.array_split(np.arange(width), 1 + width // _COLUMNS_AT_ONCE)
        return np.concatenate([self.coupled.hessian_of(design, run).diagonal() for run in runs])


def is_svm(model: Any, output: Output) -> bool:
    return output.loss.slacks is not None and isinstance(model, KernelModel | LinearSVC | LinearSVR)


def outputs_of(subject: Subject) -> Iterator[Output]:
    """One at a time, since each holds several numbers for every row."""
    if isinstance(subject.model, LinearModel):
        return _linear_outputs(subject, subject.model)
    return _kernel_outputs(subject, subject.model)


def prepared(subject: Subject, X: Any) -> Any:
    copy = copy_with(subject.model)  # preparing records the columns and classes
    if isinstance(copy, KernelModel):
        copy.device = copy._kernel_here().device
    strata = strata_for(copy, subject.strata)
    if strata is not None and not hasattr(copy, "strata_"):
        raise TypeError(f"This {type(copy).__name__} was fitted without strata. Leave them out.")
    task = prepare(copy, X, subject.y, subject.sample_weight, subject.offset, strata)
    if subject.classes is not None and not np.array_equal(copy.classes_, subject.model.classes_):
        raise ValueError(
            f"y has the classes {copy.classes_.tolist()}, but the model was fitted on "
            f"{subject.model.classes_.tolist()}. Give explain the data that fit was given."
        )
    return task


def _linear_outputs(subject: Subject, model: LinearModel) -> Iterator[Output]:
    task = prepared(subject, inputs.check_features(model, subject.X, reset=False, finite=False))
    problems, coefs = model._problems(task), np.atleast_2d(to_dense(model.coef_))
    names, intercepts = subject.output_names(len(coefs)), np.resize(model.intercept_, len(coefs))
    n_targets = len(problems) * math.prod(problems[0].loss.score_shape)
    if subject.classes is None and n_targets != len(coefs):
        raise ValueError(
            f"y has {n_targets} targets, but the model has {len(coefs)}. "
            "Give explain the data that fit was given."
        )
    has_weight = inputs.check_sample_weight(subject.sample_weight, len(subject.rows)) > 0.0
    if np.count_nonzero(has_weight) > task.design.n_rows:  # a class has weight zero
        has_weight &= np.isin(np.ravel(subject.y), model.classes_)
    common = np.flatnonzero(has_weight), task.data.row_weights
    if problems[0].loss.score_shape:
        yield from _joint_outputs(problems[0], names, common, coefs, intercepts)
        return
    for name, problem, coef, intercept in zip(names, problems, coefs, intercepts, strict=True):
        loss, joined = problem.loss, problem.join(coef, intercept)
        scores = problem.design.matvec(joined)
        _, duals, curvature = loss.expand(scores)
        p = loss.slacks.p if loss.slacks else np.inf
        if p < SETTLING_EXPONENT:
            start = Start(coef, np.asarray(intercept))
            duals = solve(problem, model.tol, Budget(_DUAL_MAX_ITER), start).duals
        diagonal = curvature.diagonal if p > 1.0 else None
        objective = problem.objective(joined, scores)
        penalty = _elastic_net(problem, joined, duals)
        weights = Weights(problem.design, coef, penalty, penalty is not problem.penalty)
        coupled = None if curvature.is_diagonal else curvature
        yield Output(name, *common, loss, scores, duals, diagonal, objective, weights, coupled)


def _elastic_net(problem: LinearProblem, weights: Floats, duals: Floats) -> ElasticNetPenalty:
    """A group shares out its threshold in proportion to its weights or, if it is dropped, to the
    loss's gradient. With those L1 rates the same weights are optimal, and as near to entering."""
    if (groups := problem.penalty.groups) is None or groups.labels is None:
        assert isinstance(problem.penalty, ElasticNetPenalty)
        return problem.penalty
    sizes = np.abs(weights)
    for fallback in (np.abs(problem.design.rmatvec(duals)), np.ones_like(weights)):
        is_zero = (groups.norms(sizes) == 0.0)[groups.labels]
        sizes[is_zero] = fallback[is_zero]
    shares = np.maximum(sizes.T / groups.norms(sizes)[groups.labels], EPSILON)  # 0 means no penalty
    return ElasticNetPenalty((shares * groups.l1[groups.labels]).T.copy(), problem.penalty.l2)


def _joint_outputs(
    problem: LinearProblem,
    names: list[str],
    common: tuple[Indices, Floats],
    coefs: Floats,
    intercepts: Floats,
) -> Iterator[Output]:
    """Each class or target with the weights of the others held still."""
    joined = problem.join(coefs.T, intercepts)
    scores = problem.design.matvec(joined)
    _, all_duals, curvature = problem.loss.expand(scores)
    share, diagonals = problem.objective(joined, scores) / len(names), curvature.diagonal
    shared = _elastic_net(problem, joined, all_duals)
    bounds = None if shared.bounds is None else shared.bounds[..., 0]
    for k, name in enumerate(names):
        own, duals, diagonal = (
            np.ascontiguousarray(each[:, k]) for each in (scores, all_duals, diagonals)
        )
        penalty = ElasticNetPenalty(shared.l1[:, k].copy(), shared.l2[:, k].copy(), bounds)
        weights = Weights(problem.design, coefs[k], penalty, shared is not problem.penalty)
        yield Output(name, *common, problem.loss, own, duals, diagonal, share, weights)


def _own_scores(model: KernelModel, X: Any, task: KernelTask, parts: list[Part]) -> list[Floats]:
    """Each problem's decision values on its own rows. A row is in only the pairs of its class."""
    if len(parts) == 1:
        return [model._scores(X)[task.kept[parts[0].rows], 0]]
    table = np.empty((len(model.classes_) - 1, len(task.kept)))
    first, second = np.triu_indices(len(model.classes_), 1)
    for code in range(len(model.classes_)):
        rows = task.targets == code
        own_pairs = partial(np.compress, (first == code) | (second == code), axis=1)
        table[:, rows] = model._scores(_safe_indexing(X, task.kept[rows]), own_pairs).T
    return [table[place] for place in table_places(task.targets, parts)]


def _kernel_outputs(subject: Subject, model: KernelModel) -> Iterator[Output]:
    norms = model._squared_norms()
    if norms is None and len(subject.rows) != model.shape_fit_[0]:
        raise ValueError(
            f"The data has {len(subject.rows)} rows, but the model was fitted on "
            f"{model.shape_fit_[0]}. Give explain the data that fit was given."
        )
    task = prepared(subject, subject.X)
    parts, scales, shifts = zip(*model._equivalents(task), strict=True)
    all_duals = model._fitted_duals(task, list(parts))
    all_scores = _own_scores(model, subject.X, task, list(parts))
    coefs = to_dense(model.coef_) if hasattr(model, "coef_") else None
    for k, name in enumerate(subject.output_names(len(parts))):
        places, loss, duals = parts[k].rows, parts[k].loss, all_duals[k]
        rows, scores = task.kept[places], all_scores[k]
        if coefs is not None:
            norm = coefs[k] @ coefs[k]
        else:
            norm = duals @ (scores - model.intercept_[k]) if norms is None else norms[k]
        scores = scores - parts[k].origin  # as the loss measures its targets
        value, _, curvature = loss.expand(scores)
        weights = None
        if coefs is not None:
            linear = svm_problem(inputs.store(task._features(places), centre=True), loss)
            assert isinstance(linear.penalty, ElasticNetPenalty)
            weights = Weights(linear.design, coefs[k], linear.penalty)
        diagonal = curvature.diagonal if loss.p > 1.0 else None
        common = rows, task.row_weights[places]
        objective = scales[k] * (float(norm) / 2.0 + value) + shifts[k]
        yield Output(name, *common, loss, scores, duals, diagonal, objective, weights)

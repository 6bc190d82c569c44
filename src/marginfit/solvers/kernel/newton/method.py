"""The semismooth Newton augmented Lagrangian method (Li, Sun and Toh, 2018), in the coefficients.

The loss is replaced by its Moreau envelope, whose curvature is at most the penalty parameter σ
times the row's cost. Newton's method minimises that; then the multipliers move and σ grows. The
first systems are therefore well conditioned and give smooth models, however large C is.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import brentq

from marginfit.problem.kernel import KernelProblem, KernelSolution
from marginfit.problem.losses.base import Smooth
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.newton.system import MOST_ENTRIES, NewtonSystem, Step

NAME = "Newton with multipliers"
# From nothing, the first curvature is this over K(x, x). From a start within a gap g, it is this
# share of the loss's own scale, over g.
_COLD_CURVATURE, _WARM_SHARE, _USELESS_GAP = 10.0, 0.01, 0.5
# The multipliers move once Newton's decrement is this share of their change.
_INNER_SHARE = 0.2
_MOST_INNER_STEPS, _PATIENCE = 60, 4


def expected_work(problem: KernelProblem, n_free: int) -> float:
    """In multiply-adds of float32, if so many rows have curvature at the optimum."""
    n_rows, work = len(problem.rows), problem.matrix.exact.work
    if n_free**2 <= MOST_ENTRIES:
        solve = n_free**3 / 6.0
    else:
        solve = n_free * ((MOST_ENTRIES / n_rows) ** 2 + 30.0 * n_free * work) / 2.0
    return (100.0 if problem.loss.p == 1.0 else 40.0) * (solve + n_free * n_rows * work + 1e6)


def solve_by_newton(
    problem: KernelProblem, tol: float, budget: Budget, start: KernelSolution
) -> KernelSolution:
    problem = replace(problem, matrix=problem.matrix.in_float64())
    best = problem.judge(np.zeros(len(problem.rows)), tol, "a constant")
    if start.certificate.relative_gap < _USELESS_GAP:
        best = start
    with suppress(LinAlgError):  # σK has outgrown float64
        for weights in _candidates(problem, tol, budget, best):
            found = problem.judge(weights, tol, NAME)
            budget.show(found.certificate.relative_gap)
            if found.certificate.converged:
                return found
            best = min(best, found, key=lambda each: each.certificate.primal)
    return best


def _candidates(
    problem: KernelProblem, tol: float, budget: Budget, start: KernelSolution
) -> Iterator[Floats]:
    """Coefficients that are worth certifying. It ends when they stop improving."""
    loss, system = problem.loss, NewtonSystem(problem)
    weights, intercept = start.duals, start.intercept - problem.origin
    scores, multipliers = problem.fast_scores(weights), weights
    largest = float((loss.cost * problem.matrix.diagonal[problem.rows]).max()) or 1.0
    penalty = _first_penalty(problem, start, largest)
    most_penalty = 0.1 / (EPSILON * largest * math.sqrt(len(weights)))
    least_gap, least_primal, idle = math.inf, math.inf, 0
    while idle < _PATIENCE:
        penalty = min(penalty, most_penalty)
        envelope = loss.envelope(penalty, multipliers / (penalty * loss.cost))
        n_steps = 0
        while n_steps < _MOST_INNER_STEPS:
            if not budget.allows_step():
                yield weights
                return
            value, duals, curvature = envelope.expand(scores + intercept)
            small, n_steps = 0.01 * tol * (float(weights @ scores) / 2.0 + value), n_steps + 1
            step = system.step(weights, duals, curvature.diagonal, small)
            if not curvature.diagonal.any():
                step = step._replace(intercept=duals.sum() / (penalty * loss.cost.sum()))
            length, decrement = _search_line(envelope, weights, scores + intercept, step)
            full_step = weights + step.weights
            weights, scores = weights + length * step.weights, scores + length * step.scores
            intercept += length * step.intercept
            duals = envelope.expand(scores + intercept).duals
            change = float(np.sum((duals - multipliers) ** 2 / (penalty * loss.cost)))
            if not (decrement > max(_INNER_SHARE * change, small) and step.is_solved):
                break
        multipliers, penalty = duals, penalty * (10.0 if n_steps <= 2 else 3.0)
        half_norm = float(weights @ scores) / 2.0
        primal = half_norm + loss.value(scores + intercept)
        gap = abs(1.0 - (loss.dual_value(loss.clip(weights)) - half_norm) / (primal or 1.0))
        is_better = gap < 0.7 * least_gap or primal < 0.99 * least_primal
        if is_better or not (gap < _USELESS_GAP or penalty > most_penalty):
            idle = 0
        idle += (not is_better) if step.is_solved else _PATIENCE // 2
        if gap < 2.0 * tol or primal < least_primal or idle:
            # Only a full step has exact zeros, but only a searched one is sure to be a good model.
            yield full_step if gap < 2.0 * tol else weights
        if gap < 2.0 * tol:
            scores = problem.fast_scores(weights)
        least_gap, least_primal = min(gap, least_gap), min(primal, least_primal)
        if not step.is_solved and idle >= 2:
            return


def _first_penalty(problem: KernelProblem, start: KernelSolution, largest: float) -> float:
    loss, gap = problem.loss, start.certificate.relative_gap
    slope: float = loss.p * loss.typical_slack ** (loss.p - 1.0)
    if not start.duals.any():
        return min(_COLD_CURVATURE / largest, slope / loss.typical_slack)
    # With a hard margin the coefficients are far below their bound, and set the scale instead.
    slope = min(slope, 10.0 * float(np.abs(start.duals / loss.cost).max()))
    return slope / loss.typical_slack * min(_WARM_SHARE / gap, 100.0)


def _search_line(
    smooth: Smooth, weights: Floats, scores: Floats, step: Step
) -> tuple[float, float]:
    """The length, up to 1, that minimises βᵀKβ/2 + smooth(z), and minus the slope at 0."""
    change = step.scores + step.intercept

    def slope(length: float) -> float:
        duals = smooth.expand(scores + length * change).duals
        excess = weights + length * step.weights - duals
        return float(excess @ step.scores - step.intercept * duals.sum())

    first, last = slope(0.0), slope(1.0)
    if not math.isfinite(first + last):
        return 0.0, 0.0
    if first >= 0.0 or last <= -0.05 * first:
        return float(step.is_solved or first < 0.0), -first
    return float(brentq(slope, 0.0, 1.0, xtol=1e-14, rtol=1e-3, disp=False)), -first

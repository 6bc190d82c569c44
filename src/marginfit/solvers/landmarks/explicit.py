"""Where the features K_xz W fit in memory, every linear solver can take the problem."""

from typing import cast

import numpy as np

from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.triangular import times_upper
from marginfit.problem.landmarks.matrix import matrix_of
from marginfit.problem.landmarks.problem import LandmarkProblem
from marginfit.problem.linear.problem import LinearProblem, svm_problem
from marginfit.solvers.base import Attempt
from marginfit.solvers.linear.solve import Start, solve

_BYTES_PER_VALUE = 16  # the kernel's value and the feature
_SHARE_OF_TOL = 0.9  # the rest is for rounding


def features_fit(problem: LandmarkProblem) -> bool:
    block, size = problem.rows.in_memory, problem.design.n_rows * len(problem.penalty)
    return block is not None and _BYTES_PER_VALUE * size <= matrix_of(block).source.memory


def solve_on_features(attempt: Attempt[LinearProblem], _preconditioner: object) -> None:
    problem, bounds = cast(LandmarkProblem, attempt.problem), attempt.bounds
    landmarks, weights, start = problem.penalty, attempt.weights, None
    values = problem.design.matrix.dense_rows(0, problem.design.n_rows)
    features = Dense.of(times_upper(values, landmarks.whitener), centre=True)
    if weights.any():
        start = Start(landmarks.on_features(weights[:-1]), weights[-1], attempt.duals)
    linear = svm_problem(features, problem.loss)
    found = solve(linear, _SHARE_OF_TOL * bounds.tol, attempt.budget, start)
    weights = np.append(landmarks.coefficients(found.coef), found.intercept)
    bounds.offer_primal(weights)
    bounds.offer_dual(found.duals, weights)
